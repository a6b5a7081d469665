#include "policy/quiet.h"

#include "base/alloc.h"
#include "policy/syntax.h"

int quiet_parse(struct scanner *scanner, struct rule *rule)
{
    struct attached_ports attached;

    if (scanner_at_end(scanner))
        return scanner_fail(scanner, scanner->next,
                            "'quiet' needs a name, like 'quiet telemetry.example.com'");

    const char *at = scanner->next;

    if (syntax_destination(scanner, rule, &attached) < 0)
        return -EINVAL;
    if (rule->kind != RULE_NAME || attached.list || attached.implied || attached.protocol ||
        attached.path)
        return scanner_fail(
            scanner, at,
            "'quiet' takes a name, and no address, port or URL; write it like 'quiet telemetry.example.com'");
    if (!scanner_at_end(scanner))
        return scanner_fail(
            scanner, scanner->next,
            "'quiet' takes one name, with no ports or options; start a new line for another name");

    AUTO_FREE char *name = rule_destination(rule);

    rule->kind = RULE_QUIET;
    rule->text = xasprintf("quiet %s", name);
    return 0;
}

/* Most policies have none, and a large one should not pay for a second index. */
void quiet_seal(struct policy *policy)
{
    size_t first = 0, count = 0;

    /* The normal form keeps them together. */
    for (size_t i = 0; i < policy->rule_count; i++)
        if (policy->rules[i].kind == RULE_QUIET && count++ == 0)
            first = i;
    name_index_build(&policy->quiet, count ? &policy->rules[first] : NULL, count, RULE_QUIET);
}

static void keep_first(const struct rule *rule, void *context)
{
    const struct rule **first = context;

    if (!*first)
        *first = rule;
}

const struct rule *quiet_find(const struct policy *policy, const char *name)
{
    const struct rule *first = NULL;

    name_index_visit(&policy->quiet, NULL, name, keep_first, (void *)&first);
    return first;
}
