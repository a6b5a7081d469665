#include "policy/portmap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/terms.h"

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
    struct port_span span = {.first = first, .last = last, .action = action};

    for (enum form form = 0; form < FORM_COUNT && action != ACTION_DENY; form++)
        span.terms.until_ns[form] = FOREVER;
    APPEND(map->spans, map->count, span);
}

void portmap_append_all(struct portmap *map, const struct portmap *other)
{
    for (size_t i = 0; i < other->count; i++)
        APPEND(map->spans, map->count, other->spans[i]);
}

/* Appends `terms` for these points, or lengthens the last span when it says the same. */
static void extend(struct portmap *map, uint32_t first, uint32_t last, struct port_span terms)
{
    struct port_span *previous = map->count ? &map->spans[map->count - 1] : NULL;

    if (previous && previous->last + 1 == first) {
        terms.first = previous->first;
        terms.last = previous->last;
        if (memcmp(&terms, previous, sizeof(terms)) == 0) {
            previous->last = last;
            return;
        }
    }
    terms.first = first;
    terms.last = last;
    APPEND(map->spans, map->count, terms);
}

/* Both maps are canonical, and so is the result. */
static struct portmap merge(const struct portmap *left, const struct portmap *right,
                            span_operation *operation)
{
    static const struct port_span end = {.first = PORT_POINT_LAST + 1, .last = PORT_POINT_LAST + 1};
    struct portmap result = {0};
    uint32_t point = 0;

    for (size_t l = 0, r = 0; l < left->count || r < right->count;) {
        const struct port_span *a = l < left->count ? &left->spans[l] : &end;
        const struct port_span *b = r < right->count ? &right->spans[r] : &end;

        point = MAX(point, MIN(a->first, b->first));

        const bool in_a = a->first <= point, in_b = b->first <= point;
        const uint32_t last = MIN(in_a ? a->last : a->first - 1, in_b ? b->last : b->first - 1);

        const struct port_span terms = operation(in_a ? a : &end, in_b ? b : &end);

        if (terms.action != ACTION_NONE)
            extend(&result, point, last, terms);
        l += a->last == last;
        r += b->last == last;
        point = last + 1;
    }
    return result;
}

struct portmap portmap_limit(const struct portmap *map, const struct portmap *ceiling)
{
    return merge(map, ceiling, terms_of_both);
}

/* Merges neighbours in rounds, so that many spans take n log n steps. */
void portmap_join(struct portmap *map)
{
    if (map->count < 2)
        return;

    AUTO_FREE struct portmap *parts = xcalloc(map->count, sizeof(*parts));

    for (size_t i = 0; i < map->count; i++)
        APPEND(parts[i].spans, parts[i].count, map->spans[i]);
    for (size_t step = 1; step < map->count; step *= 2) {
        for (size_t i = 0; i + step < map->count; i += 2 * step) {
            const struct portmap merged = merge(&parts[i], &parts[i + step], terms_of_either);

            portmap_clear(&parts[i]);
            portmap_clear(&parts[i + step]);
            parts[i] = merged;
        }
    }
    portmap_clear(map);
    *map = parts[0];
}

static void append_allowed(struct portmap *into, const struct portmap *map)
{
    for (size_t i = 0; i < map->count; i++)
        if (map->spans[i].action == ACTION_ALLOW)
            APPEND(into->spans, into->count, map->spans[i]);
}

void portmap_add_allowed(struct portmap *into, const struct portmap *other)
{
    CLEANUP(portmap_clear) struct portmap left = {0};
    CLEANUP(portmap_clear) struct portmap right = {0};

    append_allowed(&left, into);
    append_allowed(&right, other);
    portmap_clear(into);
    *into = merge(&left, &right, terms_of_neighbours);
}

void portmap_close_asked(struct portmap *map)
{
    for (size_t i = 0; i < map->count; i++) {
        struct port_span *span = &map->spans[i];

        if (span->action == ACTION_ASK) {
            span->action = ACTION_ALLOW;
            memset(span->terms.until_ns, 0, sizeof(span->terms.until_ns));
        }
    }
}

void portmap_drop_closed(struct portmap *map)
{
    size_t kept = 0;

    for (size_t i = 0; i < map->count; i++)
        if (map->spans[i].action == ACTION_DENY || !terms_are_closed(&map->spans[i].terms))
            map->spans[kept++] = map->spans[i];
    map->count = kept;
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

const struct port_span *portmap_find(const struct portmap *map, uint32_t point)
{
    const struct port_span *span = span_from(map, point);

    return span && span->first <= point ? span : NULL;
}

enum action portmap_action(const struct portmap *map, uint32_t point)
{
    const struct port_span *span = portmap_find(map, point);

    return span ? (enum action)span->action : ACTION_NONE;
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
