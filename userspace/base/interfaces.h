/* The addresses of the caller's network namespace, for commands that run with no daemon. */
#pragma once

#include <ifaddrs.h>

#include "address.h"
#include "base/cleanup.h"

/* Whether the address is loopback, or an interface has it now. */
bool interfaces_have(const struct address *address);

/* The same for many addresses, with one question to the kernel. The list may be NULL. */
struct ifaddrs *interfaces_list(void);
bool interfaces_list_has(const struct ifaddrs *list, const struct address *address);
DEFINE_CLEANUP(struct ifaddrs *, freeifaddrs)
