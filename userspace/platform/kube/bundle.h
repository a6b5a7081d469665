/*
 * A bundle is a ConfigMap's policy together with all that it uses: an object of their texts, by
 * the ConfigMaps' names. It makes the same policy whatever has become of those since.
 */
#pragma once

#include "platform/kube/mirror.h"
#include "policy/policy.h"

#define KUBE_SOURCE_PREFIX "configmap:"
#define KUBE_POLICY_KEY "policy"

/* The ConfigMaps of one pod. With no policy everything is denied; the ceiling is optional. */
struct kube_choice {
    const char *policy;
    const char *ceiling;
};

/* What came of compiling one ConfigMap by itself. */
struct kube_reading {
    json_t *bundle;      /* with [CAUSE] for each name that gave no text */
    json_t *passed_over; /* {WORD: "SOURCE:LINE"}, where `use` meant a preset or an option */
    char *fault;         /* NULL if it is valid */
};

void kube_reading_make(struct kube_reading *reading, const struct kube_mirror *configmaps,
                       const char *name);
void kube_reading_clear(struct kube_reading *reading);

/* Whether the ConfigMaps still say what was read. */
bool kube_reading_is_current(const struct kube_reading *reading,
                             const struct kube_mirror *configmaps);

/* Fails if a `use` did not mean the ConfigMap of that name, as its author may think that it does.
 */
int kube_reading_check_names(const struct kube_reading *reading,
                             const struct kube_mirror *configmaps, struct error *error);

/* The text of a ConfigMap's policy, or NULL and the cause. */
json_t *kube_bundle_text(const struct kube_mirror *configmaps, const char *name,
                         struct error *error);

/* Whether it has the key, or one that looks like a slip for it. Other ConfigMaps are no policies.
 */
bool kube_bundle_is_meant(const json_t *configmap);

/*
 * For a program with no mirror. It gets each ConfigMap from the API server as it is needed, and so
 * blocks. -EINVAL for a policy that is broken or missing; any other failure is the server's.
 */
int kube_bundle_fetch(const struct kube_api *api, const char *home,
                      const struct kube_choice *choice, struct policy **policy,
                      struct error *error);

/* `bundles` has those of the choice's policy and ceiling, by name. */
int kube_bundle_load(const json_t *bundles, const struct kube_choice *choice,
                     struct policy **policy, struct error *error);
