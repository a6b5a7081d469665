#include "policy/inbound.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/syntax.h"

static int parse_peer(struct scanner *scanner, struct rule *rule)
{
    struct word word;

    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;

    const size_t length = strlen(word.text);
    if (length > 1 && word.text[length - 1] == ',')
        word.text[length - 1] = '\0';
    if (!syntax_is_numeric(word.text))
        return scanner_fail(
            scanner, word.at,
            "'inbound from' takes addresses and prefixes, like 'inbound from 10.0.0.0/8 192.0.2.7'");
    if (syntax_prefix(scanner, word.at, word.text, rule) < 0)
        return -EINVAL;
    rule->action = ACTION_ALLOW;
    rule->text = xasprintf("inbound from %s", prefix_format(&rule->prefix).text);
    return 0;
}

int inbound_parse(struct scanner *scanner, const struct rule *origin, struct policy *policy)
{
    struct word word;

    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;

    const bool none = strcmp(word.text, "none") == 0;
    if (!none && (strcmp(word.text, "from") != 0 || scanner_at_end(scanner)))
        return scanner_fail(scanner, word.at,
                            "write 'inbound none', or peers like 'inbound from 10.0.0.0/8'");
    do {
        struct rule rule = *origin;

        if (policy->rule_count == POLICY_MAX_RULES)
            return scanner_fail(scanner, scanner->next, "the policy has too many rules");
        if (none ? scanner_expect_end(scanner) < 0 : parse_peer(scanner, &rule) < 0)
            return -EINVAL;
        if (none) {
            rule.action = ACTION_DENY;
            rule.text = xstrdup("inbound none");
        }
        rule.kind = RULE_INBOUND;
        APPEND(policy->rules, policy->rule_count, rule);
    } while (!scanner_at_end(scanner));
    return 0;
}

/* In the normal form, "inbound none" sorts after every "inbound from". */
bool inbound_is_closed(const struct policy *policy)
{
    const struct rule_list *list = &policy->inbound;

    return list->count > 0 && policy->rules[list->rules[list->count - 1]].action == ACTION_DENY;
}

void inbound_seal(struct policy *policy)
{
    for (size_t i = 0; i < policy->inbound.count && !inbound_is_closed(policy); i++)
        prefix_set_add(&policy->peers, &policy->rules[policy->inbound.rules[i]].prefix, 0);
    prefix_set_seal(&policy->peers);
}

/* By this policy's own statements and those of its ceilings. NULL admits all. */
static bool all_admit(const struct policy *policy, const struct prefix *prefix)
{
    for (; policy; policy = policy->ceiling)
        if (policy->inbound.count > 0 && !prefix_set_find(&policy->peers, prefix))
            return false;
    return true;
}

/* The number of the first `inbound none` in the policy or its ceilings, or POLICY_NO_RULE. */
static size_t closing_rule(const struct policy *policy)
{
    for (size_t first = 0; policy;
         first += policy->rule_count + (policy->grants ? policy->grants->rule_count : 0),
                policy = policy->ceiling)
        if (inbound_is_closed(policy))
            return first + policy->inbound.rules[policy->inbound.count - 1];
    return POLICY_NO_RULE;
}

struct policy_inbound_veto policy_inbound_veto(const struct policy *policy,
                                               const struct address *peer)
{
    return (struct policy_inbound_veto){
        .rule = closing_rule(policy),
        .beyond_ceiling = !all_admit(policy->ceiling, &(struct prefix){*peer, ADDRESS_BITS}),
    };
}

static void add_peers(const struct policy *policy, const struct prefix *prefix,
                      struct policy_table *table)
{
    const bool admits = all_admit(policy, prefix);

    APPEND(table->inbound, table->inbound_count,
           (struct policy_inbound){prefix->address, prefix->bits, admits,
                                   admits && policy->inbound.count > 0});
}

size_t inbound_entry_count(const struct policy *policy)
{
    size_t count = 2;

    for (; policy; policy = policy->ceiling)
        count += policy->peers.count;
    return count;
}

void inbound_compile(const struct policy *policy, struct policy_table *table)
{
    table->admits_host = closing_rule(policy) == POLICY_NO_RULE;

    /* 0.0.0.0/0 keeps a rule for ::/0 away from IPv4. */
    add_peers(policy, &(struct prefix){0}, table);
    add_peers(policy, &(struct prefix){address_from_v4(0), ADDRESS_V4_OFFSET_BITS}, table);
    for (const struct policy *part = policy; part; part = part->ceiling)
        for (size_t i = 0; i < part->peers.count; i++)
            add_peers(policy, &part->peers.nodes[i].prefix, table);
}
