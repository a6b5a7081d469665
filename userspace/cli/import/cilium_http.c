#include "cli/import/cilium_http.h"

#include <ctype.h>

#include "base/alloc.h"
#include "cli/import/keys.h"
#include "cli/import/requests.h"

#define TOO_MANY "its names, ports and HTTP rules multiply too far for a file of this size"

static const struct key group_keys[] = {
    {"ports", KEY_LIST},
    {"rules", KEY_MAPPING},
    {"terminatingTLS", KEY_MAPPING},
    {"originatingTLS", KEY_MAPPING},
    {0},
};
static const struct key rules_keys[] = {{"http", KEY_LIST}, {0}};
static const struct key port_keys[] = {{"port", KEY_TEXT}, {"protocol", KEY_TEXT}, {0}};
static const struct key http_keys[] = {
    {"method", KEY_TEXT}, {"path", KEY_TEXT}, {"host", KEY_TEXT}, {0}};

/* Copies the plain text at the start of an expression, and moves past it. A lone dot is a dot. */
static char *take_literal(const char **expression)
{
    const char *at = *expression + (**expression == '^');
    char *literal = xcalloc(strlen(at) + 1, 1), *out = literal;

    while (*at && !strchr("^$*+?()[]{}|", *at) && strncmp(at, ".*", 2) != 0) {
        if (*at == '\\' && !ispunct((unsigned char)at[1]))
            break;
        at += *at == '\\';
        *out++ = *at++;
    }
    *expression = at;
    return literal;
}

/* Whether the rest of an expression is `ending`, with or without an anchor. */
static bool is_rest(const char *rest, const char *ending)
{
    const size_t length = strlen(ending);

    return strncmp(rest, ending, length) == 0 && (!rest[length] || strcmp(rest + length, "$") == 0);
}

static bool is_any(const char *expression)
{
    return !expression || !*expression || is_rest(expression + (*expression == '^'), ".*");
}

/* "GET|HEAD" as "GET,HEAD". NULL if it is not a set of methods. */
static char *read_methods(const char *expression)
{
    const char *start = expression + (*expression == '^');
    const bool is_group = *start == '(';

    if (is_group)
        start += strncmp(start, "(?:", 3) == 0 ? 3 : 1;

    const size_t length = strcspn(start, ")$");
    AUTO_FREE char *words = xasprintf("%.*s", (int)length, start);
    AUTO_FREE char *methods = xstrdup(words);

    for (char *rest = words, *word; (word = strsep(&rest, "|"));)
        if (!requests_is_method(word))
            return NULL;
    for (char *bar = methods; (bar = strchr(bar, '|'));)
        *bar = ',';
    return is_rest(start + length, is_group ? ")" : "") ? TAKE_PTR(methods) : NULL;
}

/* The expression is matched against the query too, so a plain path admits none. */
static void import_path(struct import *import, struct request_rule rule, const char *expression)
{
    if (is_any(expression)) {
        requests_import(import, &rule);
        return;
    }

    const char *rest = expression;
    AUTO_FREE char *literal = take_literal(&rest);
    AUTO_FREE char *below = xasprintf("%s/", literal);
    const bool has_below = is_rest(rest, "(/.*)?");

    if (!has_below && !is_rest(rest, "") && !is_rest(rest, ".*")) {
        import_skip(import, IMPORT_ALLOW, expression,
                    "only an expression for one path or one prefix is imported");
        return;
    }
    rule.path = literal;
    rule.match = is_rest(rest, ".*") ? PATH_PREFIX : PATH_EXACT;
    requests_import(import, &rule);
    if (has_below) {
        rule.path = below;
        rule.match = PATH_PREFIX;
        requests_import(import, &rule);
    }
}

/* The expression is for the `Host` header, which has the port unless that is the scheme's. */
static bool has_host(const struct request_rule *rule, const char *expression)
{
    if (is_any(expression))
        return true;

    AUTO_FREE char *literal = take_literal(&expression);
    AUTO_FREE char *authority =
        xasprintf("%s%s%s", rule->host, rule->port ? ":" : "", rule->port ?: "");

    return is_rest(expression, "") && !strchr(rule->host, '*') && strcmp(literal, authority) == 0;
}

static size_t text_size(const json_t *item, const char *key)
{
    return json_string_length(json_object_get(item, key));
}

static void import_item(struct import *import, struct request_rule rule, const json_t *item)
{
    const char *method = json_text(item, "method");
    AUTO_FREE char *methods = is_any(method) ? NULL : read_methods(method);

    rule.methods = methods;
    if (!is_any(method) && !methods)
        import_skip(import, IMPORT_ALLOW, method, "it is not a plain set of methods");
    else if (!has_host(&rule, json_text(item, "host")))
        import_skip(import, IMPORT_ALLOW, json_text(item, "host"),
                    "a host is imported only for the name in toFQDNs that it spells out");
    else
        import_path(import, rule, json_text(item, "path"));
}

static void import_items(struct import *import, const struct request_rule *rule,
                         const json_t *items)
{
    if (json_array_size(items) == 0)
        requests_import(import, rule);
    for (size_t i = 0; i < json_array_size(items) && !import->excess; i++) {
        const json_t *item = json_array_get(items, i);
        const size_t size =
            text_size(item, "method") + text_size(item, "path") + text_size(item, "host");

        if (import_spend(import, size + IMPORT_STEP, TOO_MANY) &&
            keys_check_item(import, IMPORT_ALLOW, item, http_keys))
            import_item(import, *rule, item);
    }
}

static const char *port_fault(const json_t *port, bool is_tls)
{
    const char *number = json_text(port, "port") ?: "";
    const char *protocol = json_text(port, "protocol") ?: "TCP";

    if (*number < '1' || number[strspn(number, "0123456789")] || strcasecmp(protocol, "TCP") != 0)
        return "a request rule takes the number of one TCP port";
    if (!is_tls && strcmp(number, "443") == 0)
        return "without terminatingTLS, Cilium lets no TLS through a port with HTTP rules";
    return NULL;
}

void cilium_http_import(struct import *import, const json_t *group, const struct strings *names)
{
    const json_t *rules = json_object_get(group, "rules"), *port;
    const bool is_tls = json_is_object(json_object_get(group, "terminatingTLS"));
    size_t index;

    if (!keys_check_item(import, IMPORT_ALLOW, group, group_keys) ||
        !keys_check_item(import, IMPORT_ALLOW, rules, rules_keys))
        return;
    if (is_tls != json_is_object(json_object_get(group, "originatingTLS"))) {
        import_skip(import, IMPORT_ALLOW, "HTTP rules with TLS on one side",
                    "the relay speaks to the server as the client speaks to it");
        return;
    }
    if (json_array_size(json_object_get(group, "ports")) == 0)
        import_skip(import, IMPORT_ALLOW, "an item of toPorts", "it lists no port");
    json_array_foreach(json_object_get(group, "ports"), index, port) {
        const char *number = json_text(port, "port"), *fault = port_fault(port, is_tls);
        AUTO_FREE char *entry = xasprintf("HTTP rules on port %s", number ?: "");
        struct request_rule rule = {
            .is_tls = is_tls, .port = string_equal(number, is_tls ? "443" : "80") ? NULL : number};

        if (!keys_check_item(import, IMPORT_ALLOW, port, port_keys))
            continue;
        if (fault)
            import_skip(import, IMPORT_ALLOW, entry, fault);
        for (size_t i = 0; !fault && i < names->count && !import->excess; i++) {
            rule.host = names->items[i];
            import_items(import, &rule, json_object_get(rules, "http"));
        }
    }
}
