#include "policy/portmap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/conditions.h"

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
        span.conditions.until_ns[form] = FOREVER;
    APPEND(map->spans, map->count, span);
}

void portmap_append_all(struct portmap *map, const struct portmap *other)
{
    size_t room = 1; /* a power of two, as APPEND() expects */

    if (!other->count)
        return;
    while (room < map->count + other->count)
        room *= 2;
    if (room / 2 >= map->count)
        map->spans = xreallocarray(map->spans, room, sizeof(*map->spans));
    memcpy(map->spans + map->count, other->spans, other->count * sizeof(*map->spans));
    map->count += other->count;
}

/* Lengthens `span` by `next`, if that follows it at once and says the same. */
static bool absorb(struct port_span *span, const struct port_span *next)
{
    if (span->last + 1 != next->first || span->action != next->action || span->rule != next->rule ||
        span->is_inspected != next->is_inspected ||
        memcmp(&span->conditions, &next->conditions, sizeof(span->conditions)) != 0)
        return false;
    span->last = next->last;
    return true;
}

/* Both maps are sorted and disjoint. The result is canonical. */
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

        struct port_span span = operation(in_a ? a : &end, in_b ? b : &end);

        span.first = point;
        span.last = last;
        if (span.action != ACTION_NONE &&
            !(result.count && absorb(&result.spans[result.count - 1], &span)))
            APPEND(result.spans, result.count, span);
        l += a->last == last;
        r += b->last == last;
        point = last + 1;
    }
    return result;
}

struct portmap portmap_limit(const struct portmap *map, const struct portmap *ceiling)
{
    return merge(map, ceiling, conditions_intersection);
}

/* Merges the stretches of `map` that begin at `starts`, each up to the next start. */
static struct portmap merge_stretches(const struct portmap *map, const size_t *starts, size_t count,
                                      span_operation *operation)
{
    if (count == 1)
        return (struct portmap){map->spans + starts[0], starts[1] - starts[0]};

    /* Halves of like length, so that one long stretch is not copied in every round. */
    size_t half = 1;

    while (half + 1 < count && starts[half + 1] - starts[0] < starts[count] - starts[half])
        half++;

    const struct portmap left = merge_stretches(map, starts, half, operation);
    const struct portmap right = merge_stretches(map, starts + half, count - half, operation);
    const struct portmap merged = merge(&left, &right, operation);

    if (half > 1)
        free(left.spans);
    if (count - half > 1)
        free(right.spans);
    return merged;
}

/* A merge sort of the stretches that are in order already. */
static void join(struct portmap *map, span_operation *operation)
{
    AUTO_FREE size_t *starts = NULL;
    size_t count = 0, kept = 1;

    if (map->count < 2)
        return;
    APPEND(starts, count, 0);
    for (size_t i = 1; i < map->count; i++) {
        if (map->spans[i].first <= map->spans[kept - 1].last)
            APPEND(starts, count, kept);
        if (!absorb(&map->spans[kept - 1], &map->spans[i]) && kept++ != i)
            map->spans[kept - 1] = map->spans[i];
    }
    map->count = kept;
    if (count == 1)
        return;
    APPEND(starts, count, kept);

    const struct portmap merged = merge_stretches(map, starts, count - 1, operation);

    portmap_clear(map);
    *map = merged;
}

void portmap_join(struct portmap *map)
{
    join(map, conditions_union);
}

static struct port_span first_listed(const struct port_span *a, const struct port_span *b)
{
    return b->action == ACTION_NONE || (a->action != ACTION_NONE && a->rule < b->rule) ? *a : *b;
}

void portmap_join_firsts(struct portmap *map)
{
    join(map, first_listed);
}

size_t portmap_key_count(const struct portmap *map)
{
    size_t count = 0;

    for (size_t i = 0; i < map->count; i++) {
        const uint32_t first = map->spans[i].first, end = map->spans[i].last + 1;

        /* Prefixes grow up to the roundest point in the span, and shrink after it. */
        const uint32_t roundest = end & UINT32_MAX << (31 - __builtin_clz(first ^ end));

        count +=
            (size_t)(__builtin_popcount(roundest - first) + __builtin_popcount(end - roundest));
    }
    return count;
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
    *into = merge(&left, &right, conditions_of_shared_address);
}

struct portmap portmap_mark_withheld(const struct portmap *named, const struct portmap *nameless)
{
    return merge(named, nameless, conditions_beside_address);
}

struct portmap portmap_less_restricted(const struct portmap *map, const struct portmap *other)
{
    return merge(map, other, conditions_unless_restricted);
}

static struct port_span unless_withheld(const struct port_span *a, const struct port_span *b)
{
    return b->action == ACTION_NONE || b->action == ACTION_ALLOW ? *a : *b;
}

static struct port_span latter(const struct port_span *a, const struct port_span *b)
{
    return b->action == ACTION_NONE ? *a : *b;
}

