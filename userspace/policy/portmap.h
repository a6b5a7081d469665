/* A decision for every protocol and port: the unit that the kernel's tables are made of. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "verdict.h"

/* A point is (protocol << 16) | port. A protocol without ports is looked up at port 0. */
#define PORT_POINT(protocol, port) (((uint32_t)(protocol) << 16) | (uint32_t)(port))
#define PORT_POINT_BITS 24
#define TCP_FIRST PORT_POINT(IPPROTO_TCP, 0)
#define TCP_LAST PORT_POINT(IPPROTO_TCP, UINT16_MAX)
#define PORT_POINT_LAST PORT_POINT(UINT8_MAX, UINT16_MAX)

/* Has no implicit padding, so equal maps have equal bytes. */
struct port_span {
    uint32_t first, last;         /* points, inclusive */
    uint16_t action;              /* in a rule's own ports, also ACTION_ASK */
    uint16_t is_inspected;        /* set last, by portmap_mark_inspected() */
    uint32_t rule;                /* 0, except in a map for portmap_join_firsts() */
    struct conditions conditions; /* zero for a denial */
};

/* Canonical: sorted, disjoint, and with equal neighbours joined. No span means ACTION_NONE. */
struct portmap {
    struct port_span *spans;
    size_t count;
};

void portmap_clear(struct portmap *map);
bool portmap_allows_any(const struct portmap *map);

/*
 * For the names that share an address: makes `into` allow what either map allows. Deny spans are
 * dropped. Where both check the name, the terms are those that hold until it is known.
 */
void portmap_add_allowed(struct portmap *into, const struct portmap *other);

/*
 * What `named` allows. Each other port that `nameless` allows is withheld: it is ACTION_DENY where
 * `named` denies it, and otherwise ACTION_ASK. The caller clears the result, as of the next.
 */
struct portmap portmap_mark_withheld(const struct portmap *named, const struct portmap *nameless);

/* What `map` allows and `other` neither closes nor puts under a further cap or zone. */
struct portmap portmap_less_restricted(const struct portmap *map, const struct portmap *other);

/*
 * Puts the spans of `other` that do not allow in place of those of `map`. With `by_name`, one of
 * the usual ports of the name check stays open, to connections that give a name.
 */
void portmap_withhold(struct portmap *map, const struct portmap *other, bool by_name);

/* On the ports of `where`, closes `map` to connections that show no name. */
void portmap_demand_name(struct portmap *map, const struct portmap *where);

/*
 * For one name's map: marks these ports as the relay's. UDP closes on the same numbers, since QUIC
 * would go round the relay. With `even_closed`, as for audit mode, a port that has no span gets one
 * that is open to no one.
 */
void portmap_mark_inspected(struct portmap *map, const struct portmap *ports, bool even_closed);

/* For the names that share an address: gives `map` the marks of `other`. */
void portmap_copy_marks(struct portmap *map, const struct portmap *other);

/* Drops what the map says about the points that `other` has. */
void portmap_remove(struct portmap *map, const struct portmap *other);

/* Adds a span with no conditions to a map under construction, in any order. portmap_join() makes it
 * canonical. */
void portmap_append(struct portmap *map, uint32_t first, uint32_t last, enum action action);
void portmap_append_all(struct portmap *map, const struct portmap *other);

/* Where spans overlap, a denial wins, and otherwise whatever passes either span passes. */
void portmap_join(struct portmap *map);

/* Where spans overlap, the one with the lowest `rule` wins. */
void portmap_join_firsts(struct portmap *map);

/* How many keys the map takes in the kernel's trie: the fewest prefixes that cover each span. */
size_t portmap_key_count(const struct portmap *map);

/* What `map` allows and `ceiling` allows too, with the denials of both. The caller clears it. */
struct portmap portmap_limit(const struct portmap *map, const struct portmap *ceiling);

/* Turns each span that asks into one that is open to no one, but keeps its zone and caps. */
void portmap_close_asked(struct portmap *map);

/* Drops the allowing spans that are open to no one. */
void portmap_drop_closed(struct portmap *map);

/* The first span that ends at or after `point`, or NULL. */
const struct port_span *portmap_find_from(const struct portmap *map, uint32_t point);

/* The span that holds `point`, or NULL. */
const struct port_span *portmap_find(const struct portmap *map, uint32_t point);
enum action portmap_action(const struct portmap *map, uint32_t point);

/* These compare points alone, so the spans of `map` must differ in nothing else. */
bool portmap_covers(const struct portmap *map, const struct portmap *other);
bool portmap_overlaps(const struct portmap *map, const struct portmap *other);
bool portmap_is_full(const struct portmap *map);
