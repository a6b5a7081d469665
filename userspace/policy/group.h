/*
 * Many rules with one verb and one destination, merged when the policy is sealed, so that a
 * decision need not walk them. The normal form keeps such rules together, and only the first is
 * indexed.
 */
#pragma once

#include "policy/rule.h"

struct rule_group {
    size_t count;
    struct portmap ports; /* what the rules say together */
    struct portmap
        firsts;      /* each span's `rule` is the first to list it, counted from the group's */
    size_t keys;     /* portmap_key_count() of `ports` */
    uint64_t *zones; /* spans_zone() of each rule */
    struct rule_group *private_only; /* the same for those with `private`, or NULL */
};

/* Sets `group` on the first rule of each group. A few short rules are left as they are. */
void groups_build(struct rule *rules, size_t count);
void group_free(struct rule_group *group);

/* How many rules an indexed rule stands for. */
static inline size_t group_size(const struct rule *rule)
{
    return rule->group ? rule->group->count : 1;
}
