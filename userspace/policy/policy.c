#include <string.h>

#include "base/alloc.h"
#include "policy/inbound.h"
#include "policy/options.h"
#include "policy/quiet.h"

/* Grants come last. */
static int compare_meanings(const struct rule *a, const struct rule *b)
{
    if (a->until_ns != b->until_ns)
        return a->until_ns < b->until_ns ? -1 : 1;
    return strcmp(a->text, b->text);
}

/* Of equal rules, the first one read sorts first and gives its origin. */
static int compare_rules(const void *left, const void *right)
{
    const struct rule *a = left, *b = right;
    const int order = compare_meanings(a, b);

    return order ? order : rule_compare_origins(a, b);
}

static bool is_normal(const struct policy *policy)
{
    for (size_t i = 1; i < policy->rule_count; i++)
        if (compare_meanings(&policy->rules[i - 1], &policy->rules[i]) >= 0)
            return false;
    return true;
}

static void normalize(struct policy *policy)
{
    size_t kept = 1;

    if (is_normal(policy))
        return;
    qsort(policy->rules, policy->rule_count, sizeof(*policy->rules), compare_rules);
    for (size_t i = 1; i < policy->rule_count; i++) {
        if (compare_meanings(&policy->rules[kept - 1], &policy->rules[i]) == 0)
            rule_clear(&policy->rules[i]);
        else
            policy->rules[kept++] = policy->rules[i];
    }
    policy->rule_count = kept;
}

/* Passes the normal form to `put`, in pieces. */
static void write_form(const struct policy *policy, void (*put)(const char *text, void *context),
                       void *context)
{
    for (const struct policy *part = policy; part; part = part->ceiling) {
        if (part != policy)
            put("# Under this ceiling:\n", context);
        for (size_t i = 0; i < part->rule_count && !part->rules[i].until_ns; i++) {
            if (part != policy)
                put("#   ", context);
            put(part->rules[i].text, context);
            put("\n", context);
        }
    }
}

static void put_in_hash(const char *text, void *hash)
{
    SHA256Update(hash, (const uint8_t *)text, strlen(text));
}

static void compute_digest(struct policy *policy)
{
    SHA2_CTX hash;

    SHA256Init(&hash);
    write_form(policy, put_in_hash, &hash);
    SHA256End(&hash, stpcpy(policy->digest, "sha256:"));
}

void policy_seal(struct policy *policy)
{
    normalize(policy);
    policy->has_zones = policy->ceiling && policy->ceiling->has_zones;
    name_index_build(&policy->names, policy->rules, policy->rule_count, RULE_NAME);
    for (uint32_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];

        policy->has_zones = policy->has_zones || rule->zone;
        if (rule->kind == RULE_PREFIX)
            prefix_set_add(&policy->prefixes, &rule->prefix, i);
        else if (rule->kind == RULE_INBOUND)
            APPEND(policy->inbound.rules, policy->inbound.count, i);
        else if (rule->kind < RULE_CLASS_COUNT)
            APPEND(policy->classes[rule->kind].rules, policy->classes[rule->kind].count, i);
    }
    prefix_set_seal(&policy->prefixes);
    inbound_seal(policy);
    quiet_seal(policy);
    compute_digest(policy);
}

static void free_texts(char **texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(texts[i]);
    free(texts);
}

static void free_one(struct policy *policy)
{
    prefix_set_clear(&policy->peers);
    name_index_clear(&policy->names);
    name_index_clear(&policy->quiet);
    prefix_set_clear(&policy->prefixes);
    free(policy->inbound.rules);
    for (size_t i = 0; i < RULE_CLASS_COUNT; i++)
        free(policy->classes[i].rules);
    for (size_t i = 0; i < policy->rule_count; i++)
        rule_clear(&policy->rules[i]);
    free(policy->rules);
    free_texts(policy->sources, policy->source_count);
    free(policy);
}

void policy_free(struct policy *policy)
{
    while (policy)
        free_one(TAKE(policy, policy->ceiling));
}

size_t policy_rule_count(const struct policy *policy)
{
    return policy->rule_count;
}

bool policy_has_ceiling(const struct policy *policy)
{
    return policy->ceiling;
}

static void put_in_stream(const char *text, void *stream)
{
    fputs(text, stream);
}

char *policy_normal_form(const struct policy *policy)
{
    struct text_stream stream;

    write_form(policy, put_in_stream, text_stream_open(&stream));
    return text_stream_close(&stream);
}

static void put_missing(FILE *out, const char *sign, const struct policy *policy,
                        const struct policy *other)
{
    for (size_t i = 0, o = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];
        int order = 1;

        while (o < other->rule_count && (order = compare_meanings(&other->rules[o], rule)) < 0)
            o++;
        if (order == 0)
            continue;
        fputs(sign, out);
        fputs(rule->text, out);
        fputc('\n', out);
    }
}

char *policy_difference(const struct policy *from, const struct policy *to)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    put_missing(out, "- ", from, to);
    put_missing(out, "+ ", to, from);
    return text_stream_close(&stream);
}

const char *policy_digest(const struct policy *policy)
{
    return policy->digest;
}

/* The policy or ceiling that has the rule. `rule` becomes its number there. */
static const struct policy *owner_of(const struct policy *policy, size_t *rule)
{
    for (; *rule >= policy->rule_count; policy = policy->ceiling)
        *rule -= policy->rule_count;
    return policy;
}

char *policy_rule_text(const struct policy *policy, size_t rule)
{
    policy = owner_of(policy, &rule);
    return xstrdup(policy->rules[rule].text);
}

size_t policy_total_rules(const struct policy *policy)
{
    size_t count = 0;

    for (; policy; policy = policy->ceiling)
        count += policy->rule_count;
    return count;
}

struct cap policy_rule_cap(const struct policy *policy, size_t rule)
{
    policy = owner_of(policy, &rule);
    return options_cap(&policy->rules[rule]);
}

char *policy_rule_origin(const struct policy *policy, size_t rule)
{
    policy = owner_of(policy, &rule);
    return xasprintf("%s:%u", policy->sources[policy->rules[rule].source],
                     policy->rules[rule].line);
}
