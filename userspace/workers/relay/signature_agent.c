#include "workers/relay/signature_agent.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/query.h"

#define SCHEME "https://"

char *signature_authority(const char *host, uint16_t port)
{
    return port == HTTPS_PORT ? xstrdup(host) : xasprintf("%s:%u", host, port);
}

/* Verifiers add the directory's path to the origin, but people often give it too. */
static bool is_origin(const char *url)
{
    const char *rest = url + strlen(SCHEME) + strcspn(url + strlen(SCHEME), "/?#@");

    return !*rest || strcmp(rest, "/") == 0 || strcmp(rest, SIGNATURE_DIRECTORY_PATH) == 0;
}

int signature_agent_read(const char *text, const char *what, struct signature_agent *agent,
                         struct error *error)
{
    const size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_-");
    const bool has_label =
        islower((unsigned char)*text) && text[length] == '=' && length < sizeof(agent->label);
    const char *url = has_label ? text + length + 1 : text;
    struct policy_query query;

    if (strncasecmp(url, SCHEME, strlen(SCHEME)) != 0 || !is_origin(url) ||
        policy_parse_query(url, &query, error) < 0 || !*query.name)
        return error_set(error, -EINVAL,
                         "%s takes the site that publishes the key, with no path, like "
                         "https://bot.example or sig1=https://bot.example",
                         what);

    AUTO_FREE char *authority = signature_authority(query.name, query.port);

    snprintf(agent->authority, sizeof(agent->authority), "%s", authority);
    snprintf(agent->label, sizeof(agent->label), "%.*s", has_label ? (int)length : 0, text);
    return 0;
}
