#include "policy/group.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/spans.h"

/* Up to these, merging would cost more memory than it saves time. */
#define FEW_RULES 8
#define FEW_SPANS 64

/* Adds the rule's ports to a map for portmap_join_firsts(), under this number. */
static void append_firsts(struct portmap *firsts, const struct rule *rule, size_t number)
{
    portmap_append_all(firsts, &rule->ports);
    for (size_t i = firsts->count - rule->ports.count; i < firsts->count; i++)
        firsts->spans[i].rule = (uint32_t)number;
}

/* Merges those of the rules that have all of `flags`. NULL if none has. */
static struct rule_group *merge_rules(const struct rule *rules, size_t count, unsigned flags)
{
    struct rule_group *group = xcalloc(1, sizeof(*group));

    group->count = count;
    for (size_t i = 0; i < count; i++) {
        if ((rules[i].flags & flags) != flags)
            continue;
        spans_append(&rules[i], &group->ports);
        append_firsts(&group->firsts, &rules[i], i);
    }
    portmap_join(&group->ports);
    portmap_join_firsts(&group->firsts);
    group->keys = portmap_key_count(&group->ports);
    if (!group->ports.count)
        free(TAKE_PTR(group));
    return group;
}

static struct rule_group *make_group(const struct rule *rules, size_t count)
{
    struct rule_group *group = merge_rules(rules, count, 0);

    if (!group)
        return NULL;
    group->private_only = merge_rules(rules, count, RULE_FLAG_PRIVATE);
    group->zones = xcalloc(count, sizeof(*group->zones));
    for (size_t i = 0; i < count; i++)
        group->zones[i] = spans_zone(&rules[i]);
    return group;
}

static bool belong_together(const struct rule *a, const struct rule *b)
{
    return !a->request && a->action == b->action && a->until_ns == b->until_ns &&
           rule_same_destination(a, b);
}

void groups_build(struct rule *rules, size_t count)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t spans = rules[end++].ports.count;

        for (; end < count && belong_together(&rules[first], &rules[end]); end++)
            spans += rules[end].ports.count;
        if (end - first > FEW_RULES || spans > FEW_SPANS)
            rules[first].group = make_group(&rules[first], end - first);
    }
}

void group_free(struct rule_group *group)
{
    while (group) {
        portmap_clear(&group->ports);
        portmap_clear(&group->firsts);
        free(group->zones);
        free(TAKE(group, group->private_only));
    }
}
