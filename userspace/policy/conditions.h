/* What two spans of a port map say together. A map with no span there gives ACTION_NONE. */
#pragma once

#include "policy/portmap.h"

typedef struct port_span span_operation(const struct port_span *a, const struct port_span *b);

/* Two rules: a denial wins, then a question. What passes either passes, under every cap and zone.
 */
span_operation conditions_union;

/* A policy and its ceiling. */
span_operation conditions_intersection;

/* Two names at one address. */
span_operation conditions_of_shared_address;

/* A name at an address, and that address with no name. See portmap_mark_withheld(). */
span_operation conditions_beside_address;

/* What the first allows, unless the second closes it, or adds a cap or a zone. */
span_operation conditions_unless_restricted;

/* How a TCP connection begins. */
enum wire {
    WIRE_UNKNOWN,
    WIRE_TLS,
    WIRE_HTTP,
    WIRE_NAMELESS, /* with neither, as SSH does */
};

/* Whether such a connection passes the name check. An unknown one is taken to, if any does. */
bool conditions_admit(const struct conditions *conditions, enum wire wire);

/* Adds the zone and the caps of `other`. False when there is no room for the caps. */
bool conditions_add_limits(struct conditions *conditions, const struct conditions *other);

bool conditions_are_closed(const struct conditions *conditions);
