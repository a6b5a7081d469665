#include "policy/lint.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/dns_name.h"
#include "base/file.h"
#include "base/inet.h"
#include "policy/group.h"
#include "policy/guard.h"
#include "policy/inbound.h"
#include "policy/lint_request.h"
#include "policy/secrets_lint.h"
#include "policy/suffix.h"
#include "policy/text.h"
#include "policy/veto.h"

#define DNS_OVER_TLS_PORT 853

/* What a search from the other side found for one rule. */
struct finding {
    bool in_hosts;
    const char *resolver; /* a public resolver that the rule opens */
};

struct linter {
    const struct policy *policy;
    bool has_denial;          /* or a ceiling, which may have one */
    struct finding *findings; /* one for each rule */
    struct veto_search *vetoes;
};

static struct finding *finding_of(const struct linter *linter, const struct rule *rule)
{
    return &linter->findings[rule->flags & RULE_FLAG_IMPLIED ? rule->implied_by
                                                             : rule - linter->policy->rules];
}

/* Whether the rule singles the port out, as a range does not. */
static bool lists_port(const struct rule *rule, uint8_t protocol, uint16_t port)
{
    for (size_t i = 0; i < rule->ports.count; i++)
        if (rule->ports.spans[i].first == PORT_POINT(protocol, port) &&
            rule->ports.spans[i].last == PORT_POINT(protocol, port))
            return true;
    return false;
}

/* Such a name needs no `private`. Container engines write the last two into a hosts file. */
static bool is_hosts_name(const struct linter *linter, const struct rule *rule)
{
    return rule_is_plain_name(rule) &&
           (finding_of(linter, rule)->in_hosts || strcmp(rule->name, "host.docker.internal") == 0 ||
            strcmp(rule->name, "host.containers.internal") == 0);
}

static char *lint_below_localhost(const struct linter *linter, const struct rule *rule)
{
    (void)linter;
    if (rule->action != ACTION_ALLOW || rule->kind != RULE_NAME || rule_is_plain_name(rule) ||
        !dns_name_is_localhost(rule->name))
        return NULL;
    return xstrdup(
        "curl and browsers send no lookup for a name below localhost, so a wildcard does not cover them; spell each name out, or allow @host on these ports");
}

static char *lint_private_name(const struct linter *linter, const struct rule *rule)
{
    if (rule->action != ACTION_ALLOW || rule->kind != RULE_NAME ||
        (rule->flags & RULE_FLAG_PRIVATE) || dns_name_is_localhost(rule->name) ||
        is_hosts_name(linter, rule))
        return NULL;

    const bool is_single = rule_is_plain_name(rule) && !strchr(rule->name, '.');

    if (is_single && (strcmp(rule->name, "all") == 0 || strcmp(rule->name, "any") == 0))
        return xasprintf(
            "this allows only a host named '%s'; write 'allow *' for every name, or 'allow @internet' for every public address",
            rule->name);

    /* With a label before it, so that `*.com` is not taken for a single label. */
    AUTO_FREE char *below = xasprintf("a.%s", rule->name);

    if (!is_single && !dns_name_is_site_local(below))
        return NULL;
    return xasprintf(
        "%s usually has a private address, which this rule does not open; write '%s private'",
        is_single ? "a single-label name" : "a name in this domain", rule->text);
}

static char *lint_dns_port(const struct linter *linter, const struct rule *rule)
{
    (void)linter;
    if (!lists_port(rule, IPPROTO_TCP, DNS_PORT) && !lists_port(rule, IPPROTO_UDP, DNS_PORT))
        return NULL;
    return xstrdup(
        "port 53 always goes to egressctl's resolver, so a rule for it does nothing; write rules for the names, and choose the upstream server with --resolver");
}

static char *lint_public_suffix(const struct linter *linter, const struct rule *rule)
{
    (void)linter;
    if (rule->action != ACTION_ALLOW || rule->kind != RULE_NAME)
        return NULL;
    if (!*rule->name)
        return xstrdup(
            "a bare * allows every name, so data can go to any site and out in any lookup; list the names that you need");
    if (!suffix_reaches_strangers(rule))
        return NULL;
    return xstrdup(
        "this wildcard is over a public suffix, where anyone can get a name and receive data; list the names that you need");
}

static char *lint_resolver(const struct linter *linter, const struct rule *rule)
{
    const char *resolver = finding_of(linter, rule)->resolver;

    if (!resolver || rule->request)
        return NULL;
    return xasprintf(
        "%s serves DNS over HTTPS or TLS, which carries any lookup past the policy; add 'deny %s', and programs fall back to ordinary DNS",
        resolver, resolver);
}

