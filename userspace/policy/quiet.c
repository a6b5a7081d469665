#include "policy/quiet.h"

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
