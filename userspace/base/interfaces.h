/* The addresses of the caller's network namespace, for commands that run with no daemon. */
#pragma once

#include "address.h"

/* Whether the address is loopback, or an interface has it now. */
bool interfaces_have(const struct address *address);
