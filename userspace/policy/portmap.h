/* A decision for every protocol and port: the unit that the kernel's tables are made of. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "verdict.h"

/* A point is (protocol << 16) | port. A protocol without ports is looked up at port 0. */
#define PORT_POINT(protocol, port) (((uint32_t)(protocol) << 16) | (uint32_t)(port))
#define PORT_POINT_BITS 24
#define PORT_POINT_LAST PORT_POINT(UINT8_MAX, UINT16_MAX)

/* Has no implicit padding, so equal maps have equal bytes. */
struct port_span {
    uint32_t first, last; /* points, inclusive */
    uint16_t action;      /* ACTION_ALLOW or ACTION_DENY */
    uint16_t forms;       /* of enum form: how a connection must name its server */
};

/* Canonical: sorted, disjoint, and with equal neighbours joined. No span means ACTION_NONE. */
struct portmap {
    struct port_span *spans;
    size_t count;
};

void portmap_clear(struct portmap *map);
bool portmap_allows_any(const struct portmap *map);

/* Makes `into` allow what either map allows. Deny spans are dropped. */
void portmap_add_allowed(struct portmap *into, const struct portmap *other);

/* Adds a span to a map under construction, in any order. portmap_join() makes it canonical. */
void portmap_append(struct portmap *map, uint32_t first, uint32_t last, enum action action);
void portmap_append_all(struct portmap *map, const struct portmap *other);

/* Where spans overlap, a denial wins, and otherwise whatever passes either span passes. */
void portmap_join(struct portmap *map);

/* What `map` allows and `ceiling` allows too, with the denials of both. The caller clears it. */
struct portmap portmap_limit(const struct portmap *map, const struct portmap *ceiling);

/* The span that holds `point`, or NULL. */
const struct port_span *portmap_find(const struct portmap *map, uint32_t point);
enum action portmap_action(const struct portmap *map, uint32_t point);

/* These compare points alone, so the spans of `map` must differ in nothing else. */
bool portmap_covers(const struct portmap *map, const struct portmap *other);
bool portmap_overlaps(const struct portmap *map, const struct portmap *other);
bool portmap_is_full(const struct portmap *map);
