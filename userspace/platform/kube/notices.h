/* Kubernetes Events. Each is raised once for as long as its cause lasts. */
#pragma once

#include "platform/kube/api.h"

struct kube_notices {
    const struct kube_api *api;
    const char *node;
    json_t *standing; /* raised before this round */
    json_t *renewed;  /* raised in this round */
    struct kube_posting *postings;
};

enum kube_notice {
    KUBE_POLICY_INVALID,
    KUBE_POLICY_RELOADED,
    KUBE_ENFORCED_LATE,
    KUBE_NOT_ENFORCED,
    KUBE_RESTART_NEEDED,
    KUBE_SECRET_UNAVAILABLE,
};

/* `kind` is that of `object`, such as "Pod". Never blocks. One that is lost is raised next round.
 */
void kube_notices_raise(struct kube_notices *notices, enum kube_notice notice, const char *kind,
                        const json_t *object, const char *message);

/* Forgets those that were not raised again since the last call. */
void kube_notices_end_round(struct kube_notices *notices);

void kube_notices_clear(struct kube_notices *notices);
