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

/* Reads `scheme://name`, `name:port`, and `user@name:path` as git and scp do. */
static bool parse_mention(const char *word, const char *host, const char *name,
                          struct policy_query *query)
{
    const char *rest = host + strlen(name);
    const int digits = *rest == ':' ? (int)strspn(rest + 1, "0123456789") : 0;
    AUTO_FREE char *scheme = scheme_before(word, host);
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

/* The port of a client that takes a bare host, or NULL for any other command. */
static const char *client_port(char *const *command)
{
    static const struct client {
        const char *program, *option, *port;
    } clients[] = {
        {"ssh", "-p", "22"},         {"scp", "-P", "22"},       {"sftp", "-P", "22"},
        {"psql", "-p", "5432"},      {"pg_dump", "-p", "5432"}, {"mysql", "-P", "3306"},
        {"redis-cli", "-p", "6379"},
    };

    for (const struct client *client = clients; client < clients + ARRAY_SIZE(clients); client++) {
        if (strcmp(basename(*command), client->program) != 0)
            continue;
        for (; *command; command++)
            if (strcmp(*command, client->option) == 0 && is_number(command[1]))
                return command[1];
        return client->port;
    }
    return NULL;
}

/* `port` is that of the client, and else a number in the next word counts, as it does for nc. */
static bool parse_bare_mention(char *const *word, const char *name, const char *port,
                               struct policy_query *query)
{
    struct error error;

    if (!port && strcasecmp(*word, name) == 0 && is_number(word[1]))
        port = word[1];

    AUTO_FREE char *endpoint = port ? xasprintf("%s:%s", name, port) : NULL;

    return endpoint && policy_parse_query(endpoint, query, &error) == 0;
}

static bool find_mention(char *const *command, const char *name, struct policy_query *query)
{
    for (char *const *word = command; *word; word++) {
        for (const char *host = *word; (host = strcasestr(host, name)); host++) {
            if ((host > *word && is_name_character(host[-1])) ||
                is_name_character(host[strlen(name)]))
                continue;
            if ((!strstr(*word, "://") &&
                 parse_bare_mention(word, name, client_port(command), query)) ||
                parse_mention(*word, host, name, query))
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

void mentions_refine(struct mentions *mentions, const struct job *job, json_t *event)
{
    const char *name = json_text(event, "name"), *withheld = json_text(event, "address");
    struct policy_query query;

    if (!json_has_text(event, "layer", "dns") ||
        (!json_text(event, "suggestion") && !json_text(event, "obstacle")) ||
        !hint_is_plain_name(name) || !find_mention(job->command, name, &query))
        return;

    const struct policy *policy = policy_behind(mentions, job, event);
    struct attempt attempt = {
        .target.name = name, .protocol = query.protocol, .port = query.port, .wire = query.wire};

    if (!policy || !find_zone(policy, event, &attempt.zone))
        return;
    if (withheld && inet_parse(withheld, &query.address) == 0)
        attempt.target =
            (struct policy_target){name, &query.address, interfaces_have(&query.address), false};

    CLEANUP(hint_clear) struct hint hint = hint_for(policy, &attempt);

    if (hint.suggestion || hint.obstacle)
        replace_hint(event, policy, &hint);
}

void mentions_clear(struct mentions *mentions)
{
    policy_free(TAKE_PTR(mentions->policy));
}
