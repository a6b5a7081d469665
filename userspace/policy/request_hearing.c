/* An allow must hold for every reading of the path, and a restriction for any one. */
#include "policy/request_hearing.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "policy/decide.h"
#include "policy/spans.h"
#include "policy/url_text.h"

#define SHORT_URL 256

#define WHY_AMBIGUOUS                                                                              \
    "servers read this path in more than one way, and the rules allow only some of them; send it with no dot segments, doubled slashes, backslashes, semicolons or escaped separators"
#define WHY_FINAL_SLASH                                                                            \
    "the rules allow this path only without its final slash, and to some servers that is another path"
#define WHY_TOO_MANY "servers could read this path in too many ways to check them all"
#define WHY_LIMITED_PATH                                                                           \
    "it has no path, or tells the server to use another, so it counts as every path"
#define WHY_UNREAD "a rule depends on its body, which was not read"

/* What of one reading is looked up among the rules' paths. */
enum form_of_path {
    WHOLE_PATH,
    REPOSITORY,
    REPOSITORY_WITH_SUFFIX, /* only for rules that spell it, since *t would match any name */
    PATH_FORMS,
};

struct hearing {
    struct subject *subject;
    struct findings *findings;
    struct outcome *outcome;
    const struct policy *policy;
    const struct policy *part; /* whose rules are being visited */
    void (*on_site)(struct hearing *hearing, const struct site *site);
    struct path_key key;
    enum form_of_path form; /* of the key */
    bool is_ceiling;
    bool needs_grant; /* only a grant beats an `ask` */

    const struct rule *denial, *allow;
    const struct rule *ask;   /* that holds it back */
    const struct rule *offer; /* an `ask` under which a person may let it go */
    const char *doubt;        /* why a restriction may have been missed */
    bool has_site, has_paths, allows_some_reading;

    /* Whether such a rule would match, or not, by a body that has not been read. */
    bool denial_is_unread, ask_is_unread, limit_is_unread, allow_is_unread;
};

static void visit_site(const struct rule *named, void *context)
{
    struct hearing *hearing = context;
    const struct site *site =
        sites_find(&hearing->part->sites, named, hearing->subject->request->port);

    if (site)
        hearing->on_site(hearing, site);
}

static void visit_sites(struct hearing *hearing,
                        void (*on_site)(struct hearing *hearing, const struct site *site))
{
    const char *name = hearing->subject->request->target.name;

    hearing->on_site = on_site;
    for (hearing->part = hearing->policy; name && hearing->part;
         hearing->part = hearing->part->grants)
        name_index_visit(&hearing->part->sites.names, NULL, name, visit_site, hearing);
}

/* `storage` is for the caller to free. */
static struct path_key key_of(const struct reading *reading, enum form_of_path form,
                              size_t repository_length, char **storage)
{
    if (form == WHOLE_PATH)
        return (struct path_key){.path = reading->text, .length = reading->length};
    if (form == REPOSITORY)
        return (struct path_key){.path = reading->text, .length = repository_length ?: 1};
    *storage = xasprintf("%.*s" GIT_SUFFIX, (int)(repository_length ?: 1), reading->text);
    return (struct path_key){.path = *storage, .length = strlen(*storage)};
}

static struct path_key strict_key_of(const struct reading *reading, enum form_of_path form,
                                     char **storage)
{
    return key_of(reading, form,
                  form ? git_path_parse(reading->text, reading->length).repository_length : 0,
                  storage);
}

static enum fit fit(const struct hearing *hearing, const struct rule *rule, enum verbs_use use)
{
    const struct request_pattern *pattern = rule->request;
    const enum place place = hearing->form == PATH_FORMS   ? AT_BOTH
                             : hearing->form == WHOLE_PATH ? AT_PATH
                                                           : AT_REPOSITORY;

    if (hearing->form == REPOSITORY_WITH_SUFFIX && !request_pattern_has_git_suffix(pattern))
        return FIT_NO;
    hearing->findings->has_branches |= pattern->names && pattern->classes & VERB_PUSH;
    return verbs_match(pattern, use, &hearing->subject->act, place);
}

/* A grant ends on time, though it may not have been removed yet. */
static bool opens_connection(const struct rule *rule, const struct policy_request *request)
{
    return rule->request->is_tls == request->is_tls &&
           (!rule->until_ns || clock_ns(CLOCK_BOOTTIME) < rule->until_ns) &&
           decide_reaches(rule, &request->target);
}

