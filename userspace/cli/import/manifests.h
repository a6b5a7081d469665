/* What Kubernetes' and Cilium's network policies have in common. */
#pragma once

#include "cli/import/keys.h"

/* The pods that a spec is for. */
struct manifest_subject {
    const char *namespace;  /* NULL for every one */
    const json_t *selector; /* NULL for every pod there */
    bool is_node;
};

struct manifest {
    const char *name;
    const json_t *spec;
    struct manifest_subject subject;
    bool is_chosen; /* its egress rules are to be imported */
    bool applies;   /* it is for those same pods, whether chosen or not */
};

struct manifests {
    json_t *documents;    /* owns what the manifests point to */
    struct manifest *all; /* one for each spec */
    size_t count;
};

/*
 * Reads the objects of an API `group` whose kind ends in NetworkPolicy. It chooses the spec that
 * `select` names, or else all if they are for the same pods. The caller clears `manifests`.
 */
int manifests_read(struct import *import, const char *group, const struct key *spec_keys,
                   struct manifests *manifests, struct error *error);
void manifests_clear(struct manifests *manifests);

/*
 * Prints each {"port", "endPort", "protocol"} of `list` as a rule's ports, or reports it.
 * `protocol` is the default: "TCP" or "ANY".
 */
void manifests_print_ports(struct import *import, enum import_verb verb, const json_t *list,
                           const char *protocol, FILE *out);
