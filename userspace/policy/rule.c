#include "policy/rule.h"

#include <ctype.h>
#include <netinet/in.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/options.h"
#include "policy/policy.h"
#include "policy/syntax.h"
#include "policy/text.h"

static const char *const verbs[] = {
    [ACTION_ALLOW] = "allow", [ACTION_DENY] = "deny", [ACTION_ASK] = "ask"};

const char *policy_verb(enum action action)
{
    return verbs[action];
}

enum action rule_verb(const char *word)
{
    for (enum action action = ACTION_ALLOW; action < ARRAY_SIZE(verbs); action++)
        if (strcmp(word, verbs[action]) == 0)
            return action;
    return ACTION_NONE;
}

static bool allows_name(const struct rule *rule)
{
    return rule->action != ACTION_DENY && rule->kind == RULE_NAME;
}

static void add_port(struct rule *rule, uint8_t protocol, uint16_t port)
{
    portmap_append(&rule->ports, PORT_POINT(protocol, port), PORT_POINT(protocol, port),
                   rule->action);
}

/* A protocol that came with no ports. */
static int add_bare_protocol(struct scanner *scanner, const char *at, uint8_t protocol,
                             struct rule *rule)
{
    const char *name = protocol == IPPROTO_TCP ? "tcp" : "udp";

    if (protocol != IPPROTO_ICMP && allows_name(rule))
        return scanner_fail(
            scanner, at,
            "'%s' needs port numbers after a name; write '%s 443', or '%s any' for every port",
            name, name, name);
    syntax_add_protocol(rule, protocol);
    return 0;
}

static int parse_ports(struct scanner *scanner, uint8_t protocol, struct rule *rule)
{
    if (protocol == IPPROTO_ICMP)
        return scanner_fail(scanner, scanner->next, "icmp has no ports; remove them");
    return syntax_ports(scanner, protocol, rule);
}

/* Reads the protocol of "host:123 udp", if there is one. */
static uint8_t take_protocol(struct scanner *scanner)
{
    const char *start = scanner->next;
    struct word word;
    const uint8_t protocol = scanner_word(scanner, &word) < 0 ? 0 : syntax_protocol(word.text);

    if (protocol && protocol != IPPROTO_ICMP && !syntax_at_ports(scanner))
        return protocol;
    scanner->next = start;
    return 0;
}

static int parse_attached_list(struct scanner *scanner, const struct attached_ports *attached,
                               struct rule *rule)
{
    const uint8_t protocol = attached->protocol ? attached->protocol : take_protocol(scanner);
    const char *resume = scanner->next;

    scanner->next = attached->list;
    if (parse_ports(scanner, protocol ? protocol : IPPROTO_TCP, rule) < 0)
        return -EINVAL;
    /* "host:22, 443" runs past its word. */
    if (scanner->next < resume)
        scanner->next = resume;
    return 0;
}

static int add_attached(struct scanner *scanner, const char *at,
                        const struct attached_ports *attached, struct rule *rule)
{
    if (attached->path) {
        AUTO_FREE char *host = rule_destination(rule);

        return scanner_fail(
            scanner, attached->path,
            "only an https:// or http:// URL can have a path; remove the path if you mean all of %s",
            host);
    }
    if (attached->list)
        return parse_attached_list(scanner, attached, rule);
    if (attached->implied)
        add_port(rule, IPPROTO_TCP, attached->implied);
    return attached->protocol ? add_bare_protocol(scanner, at, attached->protocol, rule) : 0;
}

