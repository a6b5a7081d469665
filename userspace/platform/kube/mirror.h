/* A copy of some of the cluster's objects, which a watch keeps current through any outage. */
#pragma once

#include "platform/kube/api.h"

struct kube_mirror {
    /* Set by the owner. */
    const struct kube_api *api;
    const char *group;     /* "/api/v1" */
    const char *resource;  /* "pods" */
    const char *namespace; /* NULL for all of them */
    char *selector;        /* a field selector, or NULL; freed with the mirror */
    void (*changed)(void *context);
    void *context;

    /* Only `metadata`, `data` and a pod's `hostAliases`. NULL until the first list has arrived. */
    json_t *objects;

    char *version; /* where the watch resumes; NULL when a list is due */
    unsigned failures;
    struct http_transfer *transfer;
    struct event *retry;
};

void kube_mirror_start(struct kube_mirror *mirror);
void kube_mirror_stop(struct kube_mirror *mirror);

/* `namespace` is NULL for an object that is in none. Returns NULL if there is no such object. */
const json_t *kube_mirror_find(const struct kube_mirror *mirror, const char *namespace,
                               const char *name);

/*
 * The same, after asking the API server, since a watch may lag. Blocks. The copy stands if the
 * server cannot be reached. What the mirror returned earlier for that object is no longer valid.
 */
const json_t *kube_mirror_fetch(struct kube_mirror *mirror, const char *namespace,
                                const char *name);
