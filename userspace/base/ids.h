/* Sets of numbers: add to one, sort it, and then search it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/alloc.h"

/* Starts zeroed. */
struct ids {
    uint64_t *items;
    size_t count;
};

static inline void ids_add(struct ids *ids, uint64_t id)
{
    APPEND(ids->items, ids->count, id);
}

static inline int ids_compare(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static inline void ids_sort(const struct ids *ids)
{
    if (ids->count)
        qsort(ids->items, ids->count, sizeof(*ids->items), ids_compare);
}

static inline bool ids_contain(const struct ids *ids, uint64_t id)
{
    return ids->count && bsearch(&id, ids->items, ids->count, sizeof(id), ids_compare);
}

static inline void ids_clear(struct ids *ids)
{
    free(ids->items);
    *ids = (struct ids){0};
}