static int fail_unknown(struct scanner *scanner, const struct word *word)
{
    static const char *const known[] = {"tcp",    "udp",    "icmp",  "private",
                                        "opaque", "upload", "shared"};
    const char *text = word->text,
               *ports = strpbrk(text, "/:=") ? strpbrk(text, "0123456789") : NULL;

    if (isdigit((unsigned char)*text) && !text[strspn(text, "0123456789,-")])
        return scanner_fail(
            scanner, word->at,
            "'%.40s' needs a protocol before it, or a comma to join a list; write 'tcp %.40s'",
            text, text);
    if (ports && !strchr(text, '.') && (strstr(text, "tcp") || strstr(text, "udp")))
        return scanner_fail(
            scanner, word->at, "write the protocol, a space and the ports: '%s %.*s'",
            strstr(text, "tcp") ? "tcp" : "udp", (int)strspn(ports, "0123456789,-"), ports);
    if (strcmp(text, "exact") == 0)
        return scanner_fail(
            scanner, word->at,
            "'exact' is for a URL, like 'allow GET https://example.com/a?b=1 exact'");
    if (strchr(text, '.') || strstr(text, "::") || *text == '@' || rule_verb(text))
        return scanner_fail(scanner, word->at,
                            "a rule has one destination; start a new line for '%.300s'", text);
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (policy_text_resembles(text, known[i]))
            return scanner_fail(scanner, word->at, "unknown word '%s'; did you mean '%s'?", text,
                                known[i]);
    return scanner_fail(
        scanner, word->at,
        "unknown word '%.40s'; after the destination come 'tcp PORTS', 'udp PORTS', 'icmp' and the options 'private', 'tls', 'http', 'opaque', 'upload SIZE', 'zone NAME' and 'shared', and a comment starts with #",
        text);
}

static int parse_clause(struct scanner *scanner, bool has_attached, struct rule *rule)
{
    struct word word;

    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;
    if (options_has(word.text))
        return options_parse(scanner, &word, rule);

    const uint8_t protocol = syntax_protocol(word.text);

    if (!protocol)
        return fail_unknown(scanner, &word);
    if (has_attached)
        return scanner_fail(
            scanner, word.at,
            "the destination already gives a port; write the host alone and then every port, like 'example.com tcp 22,443'");
    if (syntax_at_ports(scanner))
        return parse_ports(scanner, protocol, rule);
    return add_bare_protocol(scanner, word.at, protocol, rule);
}

#define DESTINATION_SIZE (NAME_SIZE + sizeof("*."))

static char *put_destination(char *out, const struct rule *rule)
{
    static const char *const scopes[] = {
        [SCOPE_SELF] = "", [SCOPE_BELOW] = "*.", [SCOPE_BOTH] = "."};

    if (rule->kind == RULE_PREFIX)
        return stpcpy(out, prefix_format(&rule->prefix).text);
    if (!rule->name)
        return stpcpy(out, syntax_class_name(rule->kind));
    return stpcpy(stpcpy(out, *rule->name ? scopes[rule->scope] : "*"), rule->name);
}

char *rule_destination(const struct rule *rule)
{
    char text[DESTINATION_SIZE];

    put_destination(text, rule);
    return xstrdup(text);
}

static void format_request(struct rule *rule)
{
    char host[DESTINATION_SIZE], options[OPTIONS_TEXT_SIZE];

    put_destination(host, rule);
    options_format(rule, options);

    AUTO_FREE char *request = request_pattern_format(rule->request, host);

    free(rule->text);
    rule->text = xasprintf("%s %s%s", verbs[rule->action], request, options);
}

static void format_plain(struct rule *rule)
{
    char head[sizeof("allow ") + DESTINATION_SIZE], tail[OPTIONS_TEXT_SIZE];
    AUTO_FREE char *ports = syntax_format_ports(&rule->ports);

    put_destination(stpcpy(stpcpy(head, verbs[rule->action]), " "), rule);
    options_format(rule, tail);
    rule->text = xreallocarray(rule->text, strlen(head) + strlen(ports) + strlen(tail) + 1, 1);
    stpcpy(stpcpy(stpcpy(rule->text, head), ports), tail);
}

void rule_format(struct rule *rule)
{
    (rule->request ? format_request : format_plain)(rule);
}

