/* A copy of some of the cluster's objects, which a watch keeps current through any outage. */
#pragma once

#include "platform/kube/api.h"

struct kube_mirror {
    /* Set by the owner. */
    const struct kube_api *api;
    const char *group;     /* "/api/v1" */
    const char *resource;  /* "pods" */
    const char *namespace; /* NULL for all of them */
    char *selector;        /* a field selector, percent-encoded, or NULL; freed with the mirror */
    const char *labels;    /* a label selector, percent-encoded, or NULL */
    const char *keep[4];   /* the members to keep beside `metadata`, such as "data" */
    bool is_metadata_only; /* the server is to send nothing else */
    void (*changed)(void *context);
    bool (*is_urgent)(void *context, const json_t *object); /* if not, `changed` is not called */
    void *context;

    /*
     * By "NAMESPACE/NAME". NULL until the first list is complete. Annotations can be large, so only
     * egressctl's and kubelet's are kept.
     */
    json_t *objects;
    uint64_t revision; /* grows whenever `objects` changes */

    json_t *listed;  /* the pages so far, while a list is under way */
    char *next_page; /* the server's token for it */
    char *version;   /* where the watch resumes; NULL when a list is due */
    unsigned failures;
    bool is_failing;
    uint64_t opened_ns;     /* when the watch did, or 0 */
    uint64_t not_before_ns; /* of the next fetch, as the server asked */
    struct http_transfer *transfer;
    struct event *timer; /* for the next request, or during a watch for the end of our patience */
};

void kube_mirror_start(struct kube_mirror *mirror);
void kube_mirror_stop(struct kube_mirror *mirror);

/* `namespace` is NULL for an object that is in none. Returns NULL if there is no such object. */
const json_t *kube_mirror_find(const struct kube_mirror *mirror, const char *namespace,
                               const char *name);

/*
 * The same, after asking the API server, since a watch may lag. Blocks. The copy stands if the
 * server cannot be reached or has asked for a pause. It ignores the selectors. What the mirror
 * returned earlier for that object is no longer valid.
 */
const json_t *kube_mirror_fetch(struct kube_mirror *mirror, const char *namespace,
                                const char *name);
