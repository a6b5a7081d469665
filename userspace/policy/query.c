#include "policy/query.h"

#include <netinet/in.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/guard.h"
#include "policy/hosts.h"
#include "policy/internal.h"
#include "policy/syntax.h"
#include "policy/text.h"
#include "policy/url_text.h"
#include "policy/verbs_names.h"

static int take_host(struct scanner *scanner, const struct rule *rule, struct policy_query *query)
{
    if (rule->kind == RULE_PREFIX && rule->prefix.bits == ADDRESS_BITS) {
        query->has_address = true;
        query->address = rule->prefix.address;
        return 0;
    }
    if (!rule_is_plain_name(rule))
        return scanner_fail(scanner, scanner->next,
                            "give one name or address, like example.com:443");

    snprintf(query->name, sizeof(query->name), "%s", rule->name);
    return 0;
}

static int take_port(struct scanner *scanner, const struct attached_ports *attached,
                     struct rule *rule, struct policy_query *query)
{
    query->protocol = attached->protocol ? attached->protocol : IPPROTO_TCP;
    query->wire = attached->wire;
    if (query->protocol == IPPROTO_ICMP)
        return attached->list
                   ? scanner_fail(scanner, attached->list, "icmp has no ports; write HOST/icmp")
                   : 0;
    if (!attached->list) {
        query->port = attached->implied ? attached->implied : HTTPS_PORT;
        return 0;
    }
    scanner->next = attached->list;
    if (syntax_ports(scanner, query->protocol, rule) < 0)
        return -EINVAL;
    if (rule->ports.count != 1 || rule->ports.spans[0].first != rule->ports.spans[0].last)
        return scanner_fail(scanner, attached->list, "give one port, like example.com:443");
    query->port = (uint16_t)rule->ports.spans[0].first;
    return 0;
}

static int take_method(struct scanner *scanner, struct policy_query *query)
{
    const char *at = scanner->next;

    if (verbs_parse(scanner, query->method) < 0)
        return -EINVAL;

    const unsigned classes = verbs_classes(query->method);

    if (strchr(query->method, ',') || classes & (VERB_READ | VERB_WRITE) ||
        scanner_at_end(scanner) || !syntax_is_http_url(scanner->next))
        return scanner_fail(
            scanner, at,
            "a request is one method and a URL, like 'POST https://example.com/a', or has 'fetch', 'push', 'query' or 'call' for its method");
    if (classes != VERB_METHODS) {
        query->verb = classes;
        strcpy(query->method, "POST");
    }
    return 0;
}

static int take_item(struct scanner *scanner, struct policy_query *query)
{
    const char *keyword = query->verb == VERB_PUSH ? "branch" : "tool";
    AUTO_FREE char *names = NULL;
    struct word word;

    if (!(query->verb & (VERB_PUSH | VERB_CALL)))
        return scanner_fail(scanner, scanner->next,
                            "a URL is one word; write a space in it as %%20");
    if (scanner_word(scanner, &word) < 0 || strcmp(word.text, keyword) != 0)
        return scanner_fail(scanner, word.at, "only '%s NAME' may follow this URL", keyword);
    if (verbs_names_parse(scanner, keyword, &names) < 0)
        return -EINVAL;
    if (strpbrk(names, ",*") || strlen(names) >= sizeof(query->item))
        return scanner_fail(scanner, word.at, "give one %s's name, with no wildcard", keyword);
    url_decode(names, strlen(names), query->item);
    return scanner_expect_end(scanner);
}

static int parse_url(struct scanner *scanner, struct policy_query *query)
{
    CLEANUP(rule_clear) struct rule rule = {0};
    struct url url;

    if ((!syntax_is_http_url(scanner->next) && take_method(scanner, query) < 0) ||
        syntax_url(scanner, &rule, &url) < 0 || take_host(scanner, &rule, query) < 0)
        return -EINVAL;
    if (!scanner_at_end(scanner) && take_item(scanner, query) < 0)
        return -EINVAL;

    const char *fragment = memchr(url.path, '#', url.length);

    query->protocol = IPPROTO_TCP;
    query->port = url.port;
    query->wire = url.is_tls ? WIRE_TLS : WIRE_HTTP;
    query->path = url.path;
    query->path_length = fragment ? (size_t)(fragment - url.path) : url.length;
    return 0;
}

