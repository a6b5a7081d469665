/* Takes over the sandboxes that an earlier daemon left. */
#pragma once

#include "daemon/sandbox.h"

/*
 * Reads the store, and leaves the rest to a task, which calls `done`. Each sandbox gets a new
 * generation, from its stored policy and the addresses that the kernel holds for it. Small policies
 * come first, and each sandbox's lookups work as soon as its turn is over. One that cannot be
 * restored denies everything, and stops no other.
 */
int restore_start(struct tables *tables, void (*done)(void), struct error *error);
