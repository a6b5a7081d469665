/* A rule as the kernel holds it: spans of ports, each with its conditions. */
#pragma once

#include "policy/rule.h"

/* The meter is 0 for a rule with no `upload`. */
struct cap spans_cap(const struct rule *rule);

/* What stands for the rule's zone in the kernel, or 0 if it may be used from any. */
uint64_t spans_zone(const struct rule *rule);

/* Whether the rule's name check on one of its TCP ports admits TLS, HTTP, or no name at all. */
bool spans_admit(const struct rule *rule, uint32_t point, enum wire wire);

/* Whether it admits plain HTTP on some port only by its `Host`. */
bool spans_check_http(const struct rule *rule);

/* Appends the rule's ports, each with its conditions. */
void spans_append(const struct rule *rule, struct portmap *map);
