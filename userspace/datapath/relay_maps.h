/* A sandbox's entries in the tries `proxies` and `origins`. Both functions walk a whole trie. */
#pragma once

#include "datapath/slot.h"

/* In place of those that it has. Returns 0 or a negative errno. */
int relay_set_proxies(const struct slot *slot, const struct destination *endpoints, size_t count);

/* Those of connections that its relay never took. */
void relay_forget_origins(const struct slot *slot);

/* Deletes the entries of sandboxes that ended with no daemon there. */
void relay_maps_sweep(struct tables *tables);
