/* Removes the flows, counts and local addresses of sandboxes that have ended. */
#pragma once

#include "datapath/tables.h"

/* One pass reads whole maps, so it serves all the sandboxes that end within a second. */
void map_gc_schedule(struct tables *tables);
