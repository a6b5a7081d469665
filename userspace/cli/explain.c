#include <getopt.h>
#include <string.h>

#include "base/alloc.h"
#include "base/dns_name.h"
#include "base/inet.h"
#include "base/interfaces.h"
#include "cli/command.h"
#include "cli/explain_keys.h"
#include "cli/policy_report.h"
#include "cli/rule_options.h"
#include "events/describe.h"
#include "events/record.h"
#include "policy/grant.h"
#include "policy/hosts.h"
#include "policy/query.h"
#include "policy/url_text.h"
#include "policy/verbs_names.h"

static bool is_redirected(const struct policy_query *query)
{
    return query->port == DNS_PORT;
}

/* Its suggestion is in normal form. */
static struct hint find_hint(const struct policy *policy, const struct policy_explanation *result)
{
    const struct policy_query *query = &result->query;
    const struct attempt attempt = {
        .target = {*query->name ? query->name : NULL, query->has_address ? &query->address : NULL,
                   result->is_host, result->in_hosts},
        .protocol = query->protocol,
        .port = query->port,
        .wire = query->wire,
    };
    struct error error;

    if (result->decision.allowed)
        return (struct hint){.rule = POLICY_NO_RULE};

    const struct policy_request request = policy_explained_request(result);
    struct hint hint = result->path && *query->name ? hint_for_request(policy, &request, 0)
                                                    : hint_for(policy, &attempt);
    AUTO_FREE char *brief = TAKE_PTR(hint.suggestion);

    if (brief)
        grant_normalize(brief, &hint.suggestion, &error);
    return hint;
}

/* What the verdict alone would hide, or NULL. */
static const char *note(const struct policy_explanation *result)
{
    const struct policy_query *query = &result->query;

    if (is_redirected(query))
        return "Port 53 always goes to egressctl's resolver, whatever the rules say: this server is never reached, and only allowed names are looked up.";
    if (result->needs_address)
        return "An address rule may decide otherwise, depending on the name's address: give that with --address.";
    if (result->decision.reason == REASON_DENY_RULE && !result->why)
        return "No allow rule overrides a deny rule: remove or narrow that one.";
    if (result->decision.reason == REASON_METADATA)
        return "Only an address rule opens these, and a metadata service can hand out the host's credentials.";
    if (result->decision.allowed && result->is_inspected && !result->path)
        return "The name is inspected, so each request is judged too: ask about one, like 'GET https://example.com/a'.";
    if (result->hides_tools && !*query->item)
        return "Some tools are refused there, and left out of the list: ask about one, with 'tool NAME' after the URL.";
    if (result->in_hosts && !result->is_host)
        return "The name is in " HOSTS_PATH ", so programs send no lookup for it.";
    if (result->decision.allowed && dns_name_stem(query->name, "localhost"))
        return "curl and browsers send no lookup for this name, so for them a wildcard does not cover it.";
    if (result->is_host && !result->decision.allowed)
        return "A sandbox needs no rule to reach its own listeners.";
    return NULL;
}

static const char *cause(const struct policy_explanation *result, const struct hint *hint)
{
    if (result->why)
        return result->why;
    if (hint->obstacle == OBSTACLE_CEILING)
        return "the ceiling does not allow it";
    if (result->decision.reason == REASON_NO_NAME)
        return "the name check on this port does not admit what that scheme speaks";
    if (result->decision.reason == REASON_METADATA)
        return "it is a link-local or cloud metadata address, and no rule opens it";
    if (result->decision.reason == REASON_PRIVATE)
        return result->is_host ? "it is one of this host's addresses, and no rule opens it"
                               : "it is a private address, and no rule opens it";
    if (*result->query.name && !result->lookup_allowed && !result->in_hosts)
        return "no rule allows the name, so it is not looked up";
    return "no rule allows it";
}

