#include "base/snapshot.h"

#include "base/clock.h"

static void expire(void *context)
{
    struct snapshot *snapshot = context;

    if (snapshot->lock.is_held)
        return;
    snapshot->clear(snapshot->data);
    snapshot->taken_ns = 0;
}

int snapshot_lock(struct snapshot *snapshot, uint64_t since_ns, const void *context)
{
    task_lock(&snapshot->lock);
    if (snapshot->taken_ns > since_ns)
        return 0;

    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    snapshot->clear(snapshot->data);

    const int result = OFF_LOOP(snapshot->take(snapshot->data, context));
    snapshot->taken_ns = result < 0 ? 0 : now;
    return result;
}

void snapshot_unlock(struct snapshot *snapshot)
{
    snapshot->expiry.run = expire;
    snapshot->expiry.context = snapshot;
    timer_start(&snapshot->expiry, NS_PER_SECOND);
    task_unlock(&snapshot->lock);
}
