/* The system calls that the workload may not make, or only through the broker. */
#pragma once

#include <stdbool.h>

#include "util/error.h"

/* Whether the workload may create sockets of this family: IP, or one that stays on the machine. */
bool filter_allows_family(int family);

/*
 * Filters the calling process and all that it starts. With `listener`, the calls that need the
 * broker wait for whoever reads that descriptor. With NULL they pass, but for a forbidden family
 * and io_uring.
 */
int filter_install(int *listener, struct error *error);
