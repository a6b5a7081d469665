#include "policy/secret_hosts.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/internal.h"

static void add_once(struct strings *hosts, const char *prefix, const char *name)
{
    AUTO_FREE char *host = xasprintf("%s%s", prefix, name);

    for (size_t i = 0; i < hosts->count; i++)
        if (strcmp(hosts->items[i], host) == 0)
            return;
    strings_add(hosts, host);
}

void policy_list_secret_hosts(const struct policy *policy, struct strings *hosts)
{
    for (size_t i = 0; i < policy->keyed.count; i++) {
        const struct rule *rule = &policy->rules[policy->keyed.rules[i]];

        if (rule->secret && (rule->scope & SCOPE_BELOW))
            add_once(hosts, "*.", rule->name);
        if (rule->secret && (rule->scope & SCOPE_SELF))
            add_once(hosts, "", rule->name);
    }
}