static int parse(struct scanner *scanner, struct policy_query *query)
{
    CLEANUP(rule_clear) struct rule rule = {0};
    struct attached_ports attached;

    if (scanner_at_end(scanner))
        return scanner_fail(scanner, scanner->next, "it is empty; write it like example.com:443");
    if (syntax_is_http_url(scanner->next) || syntax_at_request(scanner))
        return parse_url(scanner, query);
    if (syntax_destination(scanner, &rule, &attached) < 0 || take_host(scanner, &rule, query) < 0)
        return -EINVAL;
    if (!scanner_at_end(scanner))
        return scanner_fail(scanner, scanner->next,
                            "write it as one word, like example.com:123/udp");
    return take_port(scanner, &attached, &rule, query);
}

int policy_parse_query(const char *text, struct policy_query *query, struct error *error)
{
    struct scanner scanner;

    *query = (struct policy_query){0};
    scanner_start(&scanner, text);
    if (parse(&scanner, query) == 0)
        return 0;

    AUTO_FREE char *message = policy_text_escape(scanner.fault.text, strlen(scanner.fault.text));

    return error_set(error, -EINVAL, "%s", message);
}

static bool has_public_prefix_rule(const struct policy *policy, enum action action, uint32_t point)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const struct rule *rule = i < policy->rule_count
                                      ? &policy->rules[i]
                                      : &policy->grants->rules[i - policy->rule_count];

        if (rule->kind == RULE_PREFIX && rule->action == action &&
            portmap_action(&rule->ports, point) != ACTION_NONE &&
            guard_find(&rule->prefix, false).address_class == ADDRESS_PUBLIC)
            return true;
    }
    return false;
}

static bool passes_name_check(const struct policy *policy, const struct policy_target *target,
                              const struct policy_query *query)
{
    CLEANUP(portmap_clear) struct portmap ports = policy_ports(policy, target);
    const struct port_span *span = portmap_find(&ports, PORT_POINT(query->protocol, query->port));

    return span && conditions_admit(&span->conditions, query->wire);
}

struct policy_explanation policy_explain(const struct policy *policy,
                                         const struct policy_query *query, bool is_host)
{
    struct policy_target target = {NULL, query->has_address ? &query->address : NULL, is_host,
                                   false};
    const struct policy_decision by_address =
        policy_decide(policy, &target, query->protocol, query->port);
    struct policy_explanation result = {*query, is_host, .decision = by_address,
                                        .quiet_rule = POLICY_NO_RULE};

    if (!*query->name)
        return result;

    const struct policy_decision lookup = policy_decide_lookup(policy, query->name);

    target.name = policy_strip_srv_prefix(query->name);
    result.decision = policy_decide(policy, &target, query->protocol, query->port);
    result.quiet_rule = policy_quiet_rule(policy, query->name);
    result.lookup_allowed = lookup.allowed;
    if (!lookup.allowed) {
        if (result.decision.allowed)
            result.decision = lookup;
        return result;
    }

    if (result.decision.allowed && query->wire && !passes_name_check(policy, &target, query))
        result.decision =
            (struct policy_decision){.reason = REASON_NO_NAME, .rule = POLICY_NO_RULE};
    result.needs_address =
        !query->has_address && by_address.reason != REASON_DENY_RULE &&
        has_public_prefix_rule(policy, result.decision.allowed ? ACTION_DENY : ACTION_ALLOW,
                               PORT_POINT(query->protocol, query->port));
    return result;
}

static struct policy_explanation explain_entry(const struct policy *policy,
                                               struct policy_query query,
                                               const struct policy_target *entry)
{
    query.has_address = true;
    query.address = *entry->address;

    struct policy_decision decision = policy_decide(policy, entry, query.protocol, query.port);

    if (decision.allowed && query.wire && !passes_name_check(policy, entry, &query))
        decision = (struct policy_decision){.reason = REASON_NO_NAME, .rule = POLICY_NO_RULE};
    return (struct policy_explanation){
        .query = query,
        .is_host = entry->is_host,
        .decision = decision,
        .quiet_rule = policy_quiet_rule(policy, entry->name),
        .lookup_allowed = policy_decide_lookup(policy, entry->name).allowed,
        .in_hosts = true,
    };
}

/* An entry may open a port of its address to a client that gives no name, or take one from it. */
static void apply_to_address(const struct policy *policy, const struct policy_target *entry,
                             struct policy_explanation *result)
{
    const struct policy_query *query = &result->query;
    CLEANUP(portmap_clear) struct portmap ports = policy_hosts_ports(policy, entry, entry->is_host);
    const struct port_span *span = portmap_find(&ports, PORT_POINT(query->protocol, query->port));

