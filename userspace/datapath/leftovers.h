/* The entries of the tries that an earlier daemon wrote. */
#pragma once

#include "datapath/generation.h"

struct leftovers;

/* Reads the learned addresses and their names. Call it before this daemon writes any. */
struct leftovers *leftovers_read(struct tables *tables);

/* Has `next` learn what the generation that is live in the kernel has learned. */
int leftovers_inherit(const struct leftovers *old, const struct slot *slot, struct generation *next,
                      struct error *error);

/* Frees them. With `delete`, once no slot has an old view, also removes every old entry. */
void leftovers_free(struct leftovers *old, bool delete);
