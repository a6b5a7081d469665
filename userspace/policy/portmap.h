/* A decision for every protocol and port: the unit that the kernel's tables are made of. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "verdict.h"

/* A point is (protocol << 16) | port. A protocol without ports is looked up at port 0. */
#define PORT_POINT(protocol, port) (((uint32_t)(protocol) << 16) | (uint32_t)(port))
#define PORT_POINT_BITS 24

/* Has no implicit padding, so equal maps have equal bytes. */
struct port_span {
    uint32_t first, last; /* points, inclusive */
    uint32_t action;      /* ACTION_ALLOW or ACTION_DENY */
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
