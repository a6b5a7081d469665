/* A token bucket, kept as the time at which it is full again. One that is zeroed is full. */
#pragma once

#include <sys/param.h>

#include "base/clock.h"

struct kube_rate {
    unsigned burst, seconds; /* this many at once, and then one in each such time */
};

/* When it next has a token, which may be in the past. */
static inline uint64_t kube_bucket_due(uint64_t bucket, struct kube_rate rate)
{
    return bucket - MIN(bucket, (rate.burst - UINT64_C(1)) * rate.seconds * NS_PER_SECOND);
}

static inline void kube_bucket_take(uint64_t *bucket, struct kube_rate rate, uint64_t now)
{
    *bucket = MAX(*bucket, now) + rate.seconds * NS_PER_SECOND;
}
