/* What one policy's own rules say. ceiling.c puts these answers together for policy.h. */
#pragma once

#include "policy/internal.h"

struct policy_decision decide_point(const struct policy *policy, const struct policy_target *target,
                                    uint32_t point);

struct portmap decide_ports(const struct policy *policy, struct ports_question *question);
struct policy_decision decide_lookup(const struct policy *policy, const char *name);
bool decide_zone(const struct policy *policy, const char *name, uint64_t entered);

/* For a connection that has shown this name check's form, and leaving the request rules aside. */
struct policy_decision decide_plain(const struct policy *policy, const struct policy_target *target,
                                    uint16_t port, enum wire wire);

/* Whether a rule for the target's name gets past the guard of its address. */
bool decide_reaches(const struct rule *rule, const struct policy_target *target);

/* The decision that one of the policy's rules or grants makes. */
struct policy_decision decide_by(const struct policy *policy, const struct rule *rule);

/* Puts a decision under that of a ceiling, whose first rule has the number `first_rule`. */
void decide_lower(struct policy_decision *decision, struct policy_decision limit,
                  size_t first_rule);