static void add_limits(struct findings *findings, uint64_t zone, struct cap cap)
{
    findings->has_too_many_caps |= !conditions_add_limits(
        &findings->limits, &(struct conditions){.zone = zone, .caps = {cap}});
}

static void note_limit(struct hearing *hearing, const struct rule *rule)
{
    const struct policy_request *request = hearing->subject->request;
    const enum fit found = fit(hearing, rule, VERBS_LIMIT);

    if (!found || !opens_connection(rule, request))
        return;
    hearing->limit_is_unread |=
        !request->content &&
        (found == FIT_UNREAD ||
         (rule->request->names && fit(hearing, rule, VERBS_DENY) == FIT_UNREAD));
    add_limits(hearing->findings, rule->request->zone,
               (struct cap){rule->request->meter, rule->upload});
}

static void note_ask(struct hearing *hearing, const struct rule *rule)
{
    const struct subject *subject = hearing->subject;
    const enum fit found = fit(hearing, rule, VERBS_ASK);

    hearing->ask_is_unread |= found == FIT_UNREAD;
    if (found != FIT_YES)
        return;
    hearing->ask = hearing->ask ?: rule;

    /* The approver must be able to tell from the URL where it goes. */
    if (opens_connection(rule, subject->request) &&
        (request_pattern_has_every_path(rule->request) ||
         (!subject->is_any_path && !subject->readings.are_too_many)))
        hearing->offer = hearing->offer ?: rule;
}

/* A denial or an `ask` holds on its port whatever the scheme. */
static void note_restriction(uint32_t number, void *context)
{
    struct hearing *hearing = context;
    const struct rule *rule = &hearing->part->rules[number];

    if (rule->action == ACTION_ASK)
        note_ask(hearing, rule);
    if (rule->request->zone || rule->request->meter)
        note_limit(hearing, rule);
    if (rule->action != ACTION_DENY || hearing->denial)
        return;

    const enum fit found = fit(hearing, rule, VERBS_DENY);

    hearing->denial = found == FIT_YES ? rule : NULL;
    hearing->denial_is_unread |= found == FIT_UNREAD;
}

static void note_possible_denial(uint32_t number, void *context)
{
    struct hearing *hearing = context;

    if (fit(hearing, &hearing->part->rules[number], VERBS_DENY))
        hearing->doubt = WHY_TOO_MANY;
}

/* Rules in a list are for every path, and so for every repository. */
static void visit_list(struct hearing *hearing, uint32_t list, path_visitor *visit)
{
    hearing->form = PATH_FORMS;
    if (list)
        sites_visit_list(&hearing->part->sites, list, visit, hearing);
}

static void visit_leniently(struct hearing *hearing, uint32_t root, path_visitor *visit)
{
    struct subject *subject = hearing->subject;
    const struct readings *readings = subject_readings(subject);
    const bool may_be_git = (subject->act.may_be.known | subject->act.may_be.unread) & VERBS_GIT;

    for (const struct reading *reading = readings->all; reading < readings->all + readings->count;
         reading++) {
        const struct git_path git = may_be_git
                                        ? git_path_parse_leniently(reading->text, reading->length)
                                        : (struct git_path){GIT_NONE, 0};

        for (hearing->form = 0; hearing->form < (git.endpoint ? PATH_FORMS : REPOSITORY);
             hearing->form++) {
            AUTO_FREE char *storage = NULL;
            struct path_key key = key_of(reading, hearing->form, git.repository_length, &storage);

            key.query = subject->query;
            key.is_lenient = true;
            path_tree_visit(&hearing->part->sites.paths, root, &key, visit, hearing);
        }
    }
}

static void restrict_paths(struct hearing *hearing, const struct site *site)
{
    visit_leniently(hearing, site->restricting.some_paths, note_restriction);
    if (!hearing->subject->readings.are_too_many)
        return;
    if (site->has_limit_on_path)
        hearing->doubt = WHY_TOO_MANY;
    visit_list(hearing, site->denied_verbs, note_possible_denial);
}

static void hear_restrictions(struct hearing *hearing, const struct site *site)
{
    const bool is_any_path = hearing->subject->is_any_path;

    /* A method needs no look at git's paths, and `write` none at those of a read. */
    if (site->restricted_verbs &
        ~(VERB_METHODS | (hearing->subject->act.method.is_read ? VERB_WRITE : 0)))
        subject_doubt(hearing->subject);
    visit_list(hearing, site->restricting.every_path, note_restriction);
    if (is_any_path)
        visit_list(hearing, site->denied_verbs, note_restriction);
    else if (site->restricting.some_paths)
        restrict_paths(hearing, site);
    if (is_any_path && site->has_limit_on_path)
        hearing->doubt = WHY_LIMITED_PATH;
}

