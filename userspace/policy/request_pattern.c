#include "policy/request_pattern.h"

#include <string.h>

#include "base/alloc.h"
#include "verdict.h"

struct request_pattern *request_pattern_new(const char *verbs, const char *path)
{
    struct request_pattern *pattern =
        xcalloc(1, sizeof(*pattern) + strlen(verbs) + strlen(path) + 2);
    char *after_verbs = stpcpy(pattern->verbs, verbs) + 1;

    pattern->path = memcpy(after_verbs, path, strlen(path) + 1);
    return pattern;
}

struct request_pattern *request_pattern_copy(const struct request_pattern *pattern,
                                             const char *verbs)
{
    struct request_pattern *copy = request_pattern_new(verbs ?: pattern->verbs, pattern->path);

    copy->port = pattern->port;
    copy->is_tls = pattern->is_tls;
    copy->is_exact = pattern->is_exact;
    copy->is_ambiguous = pattern->is_ambiguous;
    return copy;
}

bool request_pattern_has_every_path(const struct request_pattern *pattern)
{
    return !pattern->is_exact && strcmp(pattern->path, EVERY_PATH) == 0;
}

struct path_key request_pattern_key(const struct request_pattern *pattern)
{
    const char *end = strchrnul(pattern->path, '?');

    return (struct path_key){.path = pattern->path,
                             .length = (size_t)(end - pattern->path),
                             .query = pattern->is_exact ? end + (*end == '?') : NULL,
                             .has_wildcards = !pattern->is_exact};
}

char *request_pattern_format(const struct request_pattern *pattern, const char *host)
{
    char port[sizeof(":65535")] = "";

    if (pattern->port != (pattern->is_tls ? HTTPS_PORT : HTTP_PORT))
        snprintf(port, sizeof(port), ":%u", pattern->port);
    return xasprintf("%s%s%s://%s%s%s%s", pattern->verbs, *pattern->verbs ? " " : "",
                     pattern->is_tls ? "https" : "http", host, port, pattern->path,
                     pattern->is_exact ? " exact" : "");
}
