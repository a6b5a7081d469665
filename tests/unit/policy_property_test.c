/* Seeded properties of random policies. A failure prints the seed and the policy. */
#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/grant.h"
#include "policy/guard.h"
#include "policy/internal.h"
#include "policy_text.h"
#include "random_policy.h"

#define POLICIES 400
#define MOST_RULES 24
#define QUESTIONS 150

struct question {
    struct destination to;
    bool is_host;
    char name[NAME_SIZE];
};

typedef bool property(const struct policy *policy, struct random *random);

static void for_all_policies(property *holds, enum random_kinds kinds)
{
    for (unsigned seed = 1; seed <= POLICIES; seed++) {
        struct random random = {seed};
        AUTO_FREE char *text = random_policy_text(&random, MOST_RULES, kinds);
        CLEANUP(policy_freep) struct policy *policy = policy_from_text(text);

        if (!policy || !holds(policy, &random))
            fail_msg("seed %u:\n%s", seed, text);
    }
}

static struct question random_question(struct random *random)
{
    struct question question = {.to = random_destination(random)};

    question.is_host = random_below(random, 4) == 0;
    random_name(random, question.name);
    return question;
}

static enum action action_of(struct policy_decision decision)
{
    if (decision.allowed)
        return ACTION_ALLOW;
    return decision.reason == REASON_DENY_RULE ? ACTION_DENY : ACTION_NONE;
}

static bool normal_form_loads_back(const struct policy *policy, struct random *random)
{
    AUTO_FREE char *form = policy_normal_form(policy);
    CLEANUP(policy_freep) struct policy *again = policy_from_text(form);

    (void)random;
    if (!again || strcmp(policy_digest(policy), policy_digest(again)) != 0)
        return false;
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *a = &policy->rules[i], *b = &again->rules[i];

        if (!portmap_covers(&a->ports, &b->ports) || !portmap_covers(&b->ports, &a->ports) ||
            a->action != b->action || a->flags != b->flags || a->upload != b->upload ||
            strcmp(a->zone ? a->zone : "", b->zone ? b->zone : "") != 0)
            return false;
    }
    return true;
}

static bool packing_round_trips(const struct policy *policy, struct random *random)
{
    AUTO_FREE char *packed = policy_pack(policy);
    CLEANUP(policy_freep) struct policy *again = NULL;
    struct error error;

    /* A stored policy may end in grants, which are left to the state file. */
    AUTO_FREE char *stored = xasprintf("%sgrant 5 a.test tcp 443\n", packed);

    if (policy_unpack(stored, &again, &error) < 0 ||
        policy_rule_count(again) != policy_rule_count(policy))
        return false;

    AUTO_FREE char *repacked = policy_pack(again);
    CLEANUP(policy_freep) struct policy *cut = NULL;

    if (strcmp(packed, repacked) != 0)
        return false;
    packed[random_below(random, strlen(packed) - 1)] = '\0';
    return policy_unpack(packed, &cut, &error) < 0;
}

static bool shares_bits(const struct address *a, const struct address *b, unsigned bits)
{
    for (unsigned i = 0; i < bits; i++)
        if ((a->bytes[i / 8] ^ b->bytes[i / 8]) & (0x80 >> (i % 8)))
            return false;
    return true;
}

static const struct policy_prefix *longest_match(const struct policy_table *table,
                                                 const struct address *address)
{
    const struct policy_prefix *best = NULL;

    for (size_t i = 0; i < table->prefix_count; i++) {
        const struct policy_prefix *entry = &table->prefixes[i];

        if ((!best || entry->bits > best->bits) &&
            shares_bits(&entry->address, address, entry->bits))
            best = entry;
    }
    return best;
}

static bool table_agrees(const struct policy *policy, struct random *random)
{
    CLEANUP(policy_table_clear) struct policy_table table = {0};

    if (policy_compile(policy, &table, &(struct error){0}) < 0)
        abort();
    for (unsigned i = 0; i < QUESTIONS; i++) {
        const struct question q = random_question(random);
        const struct policy_target target = {NULL, &q.to.address, q.is_host, false};
        const struct policy_prefix *entry = longest_match(&table, &q.to.address);

        if (!entry || entry->address_class != policy_guard(&q.to.address, false))
            return false;

        const struct portmap *ports = &table.portmaps[q.is_host ? entry->host_ports : entry->ports];

        if (portmap_action(ports, PORT_POINT(q.to.protocol, q.to.port)) !=
            action_of(policy_decide(policy, &target, q.to.protocol, q.to.port)))
            return false;
    }
    return true;
}