static void note_endpoint(uint32_t number, void *context)
{
    const struct hearing *hearing = context;
    const struct rule *rule = &hearing->part->rules[number];
    struct findings *findings = hearing->findings;

    if (hearing->form != WHOLE_PATH)
        return;
    findings->endpoints |= rule->request->classes & VERBS_ENDPOINT;
    findings->has_tools |= rule->request->names != NULL;
    findings->denies_tool |=
        rule->request->names &&
        (rule->action == ACTION_DENY || (rule->action == ACTION_ASK && hearing->is_ceiling));
}

/*
 * An `ask` allows what leads up to its question: a push's advertisement, or MCP's handshake. An LFS
 * upload belongs to no branch yet, but does send data.
 */
static bool passes_unasked(struct hearing *hearing, const struct rule *rule)
{
    const struct subject *subject = hearing->subject;

    if (!(rule->request->classes & (VERB_PUSH | VERB_CALL)) || fit(hearing, rule, VERBS_ASK))
        return false;
    if (subject->act.is.known & VERB_PUSH && !subject->act.is_preliminary) {
        hearing->offer = hearing->offer ?: rule;
        return false;
    }
    return true;
}

static bool can_allow(struct hearing *hearing, const struct rule *rule)
{
    if (hearing->allow || (hearing->needs_grant && !rule->until_ns))
        return false;

    const enum fit found = fit(hearing, rule, VERBS_ALLOW);

    if (!found || !opens_connection(rule, hearing->subject->request))
        return false;
    hearing->allow_is_unread |= found == FIT_UNREAD;
    return found == FIT_YES && (rule->action == ACTION_ALLOW || passes_unasked(hearing, rule));
}

static void note_allow(uint32_t number, void *context)
{
    struct hearing *hearing = context;

    if (can_allow(hearing, &hearing->part->rules[number]))
        hearing->allow = &hearing->part->rules[number];
}

/* The very URL of a rule is the same resource to any server. */
static void allow_exact(struct hearing *hearing, const struct site *site)
{
    const char *path = hearing->subject->request->path;
    const size_t length = strlen(path);
    char small[SHORT_URL * URL_ESCAPE_LENGTH + 1];
    AUTO_FREE char *large = length > SHORT_URL ? xcalloc(length + 1, URL_ESCAPE_LENGTH) : NULL;
    const struct path_key key = {.path = large ?: small,
                                 .length =
                                     url_encode(path, length, URL_PUNCTUATION, large ?: small),
                                 .is_verbatim = true};

    hearing->form = WHOLE_PATH;
    path_tree_visit(&hearing->part->sites.paths, site->allowing.some_paths, &key, note_allow,
                    hearing);
}

/* The allows that need no reading of the path. */
static void hear_allows(struct hearing *hearing, const struct site *site)
{
    if (site->has_exact && !hearing->subject->is_any_path && !hearing->allow)
        allow_exact(hearing, site);
    visit_list(hearing, site->allowing.every_path, note_allow);
}

static void hear_site(struct hearing *hearing, const struct site *site)
{
    const struct subject *subject = hearing->subject;

    hearing->has_site = true;
    hearing->has_paths |= site->allowing.some_paths != 0;
    if (site->restricted_verbs)
        hear_restrictions(hearing, site);
    if (site->endpoints && (site->has_call || !subject->act.method.is_read) &&
        *subject->request->path == '/')
        visit_leniently(hearing, site->endpoints, note_endpoint);
    hear_allows(hearing, site);
}

/* A server that reads %2F as a slash in the request would do so in the rule's path too. */
static bool holds_when_read_alike(const struct hearing *hearing, const char *pattern)
{
    const struct readings *readings = &hearing->subject->readings;

    for (size_t i = 1; i < readings->strict_count; i++) {
        AUTO_FREE char *storage = NULL;
        const struct path_key key = strict_key_of(&readings->all[i], hearing->form, &storage);
        AUTO_FREE char *read = xstrdup(pattern);

        readings_repeat(readings, i, read);
        if (!path_matches(read, &key))
            return false;
    }
    return true;
}

