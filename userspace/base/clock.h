#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

/* CLOCK_BOOTTIME is the clock of the kernel programs; CLOCK_REALTIME is for people. */
static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timeval clock_timeval(uint64_t ns)
{
    return (struct timeval){(time_t)(ns / NS_PER_SECOND), (suseconds_t)(ns % NS_PER_SECOND / 1000)};
}

/* This long from now, on the boot-time clock. 0 stays 0, which is no deadline. */
static inline uint64_t clock_deadline(uint32_t seconds)
{
    return seconds ? clock_ns(CLOCK_BOOTTIME) + seconds * NS_PER_SECOND : 0;
}

/* Whole seconds until such a deadline, rounded up. */
static inline uint64_t clock_seconds_until(uint64_t deadline_ns)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    return deadline_ns > now ? (deadline_ns - now - 1) / NS_PER_SECOND + 1 : 0;
}

static inline uint64_t clock_earlier(uint64_t deadline_ns, uint64_t other_ns)
{
    return !deadline_ns || (other_ns && other_ns < deadline_ns) ? other_ns : deadline_ns;
}