/* Through the packed form, since that is how a ceiling reaches the daemon. */
static struct policy *under_ceiling(const struct policy *policy, const struct policy *ceiling)
{
    AUTO_FREE char *text = policy_normal_form(policy);
    AUTO_FREE char *limit = policy_normal_form(ceiling);
    CLEANUP(policy_freep) struct policy *joined = policy_from_text_under(text, limit);
    AUTO_FREE char *packed = policy_pack(joined);
    struct policy *unpacked = NULL;

    assert_int_equal(policy_unpack(packed, &unpacked, &(struct error){0}), 0);
    return unpacked;
}

static bool ceiling_narrows(const struct policy *policy, struct random *random)
{
    AUTO_FREE char *text = random_policy_text(random, 12, RANDOM_PLAIN);
    CLEANUP(policy_freep) struct policy *ceiling = policy_from_text(text);
    CLEANUP(policy_freep) struct policy *both = under_ceiling(policy, ceiling);

    for (unsigned i = 0; i < QUESTIONS; i++) {
        const struct question q = random_question(random);
        const struct policy_target target = {i % 2 ? q.name : NULL, &q.to.address, q.is_host,
                                             false};
        CLEANUP(portmap_clear) struct portmap ports = policy_ports(both, &target);
        const bool allowed = policy_decide(both, &target, q.to.protocol, q.to.port).allowed;
        const bool by_each = policy_decide(policy, &target, q.to.protocol, q.to.port).allowed &&
                             policy_decide(ceiling, &target, q.to.protocol, q.to.port).allowed;

        /* Two name checks can exclude each other. */
        if ((target.name ? allowed && !by_each : allowed != by_each) ||
            allowed !=
                (portmap_action(&ports, PORT_POINT(q.to.protocol, q.to.port)) == ACTION_ALLOW))
            return false;
    }
    return table_agrees(both, random);
}

static bool is_canonical(const struct portmap *map)
{
    for (size_t i = 1; i < map->count; i++) {
        const struct port_span *before = &map->spans[i - 1], *span = &map->spans[i];

        const bool is_alike =
            span->action == before->action &&
            memcmp(&span->conditions, &before->conditions, sizeof(span->conditions)) == 0;

        if (span->first <= before->last + is_alike)
            return false;
    }
    return true;
}

static bool ports_agree(const struct policy *policy, struct random *random)
{
    for (unsigned i = 0; i < QUESTIONS; i++) {
        const struct question q = random_question(random);
        const struct policy_target target = {q.name, i % 4 ? &q.to.address : NULL, q.is_host,
                                             false};
        CLEANUP(portmap_clear) struct portmap ports = policy_ports(policy, &target);

        if (!is_canonical(&ports) ||
            portmap_action(&ports, PORT_POINT(q.to.protocol, q.to.port)) !=
                action_of(policy_decide(policy, &target, q.to.protocol, q.to.port)))
            return false;
        if (!target.address && portmap_allows_any(&ports) &&
            !policy_decide_lookup(policy, q.name).allowed)
            return false;
    }
    return true;
}

/* With slashes for dots, a name pattern is a path pattern. */
static char *as_path(const char *name)
{
    char *path = xstrdup(name);

    for (char *dot = path; (dot = strchr(dot, '.'));)
        *dot = '/';
    return path;
}

static bool naive_name_matches(const struct rule *rule, const char *name)
{
    AUTO_FREE char *pattern = as_path(rule->name);
    AUTO_FREE char *path = as_path(name);

    if (!*pattern || ((rule->scope & SCOPE_SELF) && fnmatch(pattern, path, FNM_PATHNAME) == 0))
        return true;
    for (const char *slash = path; (slash = strchr(slash, '/'));)
        if (fnmatch(pattern, ++slash, FNM_PATHNAME) == 0 && (rule->scope & SCOPE_BELOW))
            return true;
    return false;
}

