/*
 * Events for broken policies, in use or not, and for namespaces that name a missing one. Every node
 * finds the same faults, so such an Event has a name that all arrive at, and a node writes it only
 * after a pause of its own and a look at whether another has.
 */
#pragma once

#include "platform/kube/library.h"
#include "platform/kube/notices.h"

/* Starts zeroed but for the first three. */
struct kube_survey {
    struct kube_library *library;
    const struct kube_mirror *namespaces;
    struct kube_notices *notices;

    struct event *look, *post;
    uint64_t revision; /* of both mirrors, at the last complete look */
    json_t *faults;    /* by the name of their Event */
    uint64_t bucket;
    struct http_transfer *transfer;
    json_t *fault; /* which that is about */
};

/* Has it look soon, if anything has changed. It works between the agent's other jobs. */
void kube_survey_wake(struct kube_survey *survey);

void kube_survey_clear(struct kube_survey *survey);
