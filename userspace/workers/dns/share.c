#include "workers/dns/share.h"

#include <sys/param.h>
#include <utlist.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define TURN_NS NS_PER_MS
#define LONG_TURN_NS (TURN_NS * 3 / 2)
#define REST_MAX_NS (10 * NS_PER_MS)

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
    if (!share->jobs)
        return;

    /*
     * A large answer takes milliseconds to parse, and a neighbour's lookup takes four turns. After
     * a long turn the sandbox rests, so that such a lookup waits for one of them and not for four.
     */
    const uint64_t spent = clock_ns(CLOCK_MONOTONIC) + TURN_NS - share->deadline;
    const struct timeval rest = clock_timeval(spent > LONG_TURN_NS ? MIN(spent, REST_MAX_NS) : 0);

    event_base_update_cache_time(share->loop);
    evtimer_add(share->timer, &rest);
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
        if (!share->timer || evtimer_add(share->timer, &(struct timeval){0}) < 0)
            abort(); /* out of memory */
    }
    DL_APPEND(share->jobs, job);
    return false;
}
