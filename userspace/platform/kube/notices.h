/* Writes Kubernetes Events, one at a time and within the limits of kube/backlog.h. Never blocks. */
#pragma once

#include "platform/kube/api.h"
#include "platform/kube/backlog.h"

/* Starts zeroed but for the first two. */
struct kube_notices {
    const struct kube_api *api;
    const char *node;
    json_t *standing; /* raised before this round */
    json_t *renewed;  /* raised in this round */

    struct kube_backlog backlog;
    struct event *timer;
    struct http_transfer *transfer;
    struct kube_entry *entry; /* which that is writing */
    unsigned count;           /* with this count */
    unsigned failures;
    uint64_t paused_until_ns; /* on the boot-time clock */
};

enum kube_notice {
    KUBE_POLICY_INVALID,
    KUBE_POLICY_AMBIGUOUS,
    KUBE_POLICY_RELOADED,
    KUBE_ENFORCED_LATE,
    KUBE_NOT_ENFORCED,
    KUBE_ATTACH_WARNING,
    KUBE_RESTART_NEEDED,
    KUBE_SECRET_UNAVAILABLE,
    KUBE_LOCKED_DOWN,
    KUBE_UNLOCKED,
    KUBE_LABELS_OMITTED,
    KUBE_DENIED,
    KUBE_WOULD_DENY,
    KUBE_REQUEST_WAITING,
};

/* Raised once for as long as each round raises it again. */
void kube_notices_raise(struct kube_notices *notices, enum kube_notice notice, const json_t *pod,
                        const char *message);

/* Forgets those that were not raised again since the last call. */
void kube_notices_end_round(struct kube_notices *notices);

/* For something that has happened. This sets the report's lane, type and reason. */
bool kube_notices_report(struct kube_notices *notices, enum kube_notice notice,
                         struct kube_report report);

/* An Event that the caller writes itself. */
json_t *kube_notices_describe(const struct kube_notices *notices, enum kube_notice notice,
                              json_t *object, const char *name, const char *message);

/*
 * Takes the end of any request about an Event, and returns as kube_api_decode(). It is -EAGAIN for
 * each failure that may pass, and all Events then pause, for at least the server's Retry-After.
 */
int kube_notices_settle(struct kube_notices *notices, int result,
                        const struct http_response *response, const struct error *error);

void kube_notices_clear(struct kube_notices *notices);
