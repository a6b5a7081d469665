/* Public suffixes: the domains where anyone can get a name. */
#pragma once

#include "policy/rule.h"

/* Whether a name rule's wildcard covers names that strangers can have. */
bool suffix_reaches_strangers(const struct rule *rule);

/* The same, and also a bare *, and one like *-team.github.io that only the provider might keep. */
bool suffix_may_reach_strangers(const struct rule *rule);