static char *format_destination(const struct policy_query *query)
{
    const struct inet_text protocol = inet_format_protocol(query->protocol);

    if (*query->name && query->port)
        return xasprintf("%s:%u/%s", query->name, query->port, protocol.text);
    if (query->port)
        return xasprintf("%s/%s", inet_format_endpoint(&query->address, query->port).text,
                         protocol.text);
    return xasprintf("%s/%s", *query->name ? query->name : inet_format(&query->address).text,
                     protocol.text);
}

/* Of a request. The caller frees it. */
static char *format_url(const struct policy_explanation *result)
{
    const struct policy_query *query = &result->query;
    const bool is_tls = query->wire == WIRE_TLS;
    const size_t length = query->verb & VERBS_GIT
                              ? (size_t)(strrchr(result->path, '/') - result->path)
                              : strlen(result->path);
    AUTO_FREE char *path = xcalloc(length + 1, URL_ESCAPE_LENGTH);
    AUTO_FREE char *host = *query->name
                               ? xasprintf("%s:%u", query->name, query->port)
                               : xstrdup(inet_format_endpoint(&query->address, query->port).text);

    if (query->port == (is_tls ? HTTPS_PORT : HTTP_PORT))
        *strrchr(host, ':') = '\0';
    url_encode(result->path, length, URL_PUNCTUATION, path);
    return xasprintf("%s://%s%s", is_tls ? "https" : "http", host, path);
}

static const char *item_keyword(const struct policy_query *query)
{
    return query->verb == VERB_PUSH ? "branch" : "tool";
}

static char *format_request(const struct policy_explanation *result)
{
    const struct policy_query *query = &result->query;
    const char *verb =
        query->verb ? verbs_class_name(query->verb) : policy_explained_request(result).method;
    AUTO_FREE char *url = format_url(result);
    AUTO_FREE char *item = verbs_names_escape(query->item);

    return *item ? xasprintf("%s %s %s %s", verb, url, item_keyword(query), item)
                 : xasprintf("%s %s", verb, url);
}

static const char *verdict_of(const struct policy_explanation *result)
{
    if (result->decision.reason == REASON_ASK)
        return "ask";
    return result->decision.allowed ? "allow" : "deny";
}

/* The `quiet` that covers the denial, or NULL. */
static json_t *quiet_rule(const struct policy *policy, const struct policy_explanation *result)
{
    return result->quiet_rule == POLICY_NO_RULE ? NULL
                                                : policy_report_rule(policy, result->quiet_rule);
}

static void print_text(const struct policy *policy, const struct policy_explanation *result)
{
    AUTO_FREE char *destination =
        result->path ? format_request(result) : format_destination(&result->query);
    CLEANUP(hint_clear) struct hint hint = find_hint(policy, result);
    AUTO_JSON json_t *quiet = quiet_rule(policy, result);

    if (result->decision.reason == REASON_ASK)
        printf("held for approval %s", destination);
    else
        printf("%s %s", result->decision.allowed ? "allowed" : "denied", destination);
    if (result->decision.rule == POLICY_NO_RULE) {
        printf(": %s\n", cause(result, &hint));
    } else {
        AUTO_JSON json_t *rule = policy_report_rule(policy, result->decision.rule);

        printf(" by %s: %s\n", json_text(rule, "origin"), json_text(rule, "text"));
    }
    if (hint.suggestion)
        printf(hint.obstacle ? "This grant would permit it: %s\n"
                             : "This rule would permit it: allow %s\n",
               hint.suggestion);
    else if (hint.obstacle && result->decision.reason != REASON_DENY_RULE)
        printf("No allow rule can help: %s.\n", describe_obstacle(hint.obstacle));
    if (quiet)
        printf("The denial is logged, and not printed or counted, by %s: %s\n",
               json_text(quiet, "origin"), json_text(quiet, "text"));
    explain_keys_print(policy, result);
    if (note(result))
        puts(note(result));
}

