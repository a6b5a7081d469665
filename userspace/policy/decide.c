/* Every decision, and the kernel's tables, come from visit_rules(). */
#include "policy/decide.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "policy/group.h"
#include "policy/guard.h"
#include "policy/quiet.h"
#include "policy/spans.h"

/* A rule that has a say. With a group, it is the first of the rules that the group stands for. */
struct match {
    const struct rule *rule;
    const struct rule_group *group;
};

typedef void match_visitor(struct match match, void *context);

struct question {
    const struct policy *policy;
    const char *name;            /* or NULL */
    const struct prefix *prefix; /* NULL for some public address */
    bool is_host, in_hosts;
    bool skips_requests; /* and so the name rules that those imply */
    struct guarding guarding;

    match_visitor *visit;
    void *context;
};

static struct question make_question(const struct policy *policy, const char *name,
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
static struct question question_about(const struct policy *policy,
                                      const struct policy_target *target, struct prefix *storage)
{
    if (!target->address)
        return make_question(policy, target->name, NULL, false);
    *storage = (struct prefix){*target->address, ADDRESS_BITS};

    struct question question = make_question(policy, target->name, storage, target->is_host);

    question.in_hosts = target->in_hosts;
    return question;
}

/* Whether a rule that matches the destination gets past its guard. A denial always does. */
static bool passes_guard(const struct rule *rule, struct guarding guarding)
{
    if (rule->action == ACTION_DENY || guarding.address_class == ADDRESS_PUBLIC)
        return true;
    if (rule->kind == RULE_PREFIX)
        return rule->prefix.bits >= guarding.opening_bits;
    if (guarding.address_class == ADDRESS_METADATA)
        return false;
    return !rule->name || (rule->flags & RULE_FLAG_PRIVATE);
}

/* The operator chose both the name and its address. A wildcard chooses neither. */
static bool is_vouched_for(const struct rule *rule, const struct question *question)
{
    return question->in_hosts && question->name &&
           question->guarding.address_class == ADDRESS_PRIVATE &&
           rule_spells_name(rule, question->name);
}

bool decide_reaches(const struct rule *rule, const struct policy_target *target)
{
    struct prefix prefix;
    const struct question question = question_about(NULL, target, &prefix);

    return passes_guard(rule, question.guarding) || is_vouched_for(rule, &question);
}

static void offer(const struct rule *rule, void *context)
{
    const struct question *question = context;
    const bool is_vouched = is_vouched_for(rule, question);

    if (!is_vouched && rule->group && rule->group->private_only &&
        question->guarding.address_class == ADDRESS_PRIVATE)
        question->visit((struct match){rule, rule->group->private_only}, question->context);
    else if (is_vouched || passes_guard(rule, question->guarding))
        question->visit((struct match){rule, rule->group}, question->context);
}

static void offer_class(struct question *question, enum rule_kind kind)
{
    for (const struct policy *part = question->policy; part; part = part->grants)
        for (size_t i = 0; i < part->classes[kind].count; i++)
            offer(&part->rules[part->classes[kind].rules[i]], question);
}

/* Visits every rule that has a say, the most specific first. */
static void visit_rules(struct question question, match_visitor *visit, void *context)
{
    const struct policy *policy = question.policy;

    question.visit = visit;
    question.context = context;
    if (question.name)
        name_index_visit(&policy->names, policy->grants ? &policy->grants->names : NULL,
                         question.name, offer, &question);
    if (question.name && !question.skips_requests)
        name_index_visit(&policy->sites.implied_names,
                         policy->grants ? &policy->grants->sites.implied_names : NULL,
                         question.name, offer, &question);
    for (const struct policy *part = policy; part && question.prefix; part = part->grants)
        for (const struct prefix_node *node = prefix_set_find(&part->prefixes, question.prefix);
             node; node = node->parent)
            offer(&part->rules[node->value], &question);
    if (question.is_host)
        offer_class(&question, RULE_HOST);
    if (question.guarding.address_class == ADDRESS_PRIVATE)
        offer_class(&question, RULE_PRIVATE);
    if (question.guarding.address_class == ADDRESS_PUBLIC)
        offer_class(&question, RULE_INTERNET);
}

struct policy_decision decide_by(const struct policy *policy, const struct rule *rule)
{
    static const enum reason reasons[] = {
        [ACTION_ALLOW] = REASON_OK, [ACTION_DENY] = REASON_DENY_RULE, [ACTION_ASK] = REASON_ASK};

    const struct policy *part = rule->until_ns ? policy->grants : policy;
    const size_t number =
        (rule->until_ns ? policy->rule_count : 0) +
        (rule->flags & RULE_FLAG_IMPLIED ? rule->implied_by : (size_t)(rule - part->rules));

    return (struct policy_decision){rule->action == ACTION_ALLOW, reasons[rule->action], number,
                                    false};
}

static struct policy_decision undecided(enum address_class address_class)
{
    static const enum reason reasons[] = {
        [ADDRESS_PUBLIC] = REASON_NO_RULE,
        [ADDRESS_PRIVATE] = REASON_PRIVATE,
        [ADDRESS_METADATA] = REASON_METADATA,
    };

    return (struct policy_decision){false, reasons[address_class], POLICY_NO_RULE, false};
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
    enum wire wire; /* if known, only the allows that admit it now take part */
    const struct rule *winner;
};

/* The ports that the match lists. Adding a span's `rule` to the match's gives the first to list it.
 */
static const struct portmap *firsts_of(struct match match)
{
    return match.group ? &match.group->firsts : &match.rule->ports;
}

static bool has_ended(const struct rule *rule)
{
    return rule->until_ns && clock_ns(CLOCK_BOOTTIME) >= rule->until_ns;
}

static bool admits(struct match match, uint32_t point, enum wire wire)
{
    if (has_ended(match.rule))
        return false;
    if (!match.group)
        return spans_admit(match.rule, point, wire);

    const struct port_span *span = portmap_find(&match.group->ports, point);

    return span && conditions_admit(&span->conditions, wire);
}

static void compete(struct match match, void *context)
{
    struct contest *contest = context;

    if (contest->winner && rank(match.rule) <= rank(contest->winner))
        return;

    const struct port_span *span = portmap_find(firsts_of(match), contest->point);

    if (span && (!contest->wire || match.rule->action != ACTION_ALLOW ||
                 admits(match, contest->point, contest->wire)))
        contest->winner = match.rule + span->rule;
}

static struct policy_decision hold_contest(const struct policy *policy,
                                           const struct policy_target *target,
                                           struct contest contest)
{
    struct prefix prefix;
    struct question question = question_about(policy, target, &prefix);

    question.skips_requests = contest.wire != WIRE_UNKNOWN;
    visit_rules(question, compete, &contest);
    if (contest.winner && rule_is_fallback(contest.winner) &&
        policy_quiet_rule(policy, target->name) != POLICY_NO_RULE)
        contest.winner = NULL;
    return contest.winner ? decide_by(policy, contest.winner)
                          : undecided(question.guarding.address_class);
}

struct policy_decision decide_point(const struct policy *policy, const struct policy_target *target,
                                    uint32_t point)
{
    return hold_contest(policy, target, (struct contest){.point = point});
}

struct policy_decision decide_plain(const struct policy *policy, const struct policy_target *target,
                                    uint16_t port, enum wire wire)
{
    return hold_contest(policy, target,
                        (struct contest){.point = PORT_POINT(IPPROTO_TCP, port), .wire = wire});
}

struct tally {
    const uint32_t *point;
    struct portmap ruled, granted;
};

static void add_spans(struct match match, void *context)
{
    struct tally *tally = context;
    struct portmap *into = rank(match.rule) == RANK_GRANT ? &tally->granted : &tally->ruled;
    const struct port_span *span;

    if (rank(match.rule) == RANK_FALLBACK)
        return;
    if (!match.group)
        spans_append(match.rule, into);
    else if (!tally->point)
        portmap_append_all(into, &match.group->ports);
    else if ((span = portmap_find(&match.group->ports, *tally->point)))
        APPEND(into->spans, into->count, *span);
}

/* A connection that showed no name would get round the name's request denials. */
static void demand_name(const struct policy *policy, const char *name, struct portmap *ports)
{
    CLEANUP(portmap_clear) struct portmap denied = {0};

    sites_append_ports(&policy->sites, name, true, &denied);
    portmap_join(&denied);
    portmap_demand_name(ports, &denied);
}

struct portmap decide_ports(const struct policy *policy, struct ports_question *question)
{
    struct question asked =
        make_question(policy, question->name, question->prefix, question->is_host);
    struct tally tally = {.point = question->point};

    asked.in_hosts = question->in_hosts;
    visit_rules(asked, add_spans, &tally);
    question->spans_read += tally.ruled.count + tally.granted.count;
    portmap_join(&tally.ruled);
    portmap_close_asked(&tally.ruled);
    if (tally.granted.count) {
        portmap_append_all(&tally.ruled, &tally.granted);
        portmap_join(&tally.ruled);
    }
    if (question->name && policy->sites.denial_count)
        demand_name(policy, question->name, &tally.ruled);
    if (!question->keeps_asked)
        portmap_drop_closed(&tally.ruled);
    portmap_clear(&tally.granted);
    return tally.ruled;
}

/* Which denials can take a port from a rule, as far as a lookup can tell. */
enum reach {
    REACH_PUBLIC,   /* those of names and of @internet */
    REACH_PRIVATE,  /* those of names */
    REACH_INTERNET, /* those of @internet */
    REACH_COUNT
};

struct lookup {
    struct match *matches; /* for the name, and for @internet */
    size_t count;
    bool has_ask;

    /* What is taken from a rule of each rank and reach, worked out at first need. */
    struct taken {
        bool is_known;
        struct portmap ports;
    } taken[RANK_DENY][REACH_COUNT];
};

static void lookup_clear(struct lookup *lookup)
{
    for (size_t i = 0; i < RANK_DENY; i++)
        for (size_t reach = 0; reach < REACH_COUNT; reach++)
            portmap_clear(&lookup->taken[i][reach].ports);
    free(lookup->matches);
}

static void collect(struct match match, void *context)
{
    struct lookup *lookup = context;

    /* A grant ends on time for lookups too, though it may not have been removed yet. */
    if (!has_ended(match.rule))
        APPEND(lookup->matches, lookup->count, match);
    lookup->has_ask = lookup->has_ask || rank(match.rule) == RANK_ASK;
}

/* The first rule of the match with a span that passes the test against `ports`, or NULL. */
static const struct rule *first_with(struct match match, const struct portmap *ports,
                                     bool (*test)(const struct portmap *, const struct portmap *),
                                     bool wanted)
{
    const struct portmap *firsts = firsts_of(match);
    uint32_t first = UINT32_MAX;

    for (size_t i = 0; i < firsts->count && first > 0; i++)
        if (firsts->spans[i].rule < first &&
            test(ports, &(struct portmap){&firsts->spans[i], 1}) == wanted)
            first = firsts->spans[i].rule;
    return first == UINT32_MAX ? NULL : match.rule + first;
}

/* The first denial that takes a port from `allow`. */
static const struct rule *first_denial(const struct lookup *lookup, const struct rule *allow)
{
    const struct rule *denial = NULL;

    for (size_t i = 0; i < lookup->count && !denial; i++)
        if (lookup->matches[i].rule->action == ACTION_DENY)
            denial = first_with(lookup->matches[i], &allow->ports, portmap_overlaps, true);
    return denial;
}

static bool overrides(const struct rule *other, enum rank own, enum reach reach)
{
    if (rank(other) <= own || other->action == ACTION_ALLOW)
        return false;
    return reach == REACH_PUBLIC || (other->kind == RULE_INTERNET) == (reach == REACH_INTERNET);
}

static const struct portmap *taken_from(struct lookup *lookup, enum rank own, enum reach reach)
{
    struct taken *taken = &lookup->taken[own][reach];

    if (TAKE(taken->is_known, true))
        return &taken->ports;
    for (size_t i = 0; i < lookup->count; i++) {
        const struct match *other = &lookup->matches[i];
        const struct portmap *ports = other->group ? &other->group->ports : &other->rule->ports;

        for (size_t s = 0; s < ports->count && overrides(other->rule, own, reach); s++)
            portmap_append(&taken->ports, ports->spans[s].first, ports->spans[s].last, ACTION_DENY);
    }
    portmap_join(&taken->ports);
    return &taken->ports;
}

static bool is_taken(const struct lookup *lookup, enum rank own, enum reach reach, uint32_t point)
{
    for (size_t i = 0; i < lookup->count; i++)
        if (overrides(lookup->matches[i].rule, own, reach) &&
            portmap_find(firsts_of(lookup->matches[i]), point))
            return true;
    return false;
}

static const struct rule *first_keeping(struct lookup *lookup, struct match match, enum reach reach)
{
    const enum rank own = rank(match.rule);

    /* Usually the very first port settles the lookup, and the denials need not be merged. */
    if (match.rule->action == ACTION_ALLOW && match.group == match.rule->group &&
        !lookup->taken[own][reach].is_known &&
        !is_taken(lookup, own, reach, match.rule->ports.spans[0].first))
        return match.rule;
    return first_with(match, taken_from(lookup, own, reach), portmap_covers, false);
}

/* The first rule of the match that keeps a port, or NULL. */
static const struct rule *survivor(struct lookup *lookup, struct match match)
{
    const struct rule *rule = match.rule;

    /* Beside `allow @internet` the lookup is all that an `ask` rule can hold back. */
    if (rule->kind == RULE_INTERNET)
        return lookup->has_ask && rank(rule) < RANK_ASK
                   ? NULL
                   : first_keeping(lookup, match, REACH_INTERNET);
    if (!match.group)
        return first_keeping(lookup, match,
                             rule->flags & RULE_FLAG_PRIVATE ? REACH_PRIVATE : REACH_PUBLIC);

    const struct match private = {rule, match.group->private_only};
    const struct rule *first = first_keeping(lookup, match, REACH_PUBLIC);
    const struct rule *other =
        private.group && first != rule ? first_keeping(lookup, private, REACH_PRIVATE) : NULL;

    return !first || (other && other < first) ? other : first;
}

/* The first allowing rule that keeps a port; else one that asks; else a denial that cancels one. */
static const struct rule *surviving_rule(struct lookup *lookup)
{
    const struct rule *asking = NULL, *cancelled = NULL;

    for (size_t i = 0; i < lookup->count; i++) {
        const struct match match = lookup->matches[i];

        if (match.rule->action == ACTION_DENY)
            continue;

        const struct rule *rule = survivor(lookup, match);

        if (!rule)
            cancelled = match.rule + group_size(match.rule) - 1;
        else if (rule->action == ACTION_ALLOW)
            return rule;
        else if (!asking || rank(rule) > rank(asking))
            asking = rule;
    }
    return asking || !cancelled ? asking : first_denial(lookup, cancelled);
}

/* Such a rule has the shortest text, and so is the first of its group. */
static const struct rule *outright_denial(const struct lookup *lookup)
{
    for (size_t i = 0; i < lookup->count; i++) {
        const struct rule *rule = lookup->matches[i].rule;

        if (rule->action == ACTION_DENY && rule->kind == RULE_NAME && portmap_is_full(&rule->ports))
            return rule;
    }
    return NULL;
}

static struct policy_decision decide_name(const struct policy *policy, const char *name)
{
    CLEANUP(lookup_clear) struct lookup lookup = {0};

    visit_rules(make_question(policy, name, NULL, false), collect, &lookup);

    const struct rule *rule = outright_denial(&lookup);

    if (!rule)
        rule = surviving_rule(&lookup);

    /* No one wants to be asked about a quiet name. */
    if (rule && rule_is_fallback(rule) && quiet_find(policy, policy_strip_srv_prefix(name)))
        rule = NULL;
    return rule ? decide_by(policy, rule) : undecided(ADDRESS_PUBLIC);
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

static bool fits_zone(const struct rule *rule, uint64_t entered)
{
    for (size_t i = 0; i < group_size(rule); i++) {
        const uint64_t zone = rule->group ? rule->group->zones[i] : spans_zone(rule);

        if (!zone || (zone == entered && zone != ZONE_CONFLICT))
            return true;
    }
    return false;
}

/* A rule for exactly this name says where it belongs, whatever the wildcards of other zones say. */
bool decide_zone(const struct policy *policy, const char *name, uint64_t entered)
{
    CLEANUP(lookup_clear) struct lookup lookup = {0};
    bool is_named = false, by_name = false, by_pattern = false;

    visit_rules(make_question(policy, name, NULL, false), collect, &lookup);
    for (size_t i = 0; i < lookup.count; i++) {
        const struct rule *rule = lookup.matches[i].rule;
        const bool fits = fits_zone(rule, entered);

        if (rule->action != ACTION_ALLOW)
            continue;
        is_named = is_named || rule_is_plain_name(rule);
        by_name = by_name || (fits && rule_is_plain_name(rule));
        by_pattern = by_pattern || fits;
    }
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
