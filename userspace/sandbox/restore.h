/* Takes over the sandboxes that an earlier daemon left. */
#pragma once

#include "sandbox/sandbox.h"

/*
 * Each sandbox gets a new generation, built from its stored policy and the addresses that the
 * kernel holds for it, and then all the old entries go. One whose state is damaged denies all.
 */
int restore_all(struct sandboxes *all, struct error *error);
