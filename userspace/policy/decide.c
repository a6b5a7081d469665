/* Every decision, and the kernel's tables, come from visit_rules(). */
#include "policy/decide.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "policy/guard.h"
#include "policy/options.h"
#include "policy/quiet.h"

struct question {
    const struct policy *policy;
    const char *name;            /* or NULL */
    const struct prefix *prefix; /* NULL for some public address */
    bool is_host;
    struct guarding guarding;

    rule_visitor *visit;
    void *context;
};

static struct question ask(const struct policy *policy, const char *name,
                           const struct prefix *prefix, bool is_host)
{
    struct question question = {.policy = policy, .name = name, .prefix = prefix};

    if (prefix) {
        question.is_host = is_host;
        question.guarding = guard_find(prefix, is_host);
    }
    return question;
}

/* `storage` holds the address for as long as the question is in use. */
static struct question ask_about(const struct policy *policy, const struct policy_target *target,
                                 struct prefix *storage)
{
    if (!target->address)
        return ask(policy, target->name, NULL, false);
    *storage = (struct prefix){*target->address, ADDRESS_BITS};
    return ask(policy, target->name, storage, target->is_host);
}

/* Whether a rule that matches the destination gets past its guard. A denial always does. */
static bool passes_guard(const struct rule *rule, struct guarding guarding)
{
    if (rule->action == ACTION_DENY || guarding.guard == GUARD_NONE)
        return true;
    if (rule->kind == RULE_PREFIX)
        return rule->prefix.bits >= guarding.opening_bits;
    if (guarding.guard == GUARD_METADATA)
        return false;
    return rule->kind != RULE_NAME || (rule->flags & RULE_FLAG_PRIVATE);
}

static void offer(const struct rule *rule, void *context)
{
    const struct question *question = context;

    if (passes_guard(rule, question->guarding))
        question->visit(rule, question->context);
}

static void offer_class(struct question *question, enum rule_kind kind)
{
    for (const struct policy *part = question->policy; part; part = part->grants)
        for (size_t i = 0; i < part->classes[kind].count; i++)
            offer(&part->rules[part->classes[kind].rules[i]], question);
}

static void offer_names(struct question *question)
{
    const char *suffix = question->name;

    for (enum name_scope scope = SCOPE_SELF;; scope = SCOPE_BELOW) {
        for (const struct policy *part = question->policy; part; part = part->grants)
            name_index_visit_suffix(&part->names, suffix, scope, offer, question);
        if (!*suffix)
            return;
        suffix = strchrnul(suffix, '.');
        suffix += *suffix == '.';
    }
}

/* Visits every rule that has a say, the most specific first. */
static void visit_rules(struct question question, rule_visitor *visit, void *context)
{
    const struct policy *policy = question.policy;

    question.visit = visit;
    question.context = context;
    if (question.name)
        offer_names(&question);
    for (const struct policy *part = policy; part && question.prefix; part = part->grants)
        for (const struct prefix_node *node = prefix_set_find(&part->prefixes, question.prefix);
             node; node = node->parent)
            offer(&part->rules[node->value], &question);
    if (question.is_host)
        offer_class(&question, RULE_HOST);
    if (question.guarding.guard == GUARD_PRIVATE)
        offer_class(&question, RULE_PRIVATE);
    if (question.guarding.guard == GUARD_NONE)
        offer_class(&question, RULE_INTERNET);
}

static struct policy_decision decided_by(const struct policy *policy, const struct rule *rule)
{
    static const enum reason reasons[] = {
        [ACTION_ALLOW] = REASON_OK, [ACTION_DENY] = REASON_DENY_RULE, [ACTION_ASK] = REASON_ASK};

    const size_t number = rule->until_ns
                              ? policy->rule_count + (size_t)(rule - policy->grants->rules)
                              : (size_t)(rule - policy->rules);

    return (struct policy_decision){rule->action == ACTION_ALLOW, reasons[rule->action], number,
                                    false};
}

static struct policy_decision undecided(enum guard guard)
{
    static const enum reason reasons[] = {
        [GUARD_NONE] = REASON_NO_RULE,
        [GUARD_PRIVATE] = REASON_PRIVATE,
        [GUARD_METADATA] = REASON_METADATA,
    };

    return (struct policy_decision){false, reasons[guard], POLICY_NO_RULE, false};
}