static char *lint_proxy(const struct linter *linter, const struct rule *rule)
{
    (void)linter;
    for (size_t i = 0; rule->action == ACTION_ALLOW && i < rule->ports.count; i++) {
        const uint16_t port = (uint16_t)rule->ports.spans[i].first;

        if (hint_is_proxy(rule->name, port) && lists_port(rule, IPPROTO_TCP, port))
            return xasprintf(
                "port %u is usually a proxy, and all that a proxy reaches is then allowed; remove this rule, allow the sites themselves, and name the proxy with --proxy",
                port);
    }
    return NULL;
}

static char *lint_metadata(const struct linter *linter, const struct rule *rule)
{
    (void)linter;
    if (rule->action != ACTION_ALLOW || rule->kind != RULE_PREFIX ||
        guard_find(&rule->prefix, false).address_class != ADDRESS_METADATA)
        return NULL;
    return xstrdup(
        "this opens link-local or cloud metadata addresses, which can hand out the host's credentials; give the workload credentials of its own instead");
}

/* Most rules pass at their first port, which is far cheaper to see than that one never does. */
static bool plainly_applies(const struct linter *linter, const struct rule *rule)
{
    const struct policy_target target = {rule->name, rule->name ? NULL : &rule->prefix.address,
                                         false, false};

    if (rule->request)
        return lint_request_plainly_applies(linter->policy, rule);
    if (rule->kind != RULE_PREFIX && !rule_is_plain_name(rule))
        return false;
    if (rule->name && linter->policy->ceiling &&
        policy_decide_lookup(linter->policy, rule->name).beyond_ceiling)
        return false;

    const uint32_t point = rule->ports.spans[0].first;

    return policy_decide(linter->policy, &target, (uint8_t)(point >> 16), (uint16_t)point).allowed;
}

static char *lint_overruled(const struct linter *linter, const struct rule *rule)
{
    if (!linter->has_denial || rule->action == ACTION_DENY ||
        (rule->kind > RULE_NAME && !rule->request) || rule->flags & RULE_FLAG_IMPLIED ||
        plainly_applies(linter, rule))
        return NULL;

    const bool is_local = is_hosts_name(linter, rule) ||
                          (rule_is_plain_name(rule) && dns_name_is_site_local(rule->name));
    const struct veto veto = veto_find(linter->vetoes, rule, is_local);

    if (!veto.is_found)
        return NULL;
    if (veto.denial == POLICY_NO_RULE)
        return xstrdup(
            "this rule is beyond the ceiling, and so opens nothing; remove it, or have the ceiling widened");

    AUTO_FREE char *denial = policy_rule_text(linter->policy, veto.denial);
    AUTO_FREE char *origin = policy_rule_origin(linter->policy, veto.denial);

    return xasprintf(
        "this rule never applies, because '%.400s' (%s) wins whatever the order; narrow that rule or remove this one",
        denial, origin);
}

static bool admits_any_of(const struct policy *ceiling, const struct prefix *peers)
{
    const size_t next = prefix_set_count_up_to(&ceiling->peers, peers);

    return !ceiling->inbound.count || prefix_set_find(&ceiling->peers, peers) ||
           (next < ceiling->peers.count &&
            prefix_contains(peers, &ceiling->peers.nodes[next].prefix));
}

static char *lint_inbound(const struct linter *linter, const struct rule *rule)
{
    if (rule->kind != RULE_INBOUND || rule->action != ACTION_ALLOW)
        return NULL;
    if (inbound_is_closed(linter->policy))
        return xstrdup(
            "this rule never applies, because 'inbound none' wins whatever the order; remove one of them");
    for (const struct policy *part = linter->policy->ceiling; part; part = part->ceiling)
        if (!admits_any_of(part, &rule->prefix))
            return xstrdup(
                "the ceiling admits none of these peers; remove them, or have the ceiling widened");
    return NULL;
}

static char *lint_quiet(const struct linter *linter, const struct rule *rule)
{
    (void)linter;
    if (rule->kind != RULE_QUIET || *rule->name)
        return NULL;
    return xstrdup(
        "a bare * keeps every denied name from 'run' and --fail-on-deny; list the names that you expect");
}

static char *lint_requests(const struct linter *linter, const struct rule *rule)
{
    return rule->request ? lint_request(linter->policy, rule) : NULL;
}

/* Each returns a warning for the caller to free, or NULL. */
static char *(*const lints[])(const struct linter *, const struct rule *) = {
    lint_below_localhost, lint_private_name, lint_dns_port, lint_public_suffix,
    lint_resolver,        lint_proxy,        lint_metadata, lint_overruled,
    lint_inbound,         lint_quiet,        lint_requests,
};

static void mark_in_hosts(const struct rule *rule, void *linter)
{
    if (!rule_is_plain_name(rule) || finding_of(linter, rule)->in_hosts)
        return;
    for (size_t i = 0; i < group_size(rule); i++)
        finding_of(linter, rule + i)->in_hosts = true;
}