    if (!span || (result->in_hosts && !result->decision.allowed))
        return;
    if (span->action != ACTION_ALLOW ||
        (!result->decision.allowed && span->conditions.until_ns[FORM_ANY]))
        *result = explain_entry(policy, *query, entry);
}

struct policy_explanation policy_explain_with_hosts(const struct policy *policy,
                                                    const struct policy_query *query,
                                                    const struct hosts *hosts,
                                                    bool (*is_host)(const struct address *))
{
    struct policy_explanation result =
        policy_explain(policy, query, query->has_address && is_host(&query->address));

    for (size_t i = 0; i < hosts->count; i++) {
        const struct hosts_entry *item = &hosts->items[i];

        if ((*query->name && strcmp(item->name, query->name) != 0) ||
            (query->has_address && !address_equal(&item->address, &query->address)))
            continue;

        const struct policy_target entry = {item->name, &item->address, is_host(&item->address),
                                            true};
        const struct policy_explanation named = explain_entry(policy, *query, &entry);

        /* A program tries each address of a name. */
        if (!*query->name)
            apply_to_address(policy, &entry, &result);
        else if (!result.in_hosts || (named.decision.allowed && !result.decision.allowed))
            result = named;
    }
    return result;
}

void policy_explanation_clear(struct policy_explanation *result)
{
    free(TAKE_PTR(result->path));
    request_content_clear(&result->content);
}

struct policy_request policy_explained_request(const struct policy_explanation *result)
{
    const struct policy_query *query = &result->query;

    return (struct policy_request){
        .target = {*query->name ? query->name : NULL, query->has_address ? &query->address : NULL,
                   result->is_host, result->in_hosts},
        .port = query->port,
        .is_tls = query->wire == WIRE_TLS,
        .method = *query->method ? query->method : "GET",
        .path = result->path,
        .has_body = query->verb != 0,
        .content = &result->content,
    };
}

/* The caller frees it. */
static char *path_for(const struct policy_query *query)
{
    const char *tail = query->verb == VERB_FETCH  ? "/git-upload-pack"
                       : query->verb == VERB_PUSH ? "/git-receive-pack"
                                                  : "";
    const bool has_slash = query->path_length && *query->path == '/';
    const size_t length =
        query->path_length - (*tail && has_slash && query->path[query->path_length - 1] == '/');

    return xasprintf("%s%.*s%s", has_slash || (*tail && !length) ? "" : "/", (int)length,
                     query->path, tail);
}

/* A push that names no branch stands for any, so it has a ref that no `branch` admits. */
static struct request_content content_for(const struct policy_query *query)
{
    struct request_content content = {
        .formats = BODY_BIT(BODY_GIT_FETCH),
        .fault =
            "a rule depends on its body; ask with 'fetch', 'push', 'query' or 'call' in the place of the method"};

    if (query->verb == VERB_PUSH) {
        const struct ref_update ref = {.name = *query->item
                                                   ? xasprintf(BRANCH_PREFIX "%s", query->item)
                                                   : xstrdup("refs/any")};

        content.formats = BODY_BIT(BODY_GIT_PUSH);
        APPEND(content.refs, content.ref_count, ref);
    } else if (query->verb == VERB_QUERY) {
        content.formats = BODY_BIT(BODY_GRAPHQL);
        content.is_query = true;
    } else if (query->verb == VERB_CALL) {
        content.formats = BODY_BIT(BODY_MCP);
        content.tool = *query->item ? xstrdup(query->item) : NULL;
    }
    return content;
}

void policy_explain_request(const struct policy *policy, struct policy_explanation *result)
{
    const struct policy_query *query = &result->query;
    struct policy_request request = policy_explained_request(result);

    result->is_inspected = policy_inspects(policy, &request.target, query->port);
    if (result->is_inspected && query->protocol == IPPROTO_UDP && result->decision.allowed) {
        result->decision = (struct policy_decision){false, REASON_DENY_RULE, POLICY_NO_RULE, false};
        result->why = "the name is inspected on this port, and QUIC would get round that";
    }
    if (!*query->method && !(query->path_length && result->is_inspected))
        return;
    request.path = result->path = path_for(query);
    result->content = content_for(query);
    if (!result->decision.allowed)
        return;

    const struct request_decision decided = policy_decide_request(policy, &request);

    result->decision = decided.decision;
    result->why = decided.why;
    result->hides_tools = decided.hides_tools;
    if (decided.why && decided.decision.reason == REASON_NO_RULE && query->verb == VERB_PUSH &&
        !*query->item)
        result->why =
            "the rules admit only some branches; ask about one, with 'branch NAME' after the URL";
}
