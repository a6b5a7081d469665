#include "policy/suffix.h"

#include <libpsl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

static bool is_public_suffix(const char *name, int type)
{
    return psl_is_public_suffix2(psl_builtin(), name, type | PSL_TYPE_NO_STAR_RULE);
}

/* Whether strangers can have names below `name`. */
static bool is_shared_domain(const char *name)
{
    /* The list has these only further down, or not at all. */
    static const char *const clouds[] = {"amazonaws.com", "windows.net", "core.windows.net",
                                         "storage.googleapis.com"};
    AUTO_FREE char *child = xasprintf("x.%s", name);

    for (size_t i = 0; i < ARRAY_SIZE(clouds); i++)
        if (strcmp(name, clouds[i]) == 0)
            return true;
    return is_public_suffix(name, PSL_TYPE_ANY) || is_public_suffix(child, PSL_TYPE_ANY);
}

static const char *last_wildcard(const char *name)
{
    const char *wildcard = NULL;

    for (const char *c = name; (c = strpbrk(c, "*?")); c++)
        wildcard = c;
    return wildcard;
}

bool suffix_reaches_strangers(const struct rule *rule)
{
    const char *wildcard = last_wildcard(rule->name);

    if (!wildcard)
        return (rule->scope & SCOPE_BELOW) && is_shared_domain(rule->name);

    const char *dot = strchr(wildcard, '.');

    return !dot || is_public_suffix(dot + 1, PSL_TYPE_ICANN) ||
           (*wildcard == '*' && wildcard + 1 == dot && is_shared_domain(dot + 1));
}

bool suffix_may_reach_strangers(const struct rule *rule)
{
    const char *wildcard = last_wildcard(rule->name);

    return !*rule->name || suffix_reaches_strangers(rule) ||
           (wildcard && is_shared_domain(strchr(wildcard, '.') + 1));
}
