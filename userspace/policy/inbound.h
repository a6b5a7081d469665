/* The `inbound` statement: whose connections a sandbox may answer. */
#pragma once

#include "policy/internal.h"

/* Reads what follows the keyword, and appends a copy of `origin` to the policy for each peer. */
int inbound_parse(struct scanner *scanner, const struct rule *origin, struct policy *policy);

/* Makes the policy's `peers`. */
void inbound_seal(struct policy *policy);

/* Whether the policy says `inbound none`. */
bool inbound_is_closed(const struct policy *policy);

size_t inbound_entry_count(const struct policy *policy);

/* Fills in the table's `inbound` and `admits_host`. */
void inbound_compile(const struct policy *policy, struct policy_table *table);
