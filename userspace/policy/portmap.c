#include "policy/portmap.h"

#include <stdlib.h>
#include <sys/param.h>

#include "util/alloc.h"

void portmap_clear(struct portmap *map)
{
    free(map->spans);
    *map = (struct portmap){0};
}

bool portmap_allows_any(const struct portmap *map)
{
    for (size_t i = 0; i < map->count; i++)
        if (map->spans[i].action == ACTION_ALLOW)
            return true;
    return false;
}

void portmap_append(struct portmap *map, uint32_t first, uint32_t last, enum action action)
{
    APPEND(map->spans, map->count, (struct port_span){first, last, action});
}

void portmap_append_all(struct portmap *map, const struct portmap *other)
{
    for (size_t i = 0; i < other->count; i++)
        APPEND(map->spans, map->count, other->spans[i]);
}

static int compare_spans(const void *left, const void *right)
{
    const struct port_span *a = left, *b = right;

    return (a->first > b->first) - (a->first < b->first);
}

void portmap_join(struct portmap *map)
{
    if (map->count < 2)
        return;
    qsort(map->spans, map->count, sizeof(*map->spans), compare_spans);

    struct port_span *kept = map->spans;

    for (size_t i = 1; i < map->count; i++) {
        if (map->spans[i].first <= kept->last + 1)
            kept->last = MAX(kept->last, map->spans[i].last);
        else
            *++kept = map->spans[i];
    }
    map->count = (size_t)(kept - map->spans) + 1;
}

static void append_allowed(struct portmap *into, const struct portmap *map)
{
    for (size_t i = 0; i < map->count; i++)
        if (map->spans[i].action == ACTION_ALLOW)
            APPEND(into->spans, into->count, map->spans[i]);
}

void portmap_add_allowed(struct portmap *into, const struct portmap *other)
{
    struct portmap sum = {0};

    append_allowed(&sum, into);
    append_allowed(&sum, other);
    portmap_join(&sum);
    portmap_clear(into);
    *into = sum;
}

/* The first span that ends at or after `point`, or NULL. */
static const struct port_span *span_from(const struct portmap *map, uint32_t point)
{
    size_t low = 0, high = map->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (map->spans[middle].last < point)
            low = middle + 1;
        else
            high = middle;
    }
    return low < map->count ? &map->spans[low] : NULL;
}

struct portmap portmap_overlay(const struct portmap *allowed, const struct portmap *denied)
{
    struct portmap result = {0};

    for (uint32_t point = 0;;) {
        const struct port_span *allow = span_from(allowed, point);
        const struct port_span *deny = span_from(denied, point);
        struct port_span next;

        if (allow && (!deny || MAX(allow->first, point) < deny->first))
            next = (struct port_span){MAX(allow->first, point),
                                      deny ? MIN(allow->last, deny->first - 1) : allow->last,
                                      ACTION_ALLOW};
        else if (deny)
            next = (struct port_span){deny->first, deny->last, ACTION_DENY};
        else
            return result;
        APPEND(result.spans, result.count, next);
        point = next.last + 1;
    }
}

enum action portmap_action(const struct portmap *map, uint32_t point)
{
    const struct port_span *span = span_from(map, point);

    return span && span->first <= point ? (enum action)span->action : ACTION_NONE;
}

bool portmap_covers(const struct portmap *map, const struct portmap *other)
{
    for (size_t i = 0; i < other->count; i++) {
        const struct port_span *span = span_from(map, other->spans[i].last);

        if (!span || span->first > other->spans[i].first)
            return false;
    }
    return true;
}

bool portmap_overlaps(const struct portmap *map, const struct portmap *other)
{
    for (size_t i = 0; i < other->count; i++) {
        const struct port_span *span = span_from(map, other->spans[i].first);

        if (span && span->first <= other->spans[i].last)
            return true;
    }
    return false;
}

bool portmap_is_full(const struct portmap *map)
{
    return map->count == 1 && map->spans[0].first == 0 && map->spans[0].last == PORT_POINT_LAST;
}