static void note_ordinary_allow(uint32_t number, void *context)
{
    const struct hearing *hearing = context;

    if (!hearing->part->rules[number].request->is_ambiguous)
        note_allow(number, context);
}

static void note_ambiguous_allow(uint32_t number, void *context)
{
    struct hearing *hearing = context;
    const struct rule *rule = &hearing->part->rules[number];

    if (!rule->request->is_ambiguous || !can_allow(hearing, rule))
        return;
    hearing->allows_some_reading = true;
    if (holds_when_read_alike(hearing, rule->request->path))
        hearing->allow = rule;
}

static void find_ordinary_allow(struct hearing *hearing, const struct site *site)
{
    path_tree_visit(&hearing->part->sites.paths, site->allowing.some_paths, &hearing->key,
                    note_ordinary_allow, hearing);
}

static void find_ambiguous_allow(struct hearing *hearing, const struct site *site)
{
    path_tree_visit(&hearing->part->sites.paths, site->allowing.some_paths, &hearing->key,
                    note_ambiguous_allow, hearing);
}

static const struct rule *find_allow(struct hearing *hearing, const struct reading *reading,
                                     void (*on_site)(struct hearing *, const struct site *))
{
    const enum form_of_path end = hearing->subject->git ? PATH_FORMS : REPOSITORY;

    for (hearing->form = 0; hearing->form < end && !hearing->allow; hearing->form++) {
        AUTO_FREE char *storage = NULL;

        hearing->key = strict_key_of(reading, hearing->form, &storage);
        visit_sites(hearing, on_site);
    }
    hearing->allows_some_reading |= hearing->allow != NULL;
    return TAKE_PTR(hearing->allow);
}

/* Allows add up, so each reading may have another rule. Returns the spelled one's, or NULL. */
static const struct rule *allow_readings(struct hearing *hearing, const struct readings *readings)
{
    const struct rule *rule = find_allow(hearing, readings->all, find_ordinary_allow);

    for (size_t i = 1; i < readings->strict_count && (rule || !hearing->allows_some_reading); i++)
        if (!find_allow(hearing, &readings->all[i], find_ordinary_allow))
            rule = NULL;
    rule = rule ?: find_allow(hearing, readings->all, find_ambiguous_allow);
    return readings->are_too_many || readings->leaves_root ? NULL : rule;
}

static const struct rule *allowing_rule(struct hearing *hearing)
{
    if (hearing->allow || !hearing->has_paths || hearing->subject->is_any_path)
        return TAKE_PTR(hearing->allow);
    return allow_readings(hearing, subject_readings(hearing->subject));
}

static bool allows_without_final_slash(struct hearing hearing)
{
    struct reading shorter = *subject_readings(hearing.subject)->all;

    return --shorter.length && shorter.text[shorter.length] == '/' &&
           find_allow(&hearing, &shorter, find_ordinary_allow);
}

/* From here on, a function that returns a bool sets the outcome, and says whether it is a yes. */
static bool malformed(const struct hearing *hearing, const char *why, bool is_in_doubt)
{
    *hearing->outcome =
        (struct outcome){{false, REASON_MALFORMED, POLICY_NO_RULE, false}, why, is_in_doubt};
    return false;
}

static bool unread(const struct hearing *hearing)
{
    const struct request_content *content = hearing->subject->request->content;

    return malformed(hearing, content && content->fault ? content->fault : WHY_UNREAD, true);
}

static bool refused(const struct hearing *hearing, const struct rule *rule)
{
    *hearing->outcome = (struct outcome){.decision = decide_by(hearing->policy, rule)};
    return false;
}

/* The rule may be one that asks. */
static bool allowed(const struct hearing *hearing, const struct rule *rule)
{
    *hearing->outcome = (struct outcome){
        .decision = {true, REASON_OK, decide_by(hearing->policy, rule).rule, false}};
    return true;
}

static void note_fallback(const struct rule *rule, void *found)
{
    if (rule_is_fallback(rule))
        *(const struct rule **)found = rule;
}

/* A bare `ask *` takes what is left of a connection that request rules opened, on any port. */
static const struct rule *find_fallback(const struct hearing *hearing)
{
    const struct policy_request *request = hearing->subject->request;
    const struct rule *rule = NULL;

    if (hearing->has_site)
        name_index_visit(&hearing->policy->names, NULL, request->target.name, note_fallback,
                         (void *)&rule);
    return rule && decide_point(hearing->policy, &request->target,
                                PORT_POINT(IPPROTO_TCP, request->port))
                       .allowed
               ? rule
               : NULL;
}