enum rank {
    RANK_FALLBACK,
    RANK_ALLOW,
    RANK_ASK,
    RANK_GRANT,
    RANK_DENY
};

static enum rank rank(const struct rule *rule)
{
    if (rule->action == ACTION_ALLOW)
        return rule->until_ns ? RANK_GRANT : RANK_ALLOW;
    if (rule->action == ACTION_ASK)
        return rule_is_fallback(rule) ? RANK_FALLBACK : RANK_ASK;
    return RANK_DENY;
}

struct contest {
    uint32_t point;
    const struct rule *winner;
};

static void compete(const struct rule *rule, void *context)
{
    struct contest *contest = context;

    if (portmap_action(&rule->ports, contest->point) == ACTION_NONE)
        return;
    if (!contest->winner || rank(rule) > rank(contest->winner))
        contest->winner = rule;
}

struct policy_decision decide_point(const struct policy *policy, const struct policy_target *target,
                                    uint32_t point)
{
    struct prefix prefix;
    const struct question question = ask_about(policy, target, &prefix);
    struct contest contest = {.point = point};

    visit_rules(question, compete, &contest);
    if (contest.winner && rule_is_fallback(contest.winner) &&
        policy_quiet_rule(policy, target->name) != POLICY_NO_RULE)
        contest.winner = NULL;
    return contest.winner ? decided_by(policy, contest.winner) : undecided(question.guarding.guard);
}

struct tally {
    struct portmap ruled, granted;
};

static void add_spans(const struct rule *rule, void *context)
{
    struct tally *tally = context;

    if (rank(rule) != RANK_FALLBACK)
        options_append_spans(rule, rank(rule) == RANK_GRANT ? &tally->granted : &tally->ruled);
}

struct portmap decide_ports(const struct policy *policy, const char *name,
                            const struct prefix *prefix, bool is_host)
{
    struct tally tally = {0};

    visit_rules(ask(policy, name, prefix, is_host), add_spans, &tally);
    portmap_join(&tally.ruled);
    portmap_close_asked(&tally.ruled);
    if (tally.granted.count) {
        portmap_append_all(&tally.ruled, &tally.granted);
        portmap_join(&tally.ruled);
    }
    portmap_drop_closed(&tally.ruled);
    portmap_clear(&tally.granted);
    return tally.ruled;
}

struct lookup {
    const struct rule **rules; /* for the name, and for @internet */
    size_t count;
};

static void collect(const struct rule *rule, void *context)
{
    struct lookup *lookup = context;

    /* A grant ends on time for lookups too, though it may not have been removed yet. */
    if (!rule->until_ns || clock_ns(CLOCK_BOOTTIME) < rule->until_ns)
        APPEND(lookup->rules, lookup->count, rule);
}

/* The first denial that takes a port from `allow`. */
static const struct rule *first_denial(const struct lookup *lookup, const struct rule *allow)
{
    for (size_t i = 0; i < lookup->count; i++)
        if (lookup->rules[i]->action == ACTION_DENY &&
            portmap_overlaps(&lookup->rules[i]->ports, &allow->ports))
            return lookup->rules[i];
    return NULL;
}

/* Whether `other` takes its ports from `rule`, as far as a lookup can tell. */
static bool overrides(const struct rule *other, const struct rule *rule)
{
    if (rank(other) <= rank(rule) || other->action == ACTION_ALLOW)
        return false;
    if (other->action == ACTION_ASK)
        return true;
    if (rule->kind == RULE_INTERNET)
        return other->kind == RULE_INTERNET;
    return other->kind == RULE_NAME || !(rule->flags & RULE_FLAG_PRIVATE);
}

/* Beside `allow @internet` the lookup is all that an `ask` rule can hold back. */
static bool keeps_a_port(const struct lookup *lookup, const struct rule *rule)
{
    CLEANUP(portmap_clear) struct portmap taken = {0};

    for (size_t i = 0; i < lookup->count; i++) {
        const struct rule *other = lookup->rules[i];

        if (!overrides(other, rule))
            continue;
        if (other->action == ACTION_ASK && rule->kind == RULE_INTERNET)
            return false;
        for (size_t s = 0; s < other->ports.count; s++)
            portmap_append(&taken, other->ports.spans[s].first, other->ports.spans[s].last,
                           ACTION_DENY);
    }
    portmap_join(&taken);
    return !portmap_covers(&taken, &rule->ports);
}

