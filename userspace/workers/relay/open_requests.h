/* What the rest of the relay does to the requests that the gate has admitted and not seen finish.
 */
#pragma once

#include "base/error.h"

int gate_open(struct error *error);

/* In a later turn of the loop, cuts those that are no longer allowed. */
void gate_review_soon(void);

/* Writes their events as they stand, for a relay that is about to exit. */
void gate_abandon(void);