/* No rule allows it. */
static bool decide_rest(struct hearing *hearing)
{
    const bool is_asked = hearing->outcome->decision.reason == REASON_ASK;

    if (hearing->allow_is_unread)
        return unread(hearing);
    if (hearing->offer)
        return refused(hearing, hearing->offer);
    if (hearing->allows_some_reading)
        return malformed(
            hearing, hearing->subject->readings.are_too_many ? WHY_TOO_MANY : WHY_AMBIGUOUS, false);

    const struct rule *fallback = is_asked ? NULL : find_fallback(hearing);

    if (fallback)
        return refused(hearing, fallback);
    if (!is_asked && hearing->has_paths && !hearing->subject->is_any_path &&
        allows_without_final_slash(*hearing))
        return malformed(hearing, WHY_FINAL_SLASH, false);
    return false;
}

/* As if no request rule asked. */
static bool decide_unasked(struct hearing *hearing)
{
    if (hearing->outcome->decision.allowed)
        return true;

    const struct rule *rule = allowing_rule(hearing);

    return rule ? allowed(hearing, rule) : decide_rest(hearing);
}

static const struct rule *find_grant(struct hearing hearing)
{
    const struct policy_decision plain = hearing.outcome->decision;

    if (!hearing.policy->grants)
        return NULL;
    if (plain.allowed && plain.rule >= hearing.policy->rule_count)
        return &hearing.policy->grants->rules[plain.rule - hearing.policy->rule_count];
    hearing.needs_grant = true;
    hearing.allow = NULL;
    visit_sites(&hearing, hear_allows);
    return allowing_rule(&hearing);
}

static bool decide_asked(struct hearing *hearing)
{
    const struct rule *grant = find_grant(*hearing);

    if (grant)
        return allowed(hearing, grant);
    if (!hearing->ask)
        return unread(hearing);
    if (hearing->offer)
        return refused(hearing, hearing->offer);
    return decide_unasked(hearing) && refused(hearing, hearing->ask);
}

/* The outcome starts as what the rules for the connection say. */
static bool decide(struct hearing *hearing)
{
    const struct policy_decision *plain = &hearing->outcome->decision;

    if (plain->reason == REASON_DENY_RULE)
        return false;
    hearing->needs_grant =
        plain->reason == REASON_ASK && !rule_is_fallback(&hearing->policy->rules[plain->rule]);
    visit_sites(hearing, hear_site);
    if (hearing->denial)
        return refused(hearing, hearing->denial);
    if (hearing->doubt)
        return malformed(hearing, hearing->doubt, true);
    if (hearing->denial_is_unread || hearing->limit_is_unread)
        return unread(hearing);
    return hearing->ask || hearing->ask_is_unread ? decide_asked(hearing) : decide_unasked(hearing);
}

unsigned hearing_formats(struct subject *subject, const struct findings *findings)
{
    subject_doubt(subject);
    return subject->git_formats | (findings->endpoints & VERB_QUERY ? BODY_BIT(BODY_GRAPHQL) : 0) |
           (findings->endpoints & VERB_CALL ? BODY_BIT(BODY_MCP) : 0);
}

static void approve(const struct hearing *hearing)
{
    const struct rule *rule = &hearing->policy->rules[hearing->outcome->decision.rule];

    /* The body may yet show that there is nothing to ask about. */
    if (!hearing->subject->request->content && hearing_formats(hearing->subject, hearing->findings))
        return;

    /* The kernel applies a name's `ask` only through the grant that approves its lookup. */
    if (!rule->request)
        add_limits(hearing->findings, spans_zone(rule), spans_cap(rule));
    allowed(hearing, rule);
}

void hearing_decide(const struct policy *policy, struct subject *subject, bool is_ceiling,
                    struct findings *findings, struct outcome *outcome)
{
    const struct policy_request *request = subject->request;
    struct hearing hearing = {.subject = subject,
                              .findings = findings,
                              .outcome = outcome,
                              .policy = policy,
                              .is_ceiling = is_ceiling};

    outcome->decision = decide_plain(policy, &request->target, request->port,
                                     request->is_tls ? WIRE_TLS : WIRE_HTTP);
    outcome->why = NULL;
    outcome->is_in_doubt = false;
    if (!decide(&hearing) && outcome->decision.reason == REASON_ASK && request->is_approved &&
        !is_ceiling)
        approve(&hearing);
}