static bool has_tcp(const struct rule *rule)
{
    struct port_span tcp = {.first = TCP_FIRST, .last = TCP_LAST};

    return portmap_overlaps(&rule->ports, &(struct portmap){&tcp, 1});
}

static bool has_tcp_port(const struct rule *rule, uint16_t port)
{
    return portmap_find(&rule->ports, PORT_POINT(IPPROTO_TCP, port));
}

static bool has_only_tls_ports(const struct rule *rule)
{
    for (size_t i = 0; i < rule->ports.count; i++) {
        const struct port_span *span = &rule->ports.spans[i];

        if (span->first != span->last ||
            (span->first != TCP_FIRST + HTTPS_PORT && span->first != TCP_FIRST + HTTPS_ALT_PORT))
            return false;
    }
    return true;
}

/*
 * Plain HTTP stays unchecked on a port that usually is: such a URL often names a proxy or a gRPC
 * server, and their clients send no `Host` with its name.
 */
void rule_expect_wire(struct rule *rule, enum wire wire)
{
    const bool has_tls_port = has_tcp_port(rule, HTTPS_PORT) || has_tcp_port(rule, HTTPS_ALT_PORT);

    if (!allows_name(rule) || rule->flags & RULE_FLAGS_WIRE || !has_tcp(rule))
        return;
    if (wire == WIRE_TLS && !has_only_tls_ports(rule))
        rule->flags |= RULE_FLAG_TLS;
    if (wire == WIRE_HTTP && has_tls_port)
        rule->flags |= RULE_FLAG_HTTP;
    if (wire == WIRE_NAMELESS && (has_tls_port || has_tcp_port(rule, HTTP_PORT)))
        rule->flags |= RULE_FLAG_OPAQUE;
}

static int parse_plain(struct scanner *scanner, struct rule *rule)
{
    const enum action action = rule->action;
    const char *at = scanner->next;
    struct attached_ports attached;

    if (syntax_destination(scanner, rule, &attached) < 0 ||
        add_attached(scanner, at, &attached, rule) < 0)
        return -EINVAL;

    if (action == ACTION_ASK && rule->kind != RULE_NAME)
        return scanner_fail(
            scanner, at,
            "'ask' holds a lookup, so it needs a name; for an address write 'allow', or use 'egressctl grant'");

    const bool has_attached = rule->ports.count > 0;

    while (!scanner_at_end(scanner))
        if (parse_clause(scanner, has_attached, rule) < 0)
            return -EINVAL;

    if (rule->ports.count == 0 && allows_name(rule))
        add_port(rule, IPPROTO_TCP, HTTPS_PORT);
    else if (rule->ports.count == 0)
        portmap_append(&rule->ports, 0, PORT_POINT_LAST, action);
    portmap_join(&rule->ports);
    rule_expect_wire(rule, attached.wire);
    if (rule->flags & (RULE_FLAG_TLS | RULE_FLAG_HTTP) && !has_tcp(rule))
        return scanner_fail(
            scanner, at,
            "the name is checked on TCP alone; remove 'tls' or 'http', or add TCP ports");
    return 0;
}

int rule_parse(struct scanner *scanner, enum action action, struct rule *rule)
{
    rule->action = action;
    if ((syntax_at_request(scanner) ? syntax_request : parse_plain)(scanner, rule) < 0)
        return -EINVAL;
    rule_format(rule);
    return 0;
}

int rule_parse_name_statement(struct scanner *scanner, enum rule_kind kind, struct rule *rule)
{
    const char *keyword = kind == RULE_QUIET ? "quiet" : "inspect";
    const char *example = kind == RULE_QUIET ? "telemetry.example.com" : "api.example.com";
    struct attached_ports attached;

    if (scanner_at_end(scanner))
        return scanner_fail(scanner, scanner->next, "'%s' needs a name, like '%s %s'", keyword,
                            keyword, example);

    const char *at = scanner->next;

    if (syntax_destination(scanner, rule, &attached) < 0)
        return -EINVAL;
    if (rule->kind != RULE_NAME || attached.list || attached.implied || attached.protocol ||
        attached.path)
        return scanner_fail(scanner, at,
                            "'%s' takes a name, and no address, port or URL; write it like '%s %s'",
                            keyword, keyword, example);
    if (!scanner_at_end(scanner))
        return scanner_fail(
            scanner, scanner->next,
            "'%s' takes one name, with no ports or options; start a new line for another name",
            keyword);

    AUTO_FREE char *name = rule_destination(rule);

    rule->kind = kind;
    rule->text = xasprintf("%s %s", keyword, name);
    return 0;
}

