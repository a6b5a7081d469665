#include "platform/proxy_password.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/proxy.h"

/* Some programs refuse a user with no password. */
#define PLACEHOLDER "hidden"
#define WORD_ENDS " \t\n\"'"

/* Such as npm_config_https_proxy and PIP_PROXY, but not GOPROXY, which is a server of modules. */
static bool names_proxy(const char *name)
{
    const char *last = strrchr(name, '_');

    return last && strcasecmp(last, "_proxy") == 0 && !strcasestr(name, "no_proxy");
}

static void cut(char *from, const char *to)
{
    memmove(from, to, strlen(to) + 1);
}

/* Whether the word at `text` is a URL with a user, of that proxy or with its password. */
static bool is_proxys_url(const char *text, size_t length, const struct proxy_url *proxy)
{
    AUTO_FREE char *word = xasprintf("%.*s", (int)length, text);
    struct proxy_url url;

    proxy_url_parse(word, &url, &(struct error){0});
    return url.port && *url.credentials && strcmp(url.host, proxy->host) == 0 &&
           (url.port == proxy->port || strcmp(url.credentials, proxy->credentials) == 0);
}

/* Among other words, as in the command line that sudo leaves in SUDO_COMMAND. */
static void remove_from_urls(char *value, const char *spelled, const struct proxy_url *proxy)
{
    const char *at = strrchr(spelled, '@'), *scheme_end = strstr(spelled, "://");
    const char *user = scheme_end && scheme_end < at ? scheme_end + strlen("://") : spelled;
    AUTO_FREE char *known =
        at ? xasprintf("%.*s%s", (int)(at + 1 - user), user, proxy->host) : NULL;

    for (char *found = value; known && (found = strcasestr(found, known)); found++)
        cut(found, found + (at + 1 - user));
    for (char *next = value; (next = strstr(next, "://"));) {
        next += strlen("://");

        const size_t length = strcspn(next, WORD_ENDS);
        if (is_proxys_url(next, length, proxy))
            cut(next, (char *)memrchr(next, '@', length) + 1);
    }
}

/* Java's -Dhttps.proxyPassword=... */
static void remove_from_properties(char *value)
{
    static const char property[] = ".proxyPassword=";

    for (char *next = value; (next = strstr(next, property));) {
        next += strlen(property);

        const char *quote = *next == '"' || *next == '\'' ? strchr(next + 1, *next) : NULL;
        cut(next, quote ? quote + 1 : next + strcspn(next, " \t\n"));
    }
}

static char *without_password(const char *entry, const char *spelled)
{
    AUTO_FREE char *name = xstrdup(entry);
    char *value = strchr(name, '=');
    struct proxy_url proxy;

    if (!value || proxy_url_parse(spelled, &proxy, &(struct error){0}) < 0)
        return xstrdup(entry);
    *value++ = '\0';

    const char *colon = strchr(proxy.credentials, ':');
    if (colon && colon[1] && strcasestr(name, "proxy") && strcasestr(name, "pass") &&
        strcmp(value, colon + 1) == 0)
        return xasprintf("%s=" PLACEHOLDER, name);
    remove_from_urls(value, spelled, &proxy);
    remove_from_properties(value);

    AUTO_FREE char *bare = names_proxy(name) ? proxy_without_credentials(value) : NULL;
    return xasprintf("%s=%s", name, bare ? bare : value);
}

void proxy_password_remove(struct strings *environment, const struct strings *proxies)
{
    for (size_t i = 0; i < environment->count; i++)
        for (size_t k = 0; k < proxies->count; k++)
            free(TAKE(environment->items[i],
                      without_password(environment->items[i], proxies->items[k])));
}
