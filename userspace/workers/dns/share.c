#include "workers/dns/share.h"

#include <utlist.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define TURN_NS NS_PER_MS

static const struct timeval next_turn;

void dns_share_cancel(struct dns_share *share, struct dns_job *job)
{
    if (!job->prev)
        return;
    DL_DELETE(share->jobs, job);
    job->prev = NULL;
    if (!share->jobs)
        event_free(TAKE_PTR(share->timer));
}

static void run_jobs(evutil_socket_t fd, short what, void *context)
{
    struct dns_share *share = context;

    (void)fd, (void)what;
    share->is_running_jobs = true;
    share->turn = *share->turns;
    share->deadline = clock_ns(CLOCK_MONOTONIC) + TURN_NS;
    while (share->jobs && clock_ns(CLOCK_MONOTONIC) < share->deadline) {
        struct dns_job *job = share->jobs;

        dns_share_cancel(share, job);
        job->run(job->context);
    }
    share->is_running_jobs = false;
    if (share->jobs)
        evtimer_add(share->timer, &next_turn);
}

bool dns_share_claim(struct dns_share *share, struct dns_job *job)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);

    if (share->turn != *share->turns) {
        share->turn = *share->turns;
        share->deadline = now + TURN_NS;
    }
    if (job->prev)
        return false;
    if (now < share->deadline && (!share->jobs || share->is_running_jobs))
        return true;
    if (!share->jobs) {
        share->timer = evtimer_new(share->loop, run_jobs, share);
        if (!share->timer || evtimer_add(share->timer, &next_turn) < 0)
            abort(); /* out of memory */
    }
    DL_APPEND(share->jobs, job);
    return false;
}
