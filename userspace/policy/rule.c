#include "policy/rule.h"

#include <ctype.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/param.h>

#include "policy/syntax.h"
#include "policy/text.h"
#include "util/alloc.h"
#include "util/cleanup.h"

#define TCP_FIRST PORT_POINT(IPPROTO_TCP, 0)
#define TCP_LAST PORT_POINT(IPPROTO_TCP, UINT16_MAX)

static const char *const verbs[] = {[ACTION_ALLOW] = "allow", [ACTION_DENY] = "deny"};

/* In the order of the normal form. One with no flag is reserved, and refused. */
static const struct option_word {
    const char *word;
    enum rule_flag flag;
} options[] = {
    {"private", RULE_FLAG_PRIVATE},
    {"tls", RULE_FLAG_TLS},
    {"http", RULE_FLAG_HTTP},
    {"opaque", RULE_FLAG_OPAQUE},
    {.word = "upload"},
    {.word = "zone"},
    {.word = "shared"},
};

enum action rule_verb(const char *word)
{
    if (strcmp(word, verbs[ACTION_ALLOW]) == 0)
        return ACTION_ALLOW;
    return strcmp(word, verbs[ACTION_DENY]) == 0 ? ACTION_DENY : ACTION_NONE;
}

static bool allows_name(const struct rule *rule)
{
    return rule->action == ACTION_ALLOW && rule->kind == RULE_NAME;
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
            "a rule cannot have a URL's path, since it covers the whole host; remove the path if you mean all of %s",
            host);
    }
    if (attached->list)
        return parse_attached_list(scanner, attached, rule);
    if (attached->implied)
        add_port(rule, IPPROTO_TCP, attached->implied);
    return attached->protocol ? add_bare_protocol(scanner, at, attached->protocol, rule) : 0;
}

static int apply_option(struct scanner *scanner, const struct word *word,
                        const struct option_word *option, struct rule *rule)
{
    if (!option->flag)
        return scanner_fail(scanner, word->at,
                            "'%s' is not enforced yet by this version of egressctl; remove it",
                            option->word);
    if (!allows_name(rule))
        return scanner_fail(scanner, word->at, "'%s' applies only to allowing a name; remove it",
                            option->word);
    rule->flags |= option->flag;
    if (rule->flags & RULE_FLAG_OPAQUE && rule->flags & (RULE_FLAG_TLS | RULE_FLAG_HTTP))
        return scanner_fail(
            scanner, word->at,
            "'opaque' turns off the name check that 'tls' and 'http' ask for; keep one, or write two rules with different ports");
    return 0;
}

static int fail_unknown(struct scanner *scanner, const struct word *word)
{
    static const char *const known[] = {"tcp", "udp", "icmp", "private", "opaque"};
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
    if (strchr(text, '.') || strstr(text, "::") || *text == '@' || rule_verb(text))
        return scanner_fail(scanner, word->at,
                            "a rule has one destination; start a new line for '%.300s'", text);
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (policy_text_resembles(text, known[i]))
            return scanner_fail(scanner, word->at, "unknown word '%s'; did you mean '%s'?", text,
                                known[i]);
    return scanner_fail(
        scanner, word->at,
        "unknown word '%.40s'; after the destination come 'tcp PORTS', 'udp PORTS', 'icmp' and the options 'private', 'tls', 'http' and 'opaque', and a comment starts with #",
        text);
}

static int parse_clause(struct scanner *scanner, bool has_attached, struct rule *rule)
{
    struct word word;

    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        if (strcmp(word.text, options[i].word) == 0)
            return apply_option(scanner, &word, &options[i], rule);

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
    if (rule->kind != RULE_NAME)
        return stpcpy(out, syntax_class_name(rule->kind));
    return stpcpy(stpcpy(out, *rule->name ? scopes[rule->scope] : "*"), rule->name);
}

char *rule_destination(const struct rule *rule)
{
    char text[DESTINATION_SIZE];

    put_destination(text, rule);
    return xstrdup(text);
}

static char *format_rule(const struct rule *rule)
{
    char head[sizeof("allow ") + DESTINATION_SIZE], tail[ARRAY_SIZE(options) * 16] = "";
    AUTO_FREE char *ports = syntax_format_ports(&rule->ports);
    char *out = tail;

    put_destination(stpcpy(stpcpy(head, verbs[rule->action]), " "), rule);
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        if (rule->flags & options[i].flag)
            out = stpcpy(stpcpy(out, " "), options[i].word);

    char *text = xreallocarray(NULL, strlen(head) + strlen(ports) + strlen(tail) + 1, 1);

    stpcpy(stpcpy(stpcpy(text, head), ports), tail);
    return text;
}

