/* Removes the flows, noted destinations and local addresses of sandboxes that have ended. */
#pragma once

#include "sandbox/sandbox.h"

/* One pass reads whole maps, so it serves all the sandboxes that end within a second. */
void traces_sweep_later(struct sandboxes *all);
