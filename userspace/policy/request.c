/* An allow must hold for every reading of the path, and a denial for any one. */
#include "policy/request.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "policy/decide.h"
#include "policy/readings.h"
#include "policy/url_text.h"
#include "policy/verbs.h"

#define SHORT_URL 256

#define WHY_AMBIGUOUS                                                                              \
    "servers read this path in more than one way, and the rules allow only some of them; send it with no dot segments, doubled slashes, backslashes, semicolons or escaped separators"
#define WHY_FINAL_SLASH                                                                            \
    "the rules allow this path only without its final slash, and to some servers that is another path"
#define WHY_TOO_MANY "servers could read this path in too many ways to check them all"
#define WHY_ANY_METHOD "it tells the server to use another method, so it counts as every method"
#define WHY_ANY_PATH                                                                               \
    "it has no path, or tells the server to use another, so it counts as every path"
#define WHY_CAPS "it is under more upload caps than the limit of 4"

/* A request, and what has been worked out about it. */
struct subject {
    const struct policy_request *request;
    struct method method;
    size_t path_length;
    const char *query;
    bool is_any_path;
    struct readings readings; /* found at first need */
    struct conditions limits; /* the zone and the caps, of the policy and its ceilings */
    bool has_too_many_caps;
};

/* What the request rules of one policy and its grants say. */
struct hearing {
    struct subject *subject;
    const struct policy *policy;
    const struct policy *part; /* whose rules are being visited */
    void (*on_site)(struct hearing *hearing, const struct site *site);
    struct path_key key;
    bool needs_grant; /* only a grant beats an `ask` */

    const struct rule *denial, *allow;
    const char *doubt; /* why a restriction may have been missed */
    bool has_site, has_paths, allows_some_reading;
};

static void subject_clear(struct subject *subject)
{
    readings_clear(&subject->readings);
}

/* PHP reads a dot in a parameter's name as an underscore. */
static bool is_method_parameter(const char *name, size_t length)
{
    char decoded[sizeof("_method") * URL_ESCAPE_LENGTH + 1] = "";

    while (length && (*name == '+' || url_escape_at(name) == ' ')) {
        length -= *name == '+' ? 1 : URL_ESCAPE_LENGTH;
        name += *name == '+' ? 1 : URL_ESCAPE_LENGTH;
    }
    url_decode(name, length < sizeof(decoded) ? length : sizeof(decoded) - 1, decoded);
    return (*decoded == '_' || *decoded == '.') && strncasecmp(decoded + 1, "method", 6) == 0 &&
           (!decoded[7] || decoded[7] == '[');
}

static bool has_method_parameter(const char *query)
{
    while (*query) {
        if (strchr("_.%+", *query) && is_method_parameter(query, strcspn(query, "=&;")))
            return true;
        query += strcspn(query, "&;");
        query += *query != '\0';
    }
    return false;
}

struct method policy_request_method(const struct policy_request *request)
{
    const char *query = strchr(request->path, '?');
    const bool is_any = request->has_override || (query && has_method_parameter(query + 1));
    const bool is_bare = !request->has_body && !request->is_upgrade && !is_any;

    return (struct method){.name = request->method,
                           .is_read = verbs_is_read(request->method, is_bare),
                           .is_any = is_any};
}

static void subject_start(struct subject *subject, const struct policy_request *request)
{
    const char *end = strchrnul(request->path, '?');

    subject->request = request;
    subject->path_length = (size_t)(end - request->path);
    subject->query = end + (*end == '?');
    subject->is_any_path = request->has_path_override || *request->path != '/';
    subject->method = policy_request_method(request);
}

static const struct readings *readings_of(struct subject *subject)
{
    if (!subject->readings.count)
        readings_find(&subject->readings, subject->request->path, subject->path_length);
    return &subject->readings;
}

static struct path_key key_of(const struct reading *reading)
{
    return (struct path_key){.path = reading->text, .length = reading->length};
}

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

/* Of a rule that allows. A grant ends on time, though it may not have been removed yet. */
static bool applies(const struct rule *rule, enum verbs_use use, const struct subject *subject)
{
    return rule->request->is_tls == subject->request->is_tls &&
           verbs_match(rule->request->verbs, use, &subject->method) &&
           (!rule->until_ns || clock_ns(CLOCK_BOOTTIME) < rule->until_ns) &&
           decide_reaches(rule, &subject->request->target);
}

