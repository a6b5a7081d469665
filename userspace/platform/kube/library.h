/*
 * The policies in ConfigMaps. The last valid text of each one in use is kept on the node, so a
 * ceiling can still be tightened over a policy whose ConfigMap has since been broken or deleted.
 */
#pragma once

#include "model/config.h"
#include "platform/kube/mirror.h"

struct kube_policy {
    char *key; /* POLICY/CEILING */
    char *packed, *digest;
    struct sandbox_sources sources;
    struct kube_policy *next;
};

struct kube_library {
    const struct kube_mirror *configmaps;
    json_t *texts; /* by the ConfigMap's name */
    json_t *saved; /* those in the file */

    /* These last for one round. */
    json_t *faults;
    struct kube_policy *built;
    json_t *used;
};

/* The ConfigMaps of one pod. With no policy everything is denied; the ceiling is optional. */
struct kube_choice {
    const char *policy;
    const char *ceiling;
};

void kube_library_open(struct kube_library *library, const struct kube_mirror *configmaps);
void kube_library_close(struct kube_library *library);

/* Whether that ConfigMap holds a valid policy now. If so, its text becomes the one to use. */
int kube_library_check(struct kube_library *library, const char *name, struct error *error);

/* From the last valid texts. It lasts until the round ends. NULL if a text is not at hand. */
const struct kube_policy *kube_library_build(struct kube_library *library,
                                             const struct kube_choice *choice);

/* What a sandbox with these sources was built from. Points into them. */
struct kube_choice kube_library_origin(const struct sandbox_sources *sources);

/* `complete` says that every live pod's policy was built in this round, so other texts can go. */
void kube_library_end_round(struct kube_library *library, bool complete);