static void find_hosts_names(struct linter *linter, const char *path)
{
    AUTO_FREE char *text = NULL;

    if (file_read_at(AT_FDCWD, path, (size_t)POLICY_MAX_MEGABYTES << 20, &text, NULL) < 0)
        return;
    for (char *rest = text, *line; (line = policy_text_take_line(&rest));) {
        struct address address;
        struct scanner scanner;
        struct word word;

        scanner_start(&scanner, line);
        if (scanner_word(&scanner, &word) < 0 || inet_parse(word.text, &address) < 0)
            continue;
        while (scanner_word(&scanner, &word) == 0 && *word.text)
            name_index_visit(&linter->policy->names, &linter->policy->sites.implied_names,
                             word.text, mark_in_hosts, linter);
    }
}

/* A rule that opens every name or a whole network has a larger problem than one resolver. */
static void mark_resolver(const struct linter *linter, const char *resolver, uint16_t port)
{
    struct address address;
    const bool is_address = inet_parse(resolver, &address) == 0;
    const struct policy_target target = {is_address ? NULL : resolver, is_address ? &address : NULL,
                                         false, false};
    const struct policy_decision decision =
        policy_decide(linter->policy, &target, IPPROTO_TCP, port);

    if (!decision.allowed)
        return;

    const struct rule *rule = &linter->policy->rules[decision.rule];

    if (rule->name ? *rule->name != '\0' : rule->prefix.bits == ADDRESS_BITS)
        finding_of(linter, rule)->resolver = resolver;
}

static void find_resolvers(const struct linter *linter)
{
    static const char *const resolvers[] = {
        "dns.google",
        "dns.google.com",
        "cloudflare-dns.com",
        "mozilla.cloudflare-dns.com",
        "chrome.cloudflare-dns.com",
        "one.one.one.one",
        "dns.quad9.net",
        "doh.opendns.com",
        "dns.nextdns.io",
        "dns.adguard-dns.com",
        "doh.cleanbrowsing.org",
        "dns.alidns.com",
        "doh.pub",
        "1.1.1.1",
        "1.0.0.1",
        "8.8.8.8",
        "8.8.4.4",
        "9.9.9.9",
        "2606:4700:4700::1111",
        "2001:4860:4860::8888",
    };

    for (size_t i = 0; i < ARRAY_SIZE(resolvers); i++) {
        mark_resolver(linter, resolvers[i], HTTPS_PORT);
        mark_resolver(linter, resolvers[i], DNS_OVER_TLS_PORT);
    }
}

struct warning {
    const struct rule *rule;
    size_t order;
    char *message;
};

struct warnings {
    struct warning *all;
    size_t count;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): the message is taken. */
static void add_warning(const struct rule *rule, char *message, void *context)
{
    struct warnings *warnings = context;
    const struct warning warning = {rule, warnings->count, message};

    APPEND(warnings->all, warnings->count, warning);
}

static int compare_warnings(const void *left, const void *right)
{
    const struct warning *a = left, *b = right;
    const int order = rule_compare_origins(a->rule, b->rule);

    return order ? order : (a->order > b->order) - (a->order < b->order);
}

static void report(const struct policy *policy, const struct warning *warning,
                   const struct policy_reporter *reporter)
{
    const struct policy_diagnostic diagnostic = {
        .is_warning = true,
        .file = policy->sources[warning->rule->source],
        .line = warning->rule->line,
        .column = warning->rule->column,
        .message = warning->message,
        .text = warning->rule->text,
    };

    reporter->report(&diagnostic, reporter->context);
}

void policy_lint(const struct policy *policy, const char *hosts, struct host_test host,
                 const struct policy_reporter *reporter)
{
    AUTO_FREE struct finding *findings = xcalloc(policy->rule_count, sizeof(*findings));
    struct veto_search vetoes = {policy, host, 0};
    struct linter linter = {policy, policy->ceiling, findings, &vetoes};
    struct warnings warnings = {0};

    find_hosts_names(&linter, hosts);
    find_resolvers(&linter);
    for (size_t i = 0; i < policy->rule_count; i++)
        linter.has_denial = linter.has_denial || policy->rules[i].action == ACTION_DENY;

    /* What is said of a name is said once, and not for each of its URLs. */
    for (size_t i = 0; i < policy->rule_count + policy->sites.implied_count; i++) {
        const struct rule *rule = i < policy->rule_count
                                      ? &policy->rules[i]
                                      : &policy->sites.implied[i - policy->rule_count];

        for (size_t lint = 0; lint < ARRAY_SIZE(lints); lint++) {
            char *message = lints[lint](&linter, rule);

            if (message)
                add_warning(rule, message, &warnings);
        }
    }
    secrets_lint(policy, add_warning, &warnings);

    if (!warnings.all)
        return;
    qsort(warnings.all, warnings.count, sizeof(*warnings.all), compare_warnings);
    for (size_t i = 0; i < warnings.count; i++) {
        report(policy, &warnings.all[i], reporter);
        free(warnings.all[i].message);
    }
    free(warnings.all);
}