/* A denial holds on its port whatever the scheme. */
static void note_restriction(uint32_t number, void *context)
{
    struct hearing *hearing = context;
    struct subject *subject = hearing->subject;
    const struct rule *rule = &hearing->part->rules[number];

    if (rule->action == ACTION_DENY) {
        if (!hearing->denial && verbs_match(rule->request->verbs, VERBS_DENY, &subject->method))
            hearing->denial = rule;
    } else if (applies(rule, VERBS_LIMIT, subject)) {
        const struct conditions limits = {.zone = rule->request->zone,
                                          .caps = {{rule->request->meter, rule->upload}}};

        subject->has_too_many_caps |= !conditions_add_limits(&subject->limits, &limits);
    }
}

static void note_possible_denial(uint32_t number, void *context)
{
    struct hearing *hearing = context;

    if (verbs_match(hearing->part->rules[number].request->verbs, VERBS_DENY,
                    &hearing->subject->method))
        hearing->doubt = WHY_TOO_MANY;
}

static void restrict_paths(struct hearing *hearing, const struct site *site)
{
    const struct site_index *index = &hearing->part->sites;
    const struct readings *readings = readings_of(hearing->subject);

    for (size_t i = 0; i < readings->count && !hearing->denial; i++) {
        struct path_key key = key_of(&readings->all[i]);

        key.query = hearing->subject->query;
        key.is_lenient = true;
        path_tree_visit(&index->paths, site->restricting.some_paths, &key, note_restriction,
                        hearing);
    }
    if (readings->are_too_many && site->has_limit_on_path)
        hearing->doubt = WHY_TOO_MANY;
    if (readings->are_too_many)
        sites_visit_list(index, site->denied_verbs, note_possible_denial, hearing);
}

static bool can_allow(const struct hearing *hearing, const struct rule *rule)
{
    return !hearing->allow && (rule->until_ns || !hearing->needs_grant) &&
           applies(rule, VERBS_ALLOW, hearing->subject);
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

    path_tree_visit(&hearing->part->sites.paths, site->allowing.some_paths, &key, note_allow,
                    hearing);
}

/* All the restrictions, and the allows that need no reading of the path. */
static void hear_site(struct hearing *hearing, const struct site *site)
{
    const struct site_index *index = &hearing->part->sites;
    const bool is_any_path = hearing->subject->is_any_path;

    hearing->has_site = true;
    hearing->has_paths |= site->allowing.some_paths != 0;
    sites_visit_list(index, site->restricting.every_path, note_restriction, hearing);
    if (is_any_path)
        sites_visit_list(index, site->denied_verbs, note_restriction, hearing);
    else if (site->restricting.some_paths)
        restrict_paths(hearing, site);
    if (is_any_path && site->has_limit_on_path)
        hearing->doubt = WHY_ANY_PATH;
    if (site->has_exact && !is_any_path && !hearing->allow)
        allow_exact(hearing, site);
    sites_visit_list(index, site->allowing.every_path, note_allow, hearing);
}

