/* The map entries that an earlier daemon wrote. */
#pragma once

#include "sandbox/generation.h"

struct leftovers;

/* Call it before this daemon writes anything. */
struct leftovers *leftovers_read(struct sandboxes *all);

/* Copies the learned addresses of the generation that is live in the kernel into `next`. */
int leftovers_carry(const struct leftovers *old, struct generation *next);

/* Frees them, and has them deleted from the kernel unless the daemon is ending. */
void leftovers_retire(struct leftovers *old);
