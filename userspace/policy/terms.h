/* What two spans of a port map say together. A map with no span there gives ACTION_NONE. */
#pragma once

#include "policy/portmap.h"

typedef struct port_span span_operation(const struct port_span *a, const struct port_span *b);

/* Two rules: a denial wins, then a question. What passes either passes, under every cap and zone.
 */
span_operation terms_of_either;

/* A policy and its ceiling. */
span_operation terms_of_both;

/* Two names at one address. */
span_operation terms_of_neighbours;

bool terms_are_closed(const struct terms *terms);
