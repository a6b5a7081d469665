#include "cli/run/mentions.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "base/interfaces.h"
#include "policy/hint.h"
#include "policy/query.h"
#include "policy/spans.h"

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '_' || c == '.';
}

/* The scheme of the URL whose host starts at `host`, with its "://", or "". */
static char *scheme_before(const char *word, const char *host)
{
    const char *end = host;

    if (end > word && end[-1] == '@')
        while (end > word && !strchr("/ ", end[-1]))
            end--;
    if (end - word < 3 || strncmp(end - 3, "://", 3) != 0)
        return xstrdup("");

    const char *start = end - 3;

    while (start > word && isalpha((unsigned char)start[-1]))
        start--;
    return xasprintf("%.*s", (int)(end - start), start);
}

/*
 * Reads `scheme://name`, `name:port`, and `user@name:path` as git and scp do. A word that starts
 * with the name has the scheme `implied`, which may be "".
 */
static bool parse_mention(const char *word, const char *host, const char *name, const char *implied,
                          struct policy_query *query)
{
    const char *rest = host + strlen(name);
    const int digits = *rest == ':' ? (int)strspn(rest + 1, "0123456789") : 0;
    AUTO_FREE char *scheme = host == word ? xstrdup(implied) : scheme_before(word, host);
    const bool is_scp = !*scheme && host > word && host[-1] == '@' && *rest == ':';
    AUTO_FREE char *endpoint = xasprintf("%s%.*s", name, digits && !is_scp ? digits + 1 : 0, rest);
    AUTO_FREE char *url = xasprintf("%s%s", is_scp ? "ssh://" : scheme, endpoint);
    struct error error;

    return ((is_scp || *scheme) && policy_parse_query(url, query, &error) == 0) ||
           (digits && policy_parse_query(endpoint, query, &error) == 0);
}

static bool is_number(const char *word)
{
    return word && *word && !word[strspn(word, "0123456789")];
}

/* A program that takes a bare host, and what it makes of one. */
struct client {
    const char *program;
    const char *scheme, *suffix; /* around the host, as `explain` would take it */
    const char *port_option;
};

static const struct client *find_client(const char *program)
{
    static const struct client clients[] = {
        {"ssh", "ssh://", ":22", "-p"},   {"scp", "ssh://", ":22", "-P"},
        {"sftp", "ssh://", ":22", "-P"},  {"psql", "", ":5432", "-p"},
        {"pg_dump", "", ":5432", "-p"},   {"mysql", "", ":3306", "-P"},
        {"redis-cli", "", ":6379", "-p"}, {"ping", "", "/icmp", NULL},
        {"curl", "http://", NULL, NULL},  {"wget", "http://", NULL, NULL},
    };
    static const struct client other = {.scheme = ""};

    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        if (strcmp(basename(program), clients[i].program) == 0)
            return &clients[i];
    return &other;
}

/* From `-p 22` or `-p22`. NULL if there is neither. */
static const char *given_port(char *const *command, const char *option)
{
    for (; option && *command; command++) {
        if (strncmp(*command, option, strlen(option)) != 0)
            continue;

        const char *attached = *command + strlen(option);
        const char *value = *attached ? attached : command[1];

        if (is_number(value))
            return value;
    }
    return NULL;
}

/* With any other program a number in the next word counts, as it does for nc. */
static bool parse_bare_mention(char *const *command, char *const *word, const char *name,
                               struct policy_query *query)
{
    const struct client *client = find_client(*command);
    const char *port = given_port(command, client->port_option);
    struct error error;

    if (!client->program && strcasecmp(*word, name) == 0 && is_number(word[1]))
        port = word[1];
    if (!port && !client->suffix)
        return false;

    AUTO_FREE char *text =
        xasprintf("%s%s%s%s", client->scheme, name, port ? ":" : "", port ?: client->suffix);

    return policy_parse_query(text, query, &error) == 0;
}

static bool find_mention(char *const *command, const char *name, struct policy_query *query)
{
    for (char *const *word = command; *word; word++) {
        for (const char *host = *word; (host = strcasestr(host, name)); host++) {
            if ((host > *word && is_name_character(host[-1])) ||
                is_name_character(host[strlen(name)]))
                continue;
            if ((!strstr(*word, "://") && parse_bare_mention(command, word, name, query)) ||
                parse_mention(*word, host, name, find_client(*command)->scheme, query))
                return true;
        }
    }
    return false;
}