void portmap_withhold(struct portmap *map, const struct portmap *other, bool by_name)
{
    static const uint16_t named_ports[] = {HTTP_PORT, HTTPS_PORT, HTTPS_ALT_PORT};
    CLEANUP(portmap_clear) struct portmap before = *map;
    CLEANUP(portmap_clear) struct portmap closed = merge(&before, other, unless_withheld);
    struct port_span spans[ARRAY_SIZE(named_ports)];
    struct portmap kept = {spans, 0};

    for (size_t i = 0; by_name && i < ARRAY_SIZE(named_ports); i++) {
        const uint32_t point = TCP_FIRST + named_ports[i];

        if (portmap_action(&before, point) != ACTION_ALLOW ||
            portmap_action(&closed, point) == ACTION_ALLOW)
            continue;
        spans[kept.count] = *portmap_find(&before, point);
        spans[kept.count].first = spans[kept.count].last = point;
        spans[kept.count++].conditions.until_ns[FORM_ANY] = 0;
    }
    *map = merge(&closed, &kept, latter);
}

static struct port_span with_name(const struct port_span *a, const struct port_span *b)
{
    struct port_span span = *a;

    if (b->action != ACTION_NONE)
        span.conditions.until_ns[FORM_ANY] = 0;
    return span;
}

void portmap_demand_name(struct portmap *map, const struct portmap *where)
{
    CLEANUP(portmap_clear) struct portmap before = *map;

    *map = merge(&before, where, with_name);
}

static void merge_into(struct portmap *map, const struct portmap *other, span_operation *operation)
{
    CLEANUP(portmap_clear) struct portmap before = *map;

    *map = merge(&before, other, operation);
}

static struct port_span with_mark(const struct port_span *a, const struct port_span *b)
{
    struct port_span span = *a;

    if (b->is_inspected && span.action == ACTION_NONE)
        span.action = ACTION_ALLOW;
    span.is_inspected |= b->is_inspected;
    return span;
}

static struct port_span inspected_or_closed(const struct port_span *a, const struct port_span *b)
{
    return b->action == ACTION_DENY && a->action != ACTION_NONE ? *b : with_mark(a, b);
}

static struct port_span inspected_if_listed(const struct port_span *a, const struct port_span *b)
{
    return a->action == ACTION_NONE ? *a : inspected_or_closed(a, b);
}

void portmap_mark_inspected(struct portmap *map, const struct portmap *ports, bool even_closed)
{
    const uint32_t to_udp = PORT_POINT(IPPROTO_UDP, 0) - TCP_FIRST;
    CLEANUP(portmap_clear) struct portmap marks = {0};

    for (size_t i = 0; i < ports->count; i++) {
        portmap_append(&marks, ports->spans[i].first, ports->spans[i].last, ACTION_ALLOW);
        marks.spans[i].is_inspected = true;
    }
    for (size_t i = 0; i < ports->count; i++)
        portmap_append(&marks, ports->spans[i].first + to_udp, ports->spans[i].last + to_udp,
                       ACTION_DENY);
    if (marks.count)
        merge_into(map, &marks, even_closed ? inspected_or_closed : inspected_if_listed);
}

void portmap_copy_marks(struct portmap *map, const struct portmap *other)
{
    for (size_t i = 0; i < other->count; i++) {
        if (other->spans[i].is_inspected) {
            merge_into(map, other, with_mark);
            return;
        }
    }
}

static struct port_span unless_listed(const struct port_span *a, const struct port_span *b)
{
    return b->action == ACTION_NONE ? *a : (struct port_span){.action = ACTION_NONE};
}

void portmap_remove(struct portmap *map, const struct portmap *other)
{
    if (other->count)
        merge_into(map, other, unless_listed);
}

void portmap_close_asked(struct portmap *map)
{
    for (size_t i = 0; i < map->count; i++) {
        struct port_span *span = &map->spans[i];

        if (span->action == ACTION_ASK) {
            span->action = ACTION_ALLOW;
            memset(span->conditions.until_ns, 0, sizeof(span->conditions.until_ns));
        }
    }
}

void portmap_drop_closed(struct portmap *map)
{
    size_t kept = 0;

    for (size_t i = 0; i < map->count; i++)
        if ((map->spans[i].action == ACTION_DENY ||
             !conditions_are_closed(&map->spans[i].conditions)) &&
            kept++ != i)
            map->spans[kept - 1] = map->spans[i];
    map->count = kept;
}

const struct port_span *portmap_find_from(const struct portmap *map, uint32_t point)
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
    const struct port_span *span = portmap_find_from(map, point);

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
        const struct port_span *span = portmap_find_from(map, other->spans[i].last);

        if (!span || span->first > other->spans[i].first)
            return false;
    }
    return true;
}

bool portmap_overlaps(const struct portmap *map, const struct portmap *other)
{
    for (size_t i = 0; i < other->count; i++) {
        const struct port_span *span = portmap_find_from(map, other->spans[i].first);

        if (span && span->first <= other->spans[i].last)
            return true;
    }
    return false;
}

bool portmap_is_full(const struct portmap *map)
{
    return map->count == 1 && map->spans[0].first == 0 && map->spans[0].last == PORT_POINT_LAST;
}
