/*
 * The policies in ConfigMaps, each compiled again only when it or one that it uses has changed. The
 * last valid bundle of each one in use is kept, so a ceiling can still be tightened over a policy
 * that has since been broken or deleted.
 */
#pragma once

#include "model/config.h"
#include "platform/kube/bundle.h"

#define KUBE_LIBRARY_FILE "/run/egressctl/configmaps.json"

struct kube_policy {
    char *packed, *digest;
    struct sandbox_sources sources;
    char *fault; /* why its ceiling has cost it secrets, or NULL */
};

struct kube_library {
    struct kube_mirror *configmaps;
    const char *file;
    json_t *bundles; /* the last valid ones, by the ConfigMap's name */
    json_t *saved;   /* those in the file */
    json_t *used;    /* those that were built from in this round */
    struct kube_known *known;
    struct kube_built *built;
    uint64_t compilations;
};

/* `file` keeps the last valid bundles for the next process. With NULL no file is touched. */
void kube_library_open(struct kube_library *library, struct kube_mirror *configmaps,
                       const char *file);
void kube_library_close(struct kube_library *library);

/* What that ConfigMap makes now. It lasts until the next call of this library. */
const struct kube_reading *kube_library_read(struct kube_library *library, const char *name);

/* Whether that ConfigMap holds a valid policy now. If so, its bundle becomes the one to use. */
int kube_library_check(struct kube_library *library, const char *name, struct error *error);

/* From the last valid bundles. It lasts until the round ends. NULL if they make no policy. */
const struct kube_policy *kube_library_build(struct kube_library *library,
                                             const struct kube_choice *choice);

/* Why that gives no policy, or one with a `fault`; else NULL. It lasts as long. */
const char *kube_library_misfit(struct kube_library *library, const struct kube_choice *choice);

/*
 * Builds for a new pod, which gets no older bundle: any fault fails. If the mirror has an `api`,
 * this first fetches each ConfigMap that the policy is made of, and so blocks.
 */
int kube_library_admit(struct kube_library *library, const struct kube_choice *choice,
                       const struct kube_policy **policy, struct error *error);

/* What a sandbox with these sources was built from. Points into them. */
struct kube_choice kube_library_origin(const struct sandbox_sources *sources);

/* `complete` says that all that was not built since the last complete round can go. */
void kube_library_end_round(struct kube_library *library, bool complete);
