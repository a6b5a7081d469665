/*
 * An nftables table in a sandbox's network namespace, which keeps the namespace's own NAT off the
 * connections that have RELAY_MARK. Each function may wait, and returns 0 or a negative errno.
 */
#pragma once

#include <stdbool.h>

#include "datapath/slot.h"

/* Whether it tracks connections. If not, it has no NAT, and the table would only slow it. */
bool nat_bypass_is_needed(int netns);

/* Idempotent. */
int nat_bypass_add(const struct slot *slot, int netns);
int nat_bypass_remove(const struct slot *slot, int netns);