static bool has_tcp(const struct rule *rule)
{
    struct port_span tcp = {.first = TCP_FIRST, .last = TCP_LAST};

    return portmap_overlaps(&rule->ports, &(struct portmap){&tcp, 1});
}

int rule_parse(struct scanner *scanner, enum action action, struct rule *rule)
{
    const char *at = scanner->next;
    struct attached_ports attached;

    rule->action = action;
    if (syntax_destination(scanner, rule, &attached) < 0 ||
        add_attached(scanner, at, &attached, rule) < 0)
        return -EINVAL;

    const bool has_attached = rule->ports.count > 0;

    while (!scanner_at_end(scanner))
        if (parse_clause(scanner, has_attached, rule) < 0)
            return -EINVAL;

    if (rule->ports.count == 0 && allows_name(rule))
        add_port(rule, IPPROTO_TCP, HTTPS_PORT);
    else if (rule->ports.count == 0)
        portmap_append(&rule->ports, 0, PORT_POINT_LAST, action);
    portmap_join(&rule->ports);
    if (rule->flags & (RULE_FLAG_TLS | RULE_FLAG_HTTP) && !has_tcp(rule))
        return scanner_fail(
            scanner, at,
            "the name is checked on TCP alone; remove 'tls' or 'http', or add TCP ports");
    rule->text = format_rule(rule);
    return 0;
}

void rule_clear(struct rule *rule)
{
    free(rule->text);
    free(rule->name);
    portmap_clear(&rule->ports);
    *rule = (struct rule){0};
}

/* Where a name rule checks the name, and how: by its options, or else by the port. */
static struct portmap name_checks(const struct rule *rule, struct port_span *storage)
{
    static struct port_span usual[] = {
        {PORT_POINT(IPPROTO_TCP, 80), PORT_POINT(IPPROTO_TCP, 80), ACTION_ALLOW, FORM_HTTP},
        {PORT_POINT(IPPROTO_TCP, 443), PORT_POINT(IPPROTO_TCP, 443), ACTION_ALLOW, FORM_TLS},
        {PORT_POINT(IPPROTO_TCP, 8443), PORT_POINT(IPPROTO_TCP, 8443), ACTION_ALLOW, FORM_TLS},
    };

    if (!allows_name(rule) || rule->flags & RULE_FLAG_OPAQUE)
        return (struct portmap){0};
    if (!(rule->flags & RULE_FLAGS_WIRE))
        return (struct portmap){usual, ARRAY_SIZE(usual)};
    *storage = (struct port_span){TCP_FIRST, TCP_LAST, ACTION_ALLOW,
                                  (rule->flags & RULE_FLAG_TLS ? FORM_TLS : 0) |
                                      (rule->flags & RULE_FLAG_HTTP ? FORM_HTTP : 0)};
    return (struct portmap){storage, 1};
}

void rule_append_spans(const struct rule *rule, struct portmap *map)
{
    struct port_span storage;
    const struct portmap checks = name_checks(rule, &storage);

    for (size_t i = 0; i < rule->ports.count; i++) {
        struct port_span rest = rule->ports.spans[i];

        for (size_t c = 0; c < checks.count; c++) {
            struct port_span checked = checks.spans[c];

            checked.first = MAX(checked.first, rest.first);
            checked.last = MIN(checked.last, rest.last);
            if (checked.first > checked.last)
                continue;
            if (rest.first < checked.first)
                portmap_append(map, rest.first, checked.first - 1, ACTION_ALLOW);
            APPEND(map->spans, map->count, checked);
            rest.first = checked.last + 1;
        }
        if (rest.first <= rest.last)
            APPEND(map->spans, map->count, rest);
    }
}

bool rule_is_plain_name(const struct rule *rule)
{
    return rule->kind == RULE_NAME && rule->scope == SCOPE_SELF && !strpbrk(rule->name, "*?");
}

int rule_compare_origins(const struct rule *a, const struct rule *b)
{
    if (a->source != b->source)
        return a->source < b->source ? -1 : 1;
    return (a->line > b->line) - (a->line < b->line);
}
