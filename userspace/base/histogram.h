/* Counts of durations, by size. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HISTOGRAM_BOUNDS 12

struct histogram {
    uint64_t counts[HISTOGRAM_BOUNDS + 1]; /* the last is for what exceeds every bound */
    uint64_t sum_ns;
};

static inline uint64_t histogram_bound_ns(size_t index)
{
    static const uint32_t microseconds[HISTOGRAM_BOUNDS] = {
        500, 1000, 2500, 5000, 10000, 25000, 50000, 100000, 250000, 500000, 1000000, 2500000};

    return microseconds[index] * UINT64_C(1000);
}

static inline void histogram_add(struct histogram *histogram, uint64_t ns)
{
    size_t index = 0;

    while (index < HISTOGRAM_BOUNDS && ns > histogram_bound_ns(index))
        index++;
    histogram->counts[index]++;
    histogram->sum_ns += ns;
}