/* A server that reads %2F as a slash in the request would do so in the rule's path too. */
static bool holds_when_read_alike(const struct readings *readings, const char *pattern)
{
    for (size_t i = 1; i < readings->strict_count; i++) {
        const struct path_key key = key_of(&readings->all[i]);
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
    if (holds_when_read_alike(&hearing->subject->readings, rule->request->path))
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

static const struct rule *find_allow(struct hearing *hearing, struct path_key key,
                                     void (*on_site)(struct hearing *, const struct site *))
{
    hearing->key = key;
    visit_sites(hearing, on_site);
    hearing->allows_some_reading |= hearing->allow != NULL;
    return TAKE_PTR(hearing->allow);
}

/* Allows add up, so each reading may have another rule. Returns that of the spelled one, or NULL.
 */
static const struct rule *allow_readings(struct hearing *hearing, const struct readings *readings)
{
    const struct path_key spelled = key_of(readings->all);
    const struct rule *rule = find_allow(hearing, spelled, find_ordinary_allow);

    for (size_t i = 1; i < readings->strict_count && (rule || !hearing->allows_some_reading); i++)
        if (!find_allow(hearing, key_of(&readings->all[i]), find_ordinary_allow))
            rule = NULL;
    rule = rule ?: find_allow(hearing, spelled, find_ambiguous_allow);
    return readings->are_too_many || readings->leaves_root ? NULL : rule;
}

static struct request_decision malformed(const char *why)
{
    return (struct request_decision){{false, REASON_MALFORMED, POLICY_NO_RULE, false}, .why = why};
}

static struct request_decision decided(const struct hearing *hearing, const struct rule *rule)
{
    return (struct request_decision){.decision = decide_by(hearing->policy, rule)};
}

/* `plain` is what stands if no request rule allows it. */
static struct request_decision decide_by_path(struct hearing *hearing, struct policy_decision plain)
{
    const struct readings *readings = readings_of(hearing->subject);
    const struct rule *rule = allow_readings(hearing, readings);
    struct path_key shorter = key_of(readings->all);

    if (rule)
        return decided(hearing, rule);
    if (hearing->allows_some_reading)
        return malformed(readings->are_too_many ? WHY_TOO_MANY : WHY_AMBIGUOUS);
    if (--shorter.length && shorter.path[shorter.length] == '/' &&
        find_allow(hearing, shorter, find_ordinary_allow))
        return malformed(WHY_FINAL_SLASH);
    return (struct request_decision){.decision = plain};
}

static struct request_decision decide_part(const struct policy *policy, struct subject *subject)
{
    const struct policy_request *request = subject->request;
    struct policy_decision plain = decide_plain(policy, &request->target, request->port,
                                                request->is_tls ? WIRE_TLS : WIRE_HTTP);
    const bool is_fallback =
        plain.reason == REASON_ASK && rule_is_fallback(&policy->rules[plain.rule]);
    struct hearing hearing = {.subject = subject,
                              .policy = policy,
                              .needs_grant = plain.reason == REASON_ASK && !is_fallback};

    if (plain.reason == REASON_DENY_RULE)
        return (struct request_decision){.decision = plain};
    visit_sites(&hearing, hear_site);
    if (hearing.denial)
        return decided(&hearing, hearing.denial);
    if (hearing.doubt)
        return (struct request_decision){malformed(NULL).decision, hearing.doubt,
                                         .is_in_doubt = true};
    if (hearing.allow && !plain.allowed)
        return decided(&hearing, hearing.allow);

    /* The lookup of such a name was not held, so no one is asked. */
    if (is_fallback && hearing.has_site)
        plain = (struct policy_decision){false, REASON_NO_RULE, POLICY_NO_RULE, false};
    if (plain.allowed || !hearing.has_paths || subject->is_any_path)
        return (struct request_decision){.decision = plain};
    return decide_by_path(&hearing, plain);
}

static void lower(struct request_decision *own, struct request_decision limit, size_t first_rule)
{
    const enum reason before = own->decision.reason;

    decide_lower(&own->decision, limit.decision, first_rule);
    if (own->decision.reason != before)
        own->why = limit.why;
}

struct request_decision policy_decide_request(const struct policy *policy,
                                              const struct policy_request *request)
{
    CLEANUP(subject_clear) struct subject subject = {0};
    size_t first_rule = 0;

    subject_start(&subject, request);

    struct request_decision result = decide_part(policy, &subject);

    for (const struct policy *part = policy; part->ceiling; part = part->ceiling) {
        first_rule += policy_rule_count(part);
        lower(&result, decide_part(part->ceiling, &subject), first_rule);
    }
    if (!result.decision.allowed) {
        if (!result.why && (subject.method.is_any || subject.is_any_path) &&
            policy_inspects(policy, &request->target, request->port))
            result.why = subject.method.is_any ? WHY_ANY_METHOD : WHY_ANY_PATH;
        return result;
    }
    if (subject.has_too_many_caps)
        return (struct request_decision){{false, REASON_UPLOAD_CAP, POLICY_NO_RULE, false},
                                         .why = WHY_CAPS};
    result.zone = subject.limits.zone;
    memcpy(result.caps, subject.limits.caps, sizeof(result.caps));
    return result;
}