static void add_request(json_t *report, const struct policy_explanation *result)
{
    const struct policy_query *query = &result->query;
    AUTO_FREE char *url = format_url(result);

    json_object_update_new(report, json_pack("{ss ss ss*}", "method",
                                             policy_explained_request(result).method, "url", url,
                                             "why", result->why));
    if (query->verb)
        json_object_set_new(report, "verb", json_string(verbs_class_name(query->verb)));
    if (*query->item)
        json_object_set_new(report, item_keyword(query), json_string(query->item));
}

static void print_json(const struct policy *policy, const struct policy_explanation *result)
{
    const struct policy_query *query = &result->query;
    const struct inet_text address = inet_format(&query->address);
    const struct inet_text protocol = inet_format_protocol(query->protocol);
    CLEANUP(hint_clear) struct hint hint = find_hint(policy, result);
    AUTO_JSON json_t *rule = result->decision.rule == POLICY_NO_RULE
                                 ? NULL
                                 : policy_report_rule(policy, result->decision.rule);
    AUTO_JSON json_t *quiet = quiet_rule(policy, result);
    AUTO_JSON json_t *report = json_pack(
        "{sb ss ss ss* ss* ss so* ss* ss* ss* ss* ss}", "allowed", result->decision.allowed,
        "verdict", verdict_of(result), "reason", reason_name(result->decision.reason), "name",
        *query->name ? query->name : NULL, "address", query->has_address ? address.text : NULL,
        "protocol", protocol.text, "port", query->port ? json_integer(query->port) : NULL, "rule",
        json_text(rule, "origin"), "rule_text", json_text(rule, "text"), "suggestion",
        hint.suggestion, "note", note(result), "policy", policy_digest(policy));

    if (*query->name)
        json_object_set_new(report, "lookup", json_boolean(result->lookup_allowed));
    if (result->is_inspected)
        json_object_set_new(report, "inspected", json_true());
    if (result->path)
        add_request(report, result);
    if (hint.obstacle)
        json_object_set_new(report, "obstacle", json_string(hint_obstacle_name(hint.obstacle)));
    if (quiet)
        json_object_set(report, "quiet", json_object_get(quiet, "origin"));
    if (is_redirected(query))
        json_object_set_new(report, "redirected", json_true());
    explain_keys_add(report, policy, result);
    policy_report_print(report);
}

static int parse_destination(const char *text, const char *address, struct policy_query *query)
{
    struct error error;

    if (policy_parse_query(text, query, &error) < 0)
        return command_misuse(&command_explain, "bad destination: %s", error.text);
    if (!address)
        return EXIT_DONE;
    if (query->has_address)
        return command_misuse(&command_explain, "--address goes with a destination that is a name");
    if (inet_parse(address, &query->address) < 0)
        return command_misuse(&command_explain, "--address takes an IP address, like 10.1.2.3");
    query->has_address = true;
    return EXIT_DONE;
}

/* The entries that a sandbox on this host would get. */
static struct hosts read_hosts(const struct policy *policy, const struct policy_query *query)
{
    struct hosts hosts = {0};
    struct stat status;

    if (hosts_read(HOSTS_PATH, &hosts, &status) == 0 && !hosts_file_is_roots(&status))
        hosts_clear(&hosts);
    policy_trim_hosts(policy, &hosts);
    policy_add_localhost(policy, &hosts);
    /* Denied or not, such a name is loopback. */
    if (dns_name_is_localhost(query->name))
        hosts_add(&hosts, query->name, "127.0.0.1");
    return hosts;
}

static int explain(const struct policy_sources *sources, const struct policy_query *query,
                   bool as_json)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;

    if (policy_report_load(sources, as_json, &policy) < 0)
        return EXIT_USAGE;

    CLEANUP(hosts_clear) struct hosts hosts = read_hosts(policy, query);
    CLEANUP(policy_explanation_clear)
    struct policy_explanation result =
        policy_explain_with_hosts(policy, query, &hosts, interfaces_have);

    policy_explain_request(policy, &result);
    if (as_json)
        print_json(policy, &result);
    else
        print_text(policy, &result);
    return result.decision.allowed ? EXIT_DONE : EXIT_FAILED;
}

