/* Public suffixes: the domains where anyone can get a name. */
#pragma once

#include "policy/rule.h"

/* Whether a name rule's wildcard covers names that strangers can have. */
bool suffix_reaches_strangers(const struct rule *rule);