static bool naive_applies(const struct rule *rule, const struct question *q)
{
    const struct guarding guarding =
        guard_find(&(struct prefix){q->to.address, ADDRESS_BITS}, q->is_host);
    const bool denies = rule->action == ACTION_DENY;

    switch (rule->kind) {
    case RULE_HOST:
        return q->is_host && (denies || guarding.address_class != ADDRESS_METADATA);
    case RULE_INTERNET:
        return guarding.address_class == ADDRESS_PUBLIC;
    case RULE_PRIVATE:
        return guarding.address_class == ADDRESS_PRIVATE;
    case RULE_PREFIX:
        if (denies && address_is_v4(&rule->prefix.address) &&
            memcmp(q->to.address.bytes, (uint8_t[12]){0x00, 0x64, 0xff, 0x9b}, 12) == 0) {
            const struct address behind = address_from_v4(q->to.address.words[3]);

            return shares_bits(&rule->prefix.address, &behind, rule->prefix.bits);
        }
        return address_is_v4(&rule->prefix.address) == address_is_v4(&q->to.address) &&
               shares_bits(&rule->prefix.address, &q->to.address, rule->prefix.bits) &&
               (denies || rule->prefix.bits >= guarding.opening_bits);
    case RULE_INBOUND:
    case RULE_QUIET:
    case RULE_INSPECT:
    case RULE_SECRET:
    case RULE_SIGN:
    case RULE_REQUEST:
        return false;
    case RULE_NAME:
        return *q->name && naive_name_matches(rule, q->name) &&
               (denies || guarding.address_class == ADDRESS_PUBLIC ||
                (guarding.address_class == ADDRESS_PRIVATE && (rule->flags & RULE_FLAG_PRIVATE)));
    }
    return false;
}

static enum action naive_decide(const struct policy *policy, const struct question *q)
{
    const uint32_t point = PORT_POINT(q->to.protocol, q->to.port);
    enum action action = ACTION_NONE;

    for (const struct rule *rule = policy->rules; rule && rule < policy->rules + policy->rule_count;
         rule++)
        for (size_t i = 0; i < rule->ports.count && action != ACTION_DENY; i++)
            if (rule->ports.spans[i].first <= point && point <= rule->ports.spans[i].last &&
                naive_applies(rule, q))
                action = rule->action;
    return action;
}

static bool reference_agrees(const struct policy *policy, struct random *random)
{
    for (unsigned i = 0; i < QUESTIONS; i++) {
        const struct question q = random_question(random);
        const struct policy_target target = {q.name, &q.to.address, q.is_host, false};
        const struct policy_decision decision =
            policy_decide(policy, &target, q.to.protocol, q.to.port);

        if (action_of(decision) != naive_decide(policy, &q) ||
            (decision.rule != POLICY_NO_RULE && !naive_applies(&policy->rules[decision.rule], &q)))
            return false;
    }
    return true;
}

/* Grants each allow rule of `rules`. */
static struct policy *with_grants(const struct policy *base, const struct policy *rules)
{
    struct policy_grant grants[MOST_RULES] = {0};
    struct policy *granted = NULL;
    size_t count = 0;

    for (size_t i = 0;
         i < rules->rule_count && strncmp(rules->rules[i].text, "allow ", strlen("allow ")) == 0;
         i++)
        grants[count++] =
            (struct policy_grant){rules->rules[i].text + strlen("allow "), FOREVER - i % 2};
    assert_int_equal(policy_with_grants(base, grants, count, &granted, &(struct error){0}), 0);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *text =
            policy_rule_text(granted, policy_find_rule(granted, rules->rules[i].text));

        assert_string_equal(text, rules->rules[i].text);
    }
    return granted;
}

static enum action naive_decide_granted(const struct policy *granted, const struct policy *ceiling,
                                        const struct question *q)
{
    const enum action own = naive_decide(granted, q);
    const enum action limit = ceiling ? naive_decide(ceiling, q) : ACTION_ALLOW;

    if (own == ACTION_DENY || limit == ACTION_DENY)
        return ACTION_DENY;
    if (limit == ACTION_NONE)
        return ACTION_NONE;
    return own == ACTION_NONE && granted->grants ? naive_decide(granted->grants, q) : own;
}