static int explain_main(int argc, char **argv)
{
    static const struct option known[] = {
        RULE_LONG_OPTIONS,
        {"inspect", required_argument, NULL, 'i'},
        {"secret", required_argument, NULL, 'k'},
        {"ceiling", required_argument, NULL, 'c'},
        {"address", required_argument, NULL, 'd'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    AUTO_FREE struct policy_option *rules = xcalloc((size_t)argc, sizeof(*rules));
    AUTO_FREE const char **ceilings = xcalloc((size_t)argc, sizeof(*ceilings));
    AUTO_FREE const char **inspects = xcalloc((size_t)argc, sizeof(*inspects));
    AUTO_FREE const char **secrets = xcalloc((size_t)argc, sizeof(*secrets));
    struct policy_sources sources = {
        .rules = rules, .inspects = inspects, .secrets = secrets, .ceilings = ceilings};
    struct policy_query query;
    const char *address = NULL;
    bool as_json = false;

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (rule_option_action(option))
            rules[sources.rule_count++] =
                (struct policy_option){rule_option_action(option), optarg};
        else if (option == 'i')
            inspects[sources.inspect_count++] = optarg;
        else if (option == 'k')
            secrets[sources.secret_count++] = optarg;
        else if (option == 'c')
            ceilings[sources.ceiling_count++] = optarg;
        else if (option == 'd')
            address = optarg;
        else if (option == 'j')
            as_json = true;
        else if (option == 'h')
            return command_help(&command_explain);
        else
            return command_bad_option(&command_explain, option, argv);
    }
    if (argc - optind < (sources.rule_count + sources.inspect_count + sources.secret_count ? 1 : 2))
        return command_misuse(&command_explain,
                              "give a policy and a destination, like: pypi pypi.org:443");
    if (parse_destination(argv[argc - 1], address, &query) != EXIT_DONE)
        return EXIT_USAGE;
    sources.policies = (const char **)argv + optind;
    sources.policy_count = (size_t)(argc - optind - 1);
    return explain(&sources, &query, as_json);
}

const struct command command_explain = {
    .name = "explain",
    .summary = "Say whether a policy allows a destination, and by which line",
    .help =
        "Usage: egressctl explain [OPTIONS] POLICY... DEST\n"
        "\n"
        "Says whether DEST is allowed and by which line, or else which rule would allow it.\n"
        "Needs no root and sends nothing: a name is taken to have a public address, unless\n"
        "it is in /etc/hosts.\n"
        "\n"
        "DEST is HOST[:PORT][/tcp|/udp], HOST/icmp or a URL. The default is port 443 over TCP.\n"
        "An IPv6 address with a port goes in brackets.\n"
        "DEST may be a request, like 'POST https://example.com/a'. Where the name is inspected,\n"
        "a URL with a path is a GET. It may also be 'fetch URL', 'push URL [branch NAME]',\n"
        "'query URL' or 'call URL [tool NAME]'.\n"
        "\n"
        "Options:\n"
        "  --address ADDR          take the name in DEST to have this address\n" RULE_OPTIONS_HELP
        "  --inspect NAME          the text after 'inspect' in a policy; repeats\n"
        "  --secret TEXT           the text after 'secret' in a policy; repeats\n"
        "  --ceiling P             allow nothing that the policy P does not allow too\n"
        "  --json                  print one JSON object\n"
        "  -h, --help              print this help\n"
        "\n"
        "Exit status: 0 allowed, 1 denied, 2 bad usage or a bad policy.\n"
        "\n"
        "Example:\n"
        "  egressctl explain github github.com:22\n",
    .main = explain_main,
};