/* NULL after a reload, when only the daemon has it. */
static const struct policy *policy_behind(struct mentions *mentions, const struct job *job,
                                          const json_t *event)
{
    struct error error;

    if (!mentions->policy &&
        policy_unpack(job->request.policy.packed, &mentions->policy, &error) < 0)
        return NULL;
    return json_has_text(event, "policy", policy_digest(mentions->policy)) ? mentions->policy
                                                                           : NULL;
}

/* Only the daemon knows which zone the sandbox is in, and its suggestion shows it. */
static bool find_zone(const struct policy *policy, const json_t *event, uint64_t *zone)
{
    CLEANUP(rule_clear) struct rule rule = {0};
    struct scanner scanner;

    if (!policy_has_zones(policy))
        return true;
    scanner_start(&scanner, json_text(event, "suggestion") ?: "");
    if (rule_parse(&scanner, ACTION_ALLOW, &rule) < 0)
        return false;
    *zone = spans_zone(&rule);
    return rule.flags & (RULE_FLAG_ZONE | RULE_FLAG_SHARED);
}

static void replace_hint(json_t *event, const struct policy *policy, const struct hint *hint)
{
    static const char *const keys[] = {"suggestion", "obstacle", "obstacle_rule", "beyond_ceiling"};
    AUTO_FREE char *origin =
        hint->rule == POLICY_NO_RULE ? NULL : policy_rule_origin(policy, hint->rule);

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_object_del(event, keys[i]);
    json_object_update_new(event,
                           json_pack("{ss* ss* ss* so*}", "suggestion", hint->suggestion,
                                     "obstacle", hint_obstacle_name(hint->obstacle),
                                     "obstacle_rule", origin, "beyond_ceiling",
                                     hint->obstacle == OBSTACLE_CEILING ? json_true() : NULL));
}

static const struct hosts *hosts_behind(struct mentions *mentions)
{
    struct stat status;

    if (!TAKE(mentions->has_hosts, true) &&
        hosts_read(HOSTS_PATH, &mentions->hosts, &status) == 0 && !hosts_file_is_roots(&status))
        hosts_clear(&mentions->hosts);
    return &mentions->hosts;
}

/* An address may have several names in the hosts file, and its event has only the first. */
static const char *find_entry(struct mentions *mentions, const struct job *job, const json_t *event,
                              const struct address *address, struct policy_query *query)
{
    const struct hosts *hosts = hosts_behind(mentions);

    for (size_t i = 0; i < hosts->count; i++) {
        const struct hosts_entry *entry = &hosts->items[i];

        if (address_equal(&entry->address, address) && hint_is_plain_name(entry->name) &&
            find_mention(job->command, entry->name, query) && query->protocol == IPPROTO_TCP &&
            json_has_text(event, "protocol", "tcp") &&
            query->port == json_integer_value(json_object_get(event, "port")))
            return entry->name;
    }
    return NULL;
}

void mentions_refine(struct mentions *mentions, const struct job *job, json_t *event)
{
    const char *name = json_text(event, "name"), *address_text = json_text(event, "address");
    struct policy_target target = {0};
    struct policy_query query;
    struct address address;

    if ((!json_text(event, "suggestion") && !json_text(event, "obstacle")) ||
        !hint_is_plain_name(name))
        return;
    if (address_text && inet_parse(address_text, &address) == 0)
        target.address = &address;
    target.in_hosts = json_has_text(event, "layer", "connect") && target.address &&
                      json_text(event, "suggestion");
    if (target.in_hosts)
        target.name = find_entry(mentions, job, event, &address, &query);
    else if (json_has_text(event, "layer", "dns") && find_mention(job->command, name, &query))
        target.name = name;
    if (!target.name)
        return;
    target.is_host = target.address && interfaces_have(&address);

    const struct policy *policy = policy_behind(mentions, job, event);
    struct attempt attempt = {
        .target = target, .protocol = query.protocol, .port = query.port, .wire = query.wire};

    if (!policy || !find_zone(policy, event, &attempt.zone))
        return;

    CLEANUP(hint_clear) struct hint hint = hint_for(policy, &attempt);

    if (hint.suggestion || hint.obstacle)
        replace_hint(event, policy, &hint);
}

void mentions_clear(struct mentions *mentions)
{
    policy_free(TAKE_PTR(mentions->policy));
    hosts_clear(&mentions->hosts);
}
