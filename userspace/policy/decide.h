/* What one policy's own rules say. ceiling.c puts these answers together for policy.h. */
#pragma once

#include "policy/internal.h"

struct policy_decision decide_point(const struct policy *policy, const struct policy_target *target,
                                    uint32_t point);

struct portmap decide_ports(const struct policy *policy, struct ports_question *question);
struct policy_decision decide_lookup(const struct policy *policy, const char *name);
bool decide_zone(const struct policy *policy, const char *name, uint64_t entered);