/* The first allowing rule that keeps a port; else one that asks; else a denial that cancels one. */
static const struct rule *surviving_rule(const struct lookup *lookup)
{
    const struct rule *asking = NULL, *cancelled = NULL;

    for (size_t i = 0; i < lookup->count; i++) {
        const struct rule *rule = lookup->rules[i];

        if (rule->action == ACTION_DENY)
            continue;
        if (!keeps_a_port(lookup, rule))
            cancelled = rule;
        else if (rule->action == ACTION_ALLOW)
            return rule;
        else if (!asking || rank(rule) > rank(asking))
            asking = rule;
    }
    return asking || !cancelled ? asking : first_denial(lookup, cancelled);
}

static const struct rule *outright_denial(const struct lookup *lookup)
{
    for (size_t i = 0; i < lookup->count; i++) {
        const struct rule *rule = lookup->rules[i];

        if (rule->action == ACTION_DENY && rule->kind == RULE_NAME && portmap_is_full(&rule->ports))
            return rule;
    }
    return NULL;
}

static struct policy_decision decide_name(const struct policy *policy, const char *name)
{
    struct lookup lookup = {0};

    visit_rules(ask(policy, name, NULL, false), collect, &lookup);

    const struct rule *rule = outright_denial(&lookup);

    if (!rule)
        rule = surviving_rule(&lookup);
    free(lookup.rules);

    /* No one wants to be asked about a quiet name. */
    if (rule && rule_is_fallback(rule) && quiet_find(policy, policy_strip_srv_prefix(name)))
        rule = NULL;
    return rule ? decided_by(policy, rule) : undecided(GUARD_NONE);
}

struct policy_decision decide_lookup(const struct policy *policy, const char *name)
{
    const struct policy_decision own = decide_name(policy, name);
    const char *host = policy_strip_srv_prefix(name);

    if (host == name || own.reason == REASON_DENY_RULE)
        return own;

    const struct policy_decision inherited = decide_name(policy, host);

    return inherited.rule == POLICY_NO_RULE ? own : inherited;
}

size_t policy_quiet_rule(const struct policy *policy, const char *name)
{
    const struct rule *quiet = quiet_find(policy, policy_strip_srv_prefix(name));

    if (!quiet)
        return POLICY_NO_RULE;

    const struct policy_decision lookup = decide_lookup(policy, name);

    return lookup.allowed || lookup.reason == REASON_ASK ? POLICY_NO_RULE
                                                         : (size_t)(quiet - policy->rules);
}

/* A rule for exactly this name says where it belongs, whatever the wildcards of other zones say. */
bool decide_zone(const struct policy *policy, const char *name, uint64_t entered)
{
    struct lookup lookup = {0};
    bool is_named = false, by_name = false, by_pattern = false;

    visit_rules(ask(policy, name, NULL, false), collect, &lookup);
    for (size_t i = 0; i < lookup.count; i++) {
        const struct rule *rule = lookup.rules[i];
        const bool fits = rule->zone ? options_zone_id(rule->zone) == entered
                                     : !(rule->flags & RULE_FLAG_ZONELESS);

        if (rule->action != ACTION_ALLOW)
            continue;
        is_named = is_named || rule_is_plain_name(rule);
        by_name = by_name || (fits && rule_is_plain_name(rule));
        by_pattern = by_pattern || fits;
    }
    free(lookup.rules);
    return is_named ? by_name : by_pattern;
}

const char *policy_strip_srv_prefix(const char *name)
{
    /* A fixed list, because a free choice of labels would carry data out. */
    static const char *const prefixes[] = {
        "_http._tcp.",        "_https._tcp.",    "_mongodb._tcp.", "_ldap._tcp.",
        "_kerberos._tcp.",    "_kerberos._udp.", "_imaps._tcp.",   "_submission._tcp.",
        "_xmpp-client._tcp.", "_grpclb._tcp.",
    };

    for (size_t i = 0; *name == '_' && i < ARRAY_SIZE(prefixes); i++) {
        const size_t length = strlen(prefixes[i]);

        if (strncmp(name, prefixes[i], length) == 0 && name[length])
            return name + length;
    }
    return name;
}
