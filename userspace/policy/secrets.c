#include "policy/secrets.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/secrets_internal.h"

struct cover_search {
    const struct rule *rule;
    unsigned with, without;
    bool is_found;
};

struct collection {
    const struct policy *policy;
    const char *host;
    struct policy_secret *found;
    size_t count;
};

static const struct name_index *index_of(const struct policy *policy, enum rule_kind kind)
{
    return kind == RULE_SECRET ? &policy->secret_hosts : &policy->signed_hosts;
}

static void offer_for_host(const struct rule *wider, void *context)
{
    struct cover_search *search = context;
    const struct rule *rule = search->rule;

    search->is_found |= string_equal(wider->secret, rule->secret) &&
                        (!rule->header || string_equal(wider->header, rule->header)) &&
                        (wider->flags & (search->with | search->without)) == search->with;
}

static void offer_for_all(const struct rule *wider, void *context)
{
    if (rule_covers_names(wider, ((struct cover_search *)context)->rule))
        offer_for_host(wider, context);
}

bool secrets_cover(const struct policy *policy, const struct rule *rule, unsigned with,
                   unsigned without)
{
    struct cover_search search = {rule, with, without, false};

    name_index_visit_like(index_of(policy, rule->kind), NULL, rule, offer_for_all, &search);
    return search.is_found;
}

bool secrets_fit_ceilings(const struct policy *policy, const struct rule *rule)
{
    for (const struct policy *part = policy->ceiling; part; part = part->ceiling)
        if (!secrets_cover(part, rule, rule->flags & RULE_FLAG_OTHERS, 0))
            return false;
    return true;
}

static bool fits_ceilings_at(const struct policy *policy, const struct rule *rule, const char *host)
{
    for (const struct policy *part = policy->ceiling; part; part = part->ceiling) {
        struct cover_search search = {.rule = rule, .with = rule->flags & RULE_FLAG_OTHERS};

        name_index_visit(index_of(part, rule->kind), NULL, host, offer_for_host, &search);
        if (!search.is_found)
            return false;
    }
    return true;
}

/* Returns false if there is no room for it. */
static bool collect(struct collection *all, const struct rule *rule, const char *header)
{
    struct policy_secret *secret = all->found, *end = all->found + all->count;

    while (secret < end &&
           !(strcmp(secret->name, rule->secret) == 0 && string_equal(secret->header, header)))
        secret++;
    if (secret == all->found + POLICY_MAX_SECRETS)
        return false;
    if (secret == end)
        all->found[all->count++] = (struct policy_secret){
            rule->secret, header, .is_optional = true, .rule = (size_t)(rule - all->policy->rules)};
    secret->is_optional &= (rule->flags & RULE_FLAG_OPTIONAL) != 0;
    secret->admits_others |= (rule->flags & RULE_FLAG_OTHERS) != 0;
    return true;
}

static void collect_permitted(const struct rule *rule, void *context)
{
    struct collection *all = context;

    if (fits_ceilings_at(all->policy, rule, all->host))
        collect(all, rule, rule->header);
}

size_t policy_secrets_for(const struct policy *policy, const char *host,
                          struct policy_secret found[POLICY_MAX_SECRETS])
{
    struct collection all = {policy, host, found, 0};

    if (policy->secret_hosts.count)
        name_index_visit(&policy->secret_hosts, NULL, host, collect_permitted, &all);
    return all.count;
}

static const struct rule *keyed_rule(const struct policy *policy, size_t index)
{
    return &policy->rules[policy->keyed.rules[index]];
}

size_t policy_list_secrets(const struct policy *policy,
                           struct policy_secret found[POLICY_MAX_SECRETS])
{
    struct collection all = {.policy = policy, .found = found};

    for (size_t i = 0; i < policy->keyed.count; i++)
        if (keyed_rule(policy, i)->secret)
            collect(&all, keyed_rule(policy, i), NULL);
    return all.count;
}

const struct rule *secrets_find_excess(const struct policy *policy)
{
    struct policy_secret found[POLICY_MAX_SECRETS];
    struct collection all = {.policy = policy, .found = found};

    for (size_t i = 0; i < policy->keyed.count; i++) {
        const struct rule *rule = keyed_rule(policy, i);

        if (rule->secret && !collect(&all, rule, rule->header))
            return rule;
    }
    return NULL;
}

/* With no name, it checks each `sign`. */
int policy_check_secret_ceiling(const struct policy *policy, const char *name, struct error *error)
{
    for (size_t i = 0; i < policy->keyed.count; i++) {
        const struct rule *rule = keyed_rule(policy, i);

        if (string_equal(rule->secret, name) && !secrets_fit_ceilings(policy, rule))
            return error_set(
                error, -EPERM,
                "'%.400s' (%.200s:%u) is beyond the ceiling; remove it, or have that line added to the ceiling",
                rule->text, policy->sources[rule->source], rule->line);
    }
    return 0;
}

static bool is_named(const struct rule *rule, const struct strings *names)
{
    for (size_t i = 0; rule->secret && i < names->count; i++)
        if (strcmp(rule->secret, names->items[i]) == 0)
            return true;
    return false;
}

struct policy *policy_without_secrets(const struct policy *policy, const struct strings *names)
{
    struct policy *copy = xcalloc(1, sizeof(*copy));

    for (size_t i = 0; i < policy->source_count; i++)
        APPEND(copy->sources, copy->source_count, xstrdup(policy->sources[i]));
    for (size_t i = 0; i < policy->rule_count; i++)
        if (!is_named(&policy->rules[i], names))
            APPEND(copy->rules, copy->rule_count, rule_copy(&policy->rules[i]));
    policy_seal(copy);
    if (policy->ceiling)
        policy_copy_ceiling(copy, policy);
    return copy;
}

static void count_permitted(const struct rule *rule, void *context)
{
    struct collection *all = context;

    all->count += fits_ceilings_at(all->policy, rule, all->host);
}

bool policy_signs(const struct policy *policy, const char *host)
{
    struct collection all = {.policy = policy, .host = host};

    if (policy->signed_hosts.count)
        name_index_visit(&policy->signed_hosts, NULL, host, count_permitted, &all);
    return all.count > 0;
}

int policy_check_signing(const struct policy *policy, bool has_key, struct error *error)
{
    for (size_t i = 0; i < policy->keyed.count && !has_key; i++) {
        const struct rule *rule = keyed_rule(policy, i);

        if (rule->kind == RULE_SIGN)
            return error_set(
                error, -EINVAL,
                "'%.300s' (%.200s:%u) needs a key; start the sandbox with --sign-key FILE and --sign-agent URL",
                rule->text, policy->sources[rule->source], rule->line);
    }
    return policy_check_secret_ceiling(policy, NULL, error);
}
