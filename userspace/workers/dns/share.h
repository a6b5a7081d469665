/* One sandbox's share of the worker's time: about a millisecond in each turn of the loop. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

/* Work that can be put off. Whoever frees it cancels it first. */
struct dns_job {
    struct dns_job *prev, *next;
    void (*run)(void *context);
    void *context;
};

struct dns_share {
    struct event_base *loop;
    const uint64_t *turns; /* of the loop, so far */
    uint64_t turn, deadline;
    struct dns_job *jobs;
    struct event *timer; /* exists while there are jobs */
    bool is_running_jobs;
};

/* Whether there is time for the job's next step. If not, the job is run in a later turn. */
bool dns_share_claim(struct dns_share *share, struct dns_job *job);
void dns_share_cancel(struct dns_share *share, struct dns_job *job);
