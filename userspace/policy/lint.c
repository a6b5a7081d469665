#include "policy/lint.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/inet.h"
#include "policy/group.h"
#include "policy/guard.h"
#include "policy/inbound.h"
#include "policy/suffix.h"
#include "policy/syntax.h"
#include "policy/text.h"

#define DNS_OVER_TLS_PORT 853

/* What a search from the other side found for one rule. */
struct finding {
    bool in_hosts;
    struct address address; /* what the hosts file gives */
    const char *resolver;   /* a public resolver that the rule opens */
};

struct linter {
    const struct policy *policy;
    bool has_denial;          /* or a ceiling, which may have one */
    struct finding *findings; /* one for each rule */
    struct portmap broad; /* the first address rule that opens each port to much of the internet */
};

static struct finding *finding_of(const struct linter *linter, const struct rule *rule)
{
    return &linter->findings[rule - linter->policy->rules];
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

static bool ends_with_labels(const char *name, const char *suffix)
{
    const size_t length = strlen(name), size = strlen(suffix);

    return length >= size && strcmp(name + length - size, suffix) == 0 &&
           (length == size || name[length - size - 1] == '.');
}

static char *lint_hosts_name(const struct linter *linter, const struct rule *rule)
{
    const struct finding *finding = finding_of(linter, rule);

    if (rule->kind != RULE_NAME)
        return NULL;

    const bool is_localhost = ends_with_labels(rule->name, "localhost");

    if (!is_localhost && !finding->in_hosts)
        return NULL;

    AUTO_FREE char *ports = syntax_format_ports(&rule->ports);
    const bool is_host = is_localhost || address_is_loopback(&finding->address);

    return xasprintf(
        "programs find %s %s and send no lookup, so this rule never applies; write '%s %s%s'",
        rule->name, is_localhost ? "by themselves" : "in /etc/hosts",
        rule->action == ACTION_DENY ? "deny" : "allow",
        is_host ? "@host" : inet_format(&finding->address).text, ports);
}

static bool is_site_local(const char *name)
{
    static const char *const domains[] = {"internal", "local", "lan", "home.arpa"};

    for (size_t i = 0; i < ARRAY_SIZE(domains); i++)
        if (ends_with_labels(name, domains[i]))
            return true;
    return false;
}

static char *lint_private_name(const struct linter *linter, const struct rule *rule)
{
    if (rule->action != ACTION_ALLOW || rule->kind != RULE_NAME ||
        (rule->flags & RULE_FLAG_PRIVATE) || finding_of(linter, rule)->in_hosts ||
        strcmp(rule->name, "localhost") == 0)
        return NULL;

    const bool is_single = rule_is_plain_name(rule) && !strchr(rule->name, '.');

    if (is_single && (strcmp(rule->name, "all") == 0 || strcmp(rule->name, "any") == 0))
        return xasprintf(
            "this allows only a host named '%s'; write 'allow *' for every name, or 'allow @internet' for every public address",
            rule->name);
    if (!is_single && !is_site_local(rule->name))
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

static char *lint_hollow_denial(const struct linter *linter, const struct rule *rule)
{
    if (rule->action != ACTION_DENY || rule->kind != RULE_NAME)
        return NULL;
    for (size_t i = 0; i < rule->ports.count; i++) {
        const struct port_span *open =
            portmap_find_from(&linter->broad, rule->ports.spans[i].first);

        if (open && open->first <= rule->ports.spans[i].last)
            return xasprintf(
                "%s, and '%.400s' lets it connect; deny the addresses too, or allow names ('allow *') in place of that rule",
                portmap_is_full(&rule->ports)
                    ? "a program that knows the address needs no lookup"
                    : "denying some ports does not stop a program from looking the name up",
                linter->policy->rules[open->rule].text);
    }
    return NULL;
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

    if (!resolver)
        return NULL;
    return xasprintf(
        "%s serves DNS over HTTPS or TLS, which carries any lookup past the policy; add 'deny %s', and programs fall back to ordinary DNS",
        resolver, resolver);
}

static char *lint_proxy(const struct linter *linter, const struct rule *rule)
{
    (void)linter;
    /* 8080 and 8888 are as often plain web servers. */
    static const struct {
        uint16_t port;
        bool needs_name;
    } proxies[] = {{1080, false}, {3128, false}, {8118, false},
                   {9050, false}, {8080, true},  {8888, true}};

    for (size_t i = 0; rule->action == ACTION_ALLOW && i < ARRAY_SIZE(proxies); i++)
        if (lists_port(rule, IPPROTO_TCP, proxies[i].port) &&
            (!proxies[i].needs_name || (rule->name && strstr(rule->name, "proxy"))))
            return xasprintf(
                "port %u is usually a proxy, and all that a proxy reaches is then allowed; restrict the proxy itself, or allow the sites directly",
                proxies[i].port);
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

/* Whether `deny`, which matches one destination of `allow`, matches them all. */
static bool denies_throughout(const struct rule *deny, const struct rule *allow)
{
    if (deny->kind == RULE_PREFIX)
        return prefix_contains(&deny->prefix, &allow->prefix);
    if (deny->kind == RULE_PRIVATE)
        return guard_find(&allow->prefix, false).address_class == ADDRESS_PRIVATE;
    if (deny->kind == RULE_INTERNET)
        return allow->kind == RULE_NAME ? !(allow->flags & RULE_FLAG_PRIVATE)
                                        : allow->prefix.bits == ADDRESS_BITS;
    return true;
}

static char *lint_overruled(const struct linter *linter, const struct rule *rule)
{
    if (!linter->has_denial || rule->action != ACTION_ALLOW ||
        (rule->kind != RULE_PREFIX && !rule_is_plain_name(rule)))
        return NULL;

    const struct policy_target target = {rule->name, rule->name ? NULL : &rule->prefix.address,
                                         false};
    const uint32_t point = rule->ports.spans[0].first;
    const struct policy_decision decision =
        policy_decide(linter->policy, &target, (uint8_t)(point >> 16), (uint16_t)point);

    if (decision.reason != REASON_DENY_RULE)
        return NULL;

    size_t number = decision.rule;
    const struct policy *part = policy_part_with(linter->policy, &number);
    const struct rule *deny = &part->rules[number];
    AUTO_FREE char *origin = policy_rule_origin(linter->policy, decision.rule);

    if (!portmap_covers(&deny->ports, &rule->ports) || !denies_throughout(deny, rule))
        return NULL;
    return xasprintf(
        "this rule never applies, because '%.400s' (%s) wins whatever the order; narrow that rule or remove this one",
        deny->text, origin);
}

static char *lint_inbound(const struct linter *linter, const struct rule *rule)
{
    if (rule->kind != RULE_INBOUND || rule->action != ACTION_ALLOW ||
        !inbound_is_closed(linter->policy))
        return NULL;
    return xstrdup(
        "this rule never applies, because 'inbound none' wins whatever the order; remove one of them");
}

static char *lint_quiet(const struct linter *linter, const struct rule *rule)
{
    (void)linter;
    if (rule->kind != RULE_QUIET || *rule->name)
        return NULL;
    return xstrdup(
        "a bare * keeps every denied name from 'run' and --fail-on-deny; list the names that you expect");
}

/* Each returns a warning for the caller to free, or NULL. */
static char *(*const lints[])(const struct linter *, const struct rule *) = {
    lint_hosts_name,    lint_private_name, lint_dns_port, lint_hollow_denial,
    lint_public_suffix, lint_resolver,     lint_proxy,    lint_metadata,
    lint_overruled,     lint_inbound,      lint_quiet,
};

struct hosts_entry {
    const struct linter *linter;
    struct address address;
};

static void mark_in_hosts(const struct rule *rule, void *context)
{
    const struct hosts_entry *entry = context;
    struct finding *finding = finding_of(entry->linter, rule);

    if (!rule_is_plain_name(rule) || finding->in_hosts)
        return;
    for (size_t i = 0; i < group_size(rule); i++) {
        finding[i].in_hosts = true;
        finding[i].address = entry->address;
    }
}

static void find_hosts_names(const struct linter *linter, const char *path)
{
    AUTO_FREE char *text = NULL;

    if (file_read_at(AT_FDCWD, path, (size_t)POLICY_MAX_MEGABYTES << 20, &text, NULL) < 0)
        return;
    for (char *rest = text, *line; (line = policy_text_take_line(&rest));) {
        struct hosts_entry entry = {.linter = linter};
        struct scanner scanner;
        struct word word;

        scanner_start(&scanner, line);
        if (scanner_word(&scanner, &word) < 0 || inet_parse(word.text, &entry.address) < 0)
            continue;
        while (scanner_word(&scanner, &word) == 0 && *word.text)
            name_index_visit(&linter->policy->names, NULL, word.text, mark_in_hosts, &entry);
    }
}

/* A rule that opens every name or a whole network has a larger problem than one resolver. */
static void mark_resolver(const struct linter *linter, const char *resolver, uint16_t port)
{
    struct address address;
    const bool is_address = inet_parse(resolver, &address) == 0;
    const struct policy_target target = {is_address ? NULL : resolver, is_address ? &address : NULL,
                                         false};
    const struct policy_decision decision =
        policy_decide(linter->policy, &target, IPPROTO_TCP, port);

    if (!decision.allowed)
        return;

    const struct rule *rule = &linter->policy->rules[decision.rule];

    if (rule->kind == RULE_NAME ? *rule->name != '\0' : rule->prefix.bits == ADDRESS_BITS)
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

static bool is_broad(const struct rule *rule)
{
    if (rule->action != ACTION_ALLOW)
        return false;
    return rule->kind == RULE_INTERNET ||
           (rule->kind == RULE_PREFIX && rule->prefix.bits <= ADDRESS_BITS - 8 &&
            guard_find(&rule->prefix, false).address_class == ADDRESS_PUBLIC);
}

static void find_broad_rules(struct linter *linter)
{
    for (size_t i = 0; i < linter->policy->rule_count; i++)
        if (is_broad(&linter->policy->rules[i]))
            group_append_firsts(&linter->broad, &linter->policy->rules[i], i);
    portmap_join_firsts(&linter->broad);
}

struct warning {
    const struct rule *rule;
    size_t lint;
    char *message;
};

static int compare_warnings(const void *left, const void *right)
{
    const struct warning *a = left, *b = right;
    const int order = rule_compare_origins(a->rule, b->rule);

    return order ? order : (a->lint > b->lint) - (a->lint < b->lint);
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

void policy_lint(const struct policy *policy, const char *hosts,
                 const struct policy_reporter *reporter)
{
    AUTO_FREE struct finding *findings = xcalloc(policy->rule_count, sizeof(*findings));
    struct linter linter = {.policy = policy, .has_denial = policy->ceiling, .findings = findings};
    AUTO_FREE struct warning *warnings = NULL;
    size_t count = 0;

    find_hosts_names(&linter, hosts);
    find_resolvers(&linter);
    find_broad_rules(&linter);
    for (size_t i = 0; i < policy->rule_count; i++)
        linter.has_denial = linter.has_denial || policy->rules[i].action == ACTION_DENY;
    for (size_t i = 0; i < policy->rule_count; i++) {
        for (size_t lint = 0; lint < ARRAY_SIZE(lints); lint++) {
            char *message = lints[lint](&linter, &policy->rules[i]);

            if (message)
                APPEND(warnings, count, (struct warning){&policy->rules[i], lint, message});
        }
    }
    portmap_clear(&linter.broad);

    if (warnings)
        qsort(warnings, count, sizeof(*warnings), compare_warnings);
    for (size_t i = 0; i < count; i++) {
        report(policy, &warnings[i], reporter);
        free(warnings[i].message);
    }
}
