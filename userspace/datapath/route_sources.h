/* Keeps the map `route_sources` equal to the source addresses that a namespace's routes give. */
#pragma once

#include <event2/event.h>

#include "datapath/kernel.h"

struct route_sources;

/* As locals_follow(). */
int route_sources_follow(struct kernel *kernel, struct event_base *loop, int netns, uint32_t scope,
                         uint32_t epoch, struct route_sources **sources);

/* Removes its entries. Call it also after route_sources_follow() has failed. Takes NULL. */
void route_sources_close(struct route_sources *sources);

/* Removes what an earlier daemon left and this one has not confirmed. */
void route_sources_sweep(const struct kernel *kernel, uint32_t epoch);