static bool overlay_agrees(const struct policy *policy, struct random *random)
{
    AUTO_FREE char *grant_text = random_policy_text(random, 5, RANDOM_PLAIN);
    AUTO_FREE char *ceiling_text = random_policy_text(random, MOST_RULES, RANDOM_PLAIN);
    AUTO_FREE char *text = policy_normal_form(policy);
    CLEANUP(policy_freep) struct policy *rules = policy_from_text(grant_text);
    CLEANUP(policy_freep) struct policy *limited = policy_from_text_under(text, ceiling_text);
    CLEANUP(policy_freep) struct policy *base = policy_from_text(text);
    CLEANUP(policy_table_clear) struct policy_table below = {0};
    CLEANUP(policy_table_clear) struct policy_table overlay = {0};

    if (random_below(random, 3) == 0) {
        policy_copy_ceiling(base, limited);
        assert_string_equal(policy_digest(base), policy_digest(limited));
    }

    CLEANUP(policy_freep) struct policy *granted = with_grants(base, rules);

    assert_int_equal(policy_compile(base, &below, &(struct error){0}), 0);
    assert_int_equal(policy_compile_grants(granted, &overlay, &(struct error){0}), 0);
    for (unsigned i = 0; i < QUESTIONS; i++) {
        struct question q = random_question(random);
        const struct policy_table *table =
            longest_match(&overlay, &q.to.address) ? &overlay : &below;
        const struct policy_prefix *entry = longest_match(table, &q.to.address);
        const struct portmap *ports =
            &table->portmaps[q.is_host ? entry->host_ports : entry->ports];
        const struct policy_target target = {q.name, &q.to.address, q.is_host, false};

        if (policy_decide(granted, &target, q.to.protocol, q.to.port).allowed &&
            naive_decide_granted(granted, base->ceiling, &q) != ACTION_ALLOW)
            return false;
        *q.name = '\0';
        if (entry->address_class != policy_guard(&q.to.address, false) ||
            portmap_action(ports, PORT_POINT(q.to.protocol, q.to.port)) !=
                naive_decide_granted(granted, base->ceiling, &q))
            return false;
    }
    return overlay.inbound_count == 0;
}

static void check_property(void **state)
{
    for_all_policies(*state, RANDOM_PLAIN);
}

/* Enough rules for each of a few destinations that they are merged into groups. */
static char *crowded_policy_text(struct random *random)
{
    static const char *const destinations[] = {"*.test",     ".a.test",  "a*.test",
                                               "10.0.0.0/8", "10.1.2.3", "203.0.113.0/24",
                                               "@internet",  "@host"};
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (unsigned groups = 0; groups < 6; groups++) {
        const char *destination = RANDOM_PICK(random, destinations);
        const bool allows = random_below(random, 3) > 0;

        for (unsigned i = 0; i < 12; i++) {
            const bool private =
                allows && strstr(destination, "test") && random_below(random, 3) == 0;

            fprintf(out, "%s %s tcp %u,%u%s\n", allows ? "allow" : "deny", destination,
                    random_port(random), 2000 + random_below(random, 12),
                    private ? " private" : "");
        }
    }
    return text_stream_close(&stream);
}

static void merged_rules_decide_alike(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= POLICIES / 4; seed++) {
        struct random random = {seed};
        AUTO_FREE char *text = crowded_policy_text(&random);
        CLEANUP(policy_freep) struct policy *policy = policy_from_text(text);

        if (!reference_agrees(policy, &random) || !ports_agree(policy, &random) ||
            !ceiling_narrows(policy, &random) || !overlay_agrees(policy, &random))
            fail_msg("seed %u:\n%s", seed, text);
    }
}

static bool capped_rules_are_found(const struct policy *policy, struct random *random)
{
    AUTO_FREE char *text = random_policy_text(random, MOST_RULES, RANDOM_CONTROLS);
    CLEANUP(policy_freep) struct policy *other = policy_from_text(text);
    CLEANUP(policy_freep) struct policy *base = under_ceiling(policy, other);
    CLEANUP(policy_freep) struct policy *granted = with_grants(base, other);
    size_t next = POLICY_NO_RULE;

    for (size_t rule = policy_total_rules(granted); rule-- > 0;) {
        if (policy_rule_cap(granted, rule).meter)
            next = rule;
        if (policy_next_capped_rule(granted, rule) != next)
            return false;
    }
    return true;
}

static void controls_round_trip(void **state)
{
    (void)state;
    for_all_policies(normal_form_loads_back, RANDOM_CONTROLS);
    for_all_policies(packing_round_trips, RANDOM_CONTROLS);
    for_all_policies(capped_rules_are_found, RANDOM_CONTROLS);
}

#define PROPERTY(name)                                                                             \
    {                                                                                              \
#name, check_property, NULL, NULL, name                                                    \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROPERTY(normal_form_loads_back),
        PROPERTY(packing_round_trips),
        PROPERTY(table_agrees),
        PROPERTY(ports_agree),
        PROPERTY(reference_agrees),
        PROPERTY(ceiling_narrows),
        PROPERTY(overlay_agrees),
        cmocka_unit_test(merged_rules_decide_alike),
        cmocka_unit_test(controls_round_trip),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
