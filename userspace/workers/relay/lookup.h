/* Lookups at the sandbox's own resolver, which judges and reports them as it does the workload's.
 */
#pragma once

#include <stddef.h>

#include "address.h"

struct lookup;

/* From the loop, once. IPv4 addresses come first, and none is a failure. The lookup is then gone.
 */
typedef void lookup_done(void *context, const struct address *addresses, size_t count);

/* An address literal is its own answer. A name that an `ask` rule holds may take minutes. */
struct lookup *lookup_start(const char *name, lookup_done *done, void *context);

/* Takes NULL. */
void lookup_cancel(struct lookup *lookup);
