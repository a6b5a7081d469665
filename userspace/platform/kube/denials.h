/* Turns the denials and the waiting requests in the node's audit trail into Events on their pods.
 */
#pragma once

#include "events/reader.h"
#include "platform/kube/mirror.h"
#include "platform/kube/notices.h"

/* Starts zeroed but for the first four. */
struct kube_denials {
    struct kube_notices *notices;
    const struct kube_mirror *pods;
    void (*lockdown_changed)(void *context); /* of some pod */
    void *context;

    struct eventreader *reader;
    struct event *timer;
    uint64_t second; /* in which `parsed` lines were */
    unsigned parsed;
};

/* Follows the trail from its present end. */
int kube_denials_start(struct kube_denials *denials, const char *trail, struct error *error);
void kube_denials_stop(struct kube_denials *denials);

/* Takes one line of it. */
void kube_denials_take(struct kube_denials *denials, const char *line);