struct rule rule_as_name_rule(const struct rule *rule, struct port_span *span)
{
    const uint32_t point = PORT_POINT(IPPROTO_TCP, rule->request->port);
    struct rule implied = *rule;

    *span = (struct port_span){.first = point, .last = point, .action = rule->action};
    implied.kind = RULE_NAME;
    implied.request = NULL;
    implied.ports = (struct portmap){span, 1};
    implied.flags &= ~RULE_FLAG_UPLOAD;
    implied.flags |= RULE_FLAG_IMPLIED | (rule->request->is_tls ? RULE_FLAG_TLS : RULE_FLAG_HTTP);
    return implied;
}

struct rule rule_copy(const struct rule *rule)
{
    struct rule copy = *rule;

    copy.group = NULL;
    copy.text = xstrdup(rule->text);
    copy.name = rule->name ? xstrdup(rule->name) : NULL;
    copy.zone = rule->zone ? xstrdup(rule->zone) : NULL;
    copy.secret = rule->secret ? xstrdup(rule->secret) : NULL;
    copy.header = rule->header ? xstrdup(rule->header) : NULL;
    copy.request = rule->request ? request_pattern_copy(rule->request, NULL) : NULL;
    copy.ports = (struct portmap){0};
    portmap_append_all(&copy.ports, &rule->ports);
    return copy;
}

void rule_clear(struct rule *rule)
{
    free(rule->text);
    free(rule->name);
    free(rule->zone);
    free(rule->secret);
    free(rule->header);
    free(rule->request);
    portmap_clear(&rule->ports);
    *rule = (struct rule){0};
}

bool rule_is_fallback(const struct rule *rule)
{
    return rule->action == ACTION_ASK && !*rule->name;
}

bool rule_same_destination(const struct rule *a, const struct rule *b)
{
    if (a->kind != b->kind || a->scope != b->scope)
        return false;
    return a->name ? strcmp(a->name, b->name) == 0 : prefix_compare(&a->prefix, &b->prefix) == 0;
}

bool rule_is_plain_name(const struct rule *rule)
{
    return rule->name && rule->scope == SCOPE_SELF && !strpbrk(rule->name, "*?");
}

char *rule_sample_name(const struct rule *rule)
{
    return rule->scope & SCOPE_BELOW ? xasprintf(*rule->name ? "a.%s" : "a%s", rule->name)
                                     : xstrdup(rule->name);
}

bool rule_covers_names(const struct rule *wider, const struct rule *rule)
{
    const size_t length = strlen(rule->name), suffix = strlen(wider->name);

    if (rule_is_plain_name(rule))
        return true;
    if (strcmp(wider->name, rule->name) == 0)
        return (wider->scope & rule->scope) == rule->scope;
    return wider->scope & SCOPE_BELOW &&
           (suffix == 0 || (suffix < length && rule->name[length - suffix - 1] == '.' &&
                            strcmp(rule->name + length - suffix, wider->name) == 0));
}

bool rule_spells_name(const struct rule *rule, const char *name)
{
    return rule->name && rule->scope & SCOPE_SELF && strcmp(rule->name, name) == 0 &&
           !strpbrk(name, "*?");
}

int rule_compare_origins(const struct rule *a, const struct rule *b)
{
    if (a->source != b->source)
        return a->source < b->source ? -1 : 1;
    return (a->line > b->line) - (a->line < b->line);
}
