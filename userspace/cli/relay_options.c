#include "cli/relay_options.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/proxy.h"
#include "daemon/config.h"
#include "events/text.h"
#include "model/sign_key.h"
#include "platform/trust/certificates.h"

#define MAX_PEM_BYTES (1 << 20)

enum proxy_use {
    FOR_HTTPS,
    FOR_HTTP,
    FOR_ALL,
};

/* The lower case comes first, as it does for curl and Python. */
static const char *const proxy_variables[][2] = {
    [FOR_HTTPS] = {"https_proxy", "HTTPS_PROXY"},
    [FOR_HTTP] = {"http_proxy", "HTTP_PROXY"},
    [FOR_ALL] = {"all_proxy", "ALL_PROXY"},
};

int relay_options_take_proxy(struct relay_config *relay, char *argument, struct error *error)
{
    AUTO_FREE char *given = xstrdup(argument);
    AUTO_FREE char *bare = proxy_without_credentials(given);
    struct proxy_url url;
    struct error why;

    memset(argument, 0, strlen(given));
    memcpy(argument, bare, strlen(bare) + 1);
    if (relay->proxy && strcmp(relay->proxy, given) != 0)
        return error_set(error, -EINVAL, "--proxy is given twice");
    if (!text_is_utf8(given))
        return error_set(error, -EINVAL, "--proxy is not UTF-8; percent-encode its password");
    if (strcmp(given, PROXY_NONE) != 0 && proxy_url_parse(given, &url, &why) < 0)
        return error_set(error, -EINVAL, "--proxy: %s", why.text);
    string_set(&relay->proxy, given);
    return 0;
}

static int read_file(const char *option, const char *path, char **text, struct error *error)
{
    const int result = file_read_at(AT_FDCWD, path, MAX_PEM_BYTES, text, NULL);

    return result < 0 ? error_errno(error, result, "%s: cannot read %s", option, path) : 0;
}

/* One file may hold the key as well, which must not go where the certificate goes. */
static int read_certificates(const char *option, const char *path, char **pem, struct error *error)
{
    AUTO_FREE char *text = NULL;
    const int result = path ? read_file(option, path, &text, error) : 0;

    if (!text)
        return result;
    free(TAKE(*pem, certificates_filter(text)));
    if (!**pem || !text_is_utf8(*pem))
        return error_set(error, -EINVAL,
                         "%s: %s has no certificate in PEM; 'openssl x509' converts one", option,
                         path);
    return 0;
}

static int read_key(const char *path, char **pem, struct error *error)
{
    AUTO_FREE char *text = NULL;
    const int result = path ? read_file("--ca-key", path, &text, error) : 0;

    if (!text)
        return result;
    if (!strstr(text, "PRIVATE KEY-----") || !text_is_utf8(text))
        return error_set(error, -EINVAL,
                         "--ca-key: %s has no private key in PEM; 'openssl pkey' converts one",
                         path);
    string_set(pem, text);
    return 0;
}

int relay_options_read(const struct relay_files *files, struct relay_config *relay,
                       struct error *error)
{
    if (!files->ca_cert != !files->ca_key)
        return error_set(error, -EINVAL, "--ca-cert and --ca-key go together");
    if (!files->sign_key != !relay->sign_agent)
        return error_set(error, -EINVAL, "--sign-key and --sign-agent go together");

    const int result =
        files->sign_key ? sign_key_read_file(files->sign_key, &relay->sign_key, error) : 0;

    return result ?: read_certificates("--ca-cert", files->ca_cert, &relay->ca_cert, error)
               ?: read_key(files->ca_key, &relay->ca_key, error)
               ?: read_certificates("--upstream-ca", files->upstream_ca, &relay->upstream_ca, error);
}

static const char *get_either(const struct strings *environment, const char *const names[2])
{
    for (int i = 0; i < 2; i++) {
        const char *value = environment_get(environment, names[i]);

        if (value && *value && text_is_utf8(value))
            return value;
    }
    return NULL;
}

static const char *get_usable(const struct strings *environment, enum proxy_use use)
{
    const char *text = get_either(environment, proxy_variables[use]);
    struct proxy_url url;

    return text && strcmp(text, PROXY_NONE) != 0 &&
                   proxy_url_parse(text, &url, &(struct error){0}) == 0
               ? text
               : NULL;
}

static bool is_at(const char *proxy, const struct proxy_url *url)
{
    struct proxy_url own;

    return proxy && proxy_url_parse(proxy, &own, &(struct error){0}) == 0 &&
           own.port == url->port && strcmp(own.host, url->host) == 0;
}

/* Returns whether the variable names a proxy that is not used, and then why. */
static bool note_unused(struct relay_config *relay, const char *text, struct error *why)
{
    struct proxy_url url;

    if (!text || !*text)
        return false;
    if (proxy_url_parse(text, &url, why) == 0)
        error_set(why, 0, "%s",
                  string_equal(relay->proxy, PROXY_NONE) ? "--proxy is none"
                                                         : "the sandbox has another");
    if (is_at(relay->proxy, &url) || is_at(relay->http_proxy, &url))
        return false;

    AUTO_FREE char *endpoint = proxy_url_endpoint(&url);
    bool is_known = !url.port;

    for (size_t i = 0; i < relay->other_proxies.count; i++)
        is_known |= strcmp(relay->other_proxies.items[i], endpoint) == 0;
    if (!is_known)
        strings_add(&relay->other_proxies, endpoint);
    return true;
}

void relay_options_note_others(struct relay_config *relay, const struct strings *environment,
                               bool is_quiet)
{
    for (size_t i = 0; i < 2 * ARRAY_SIZE(proxy_variables); i++) {
        const char *name = proxy_variables[i / 2][i % 2];
        struct error why;

        if (note_unused(relay, environment_get(environment, name), &why) && !TAKE(is_quiet, true))
            log_message("the proxy in %s is not used (%s), so a program that turns to it may be "
                        "denied",
                        name, why.text);
    }
}

void relay_options_inherit(struct relay_config *relay, const struct strings *environment,
                           bool is_quiet)
{
    if (!relay->proxy) {
        const char *all = get_usable(environment, FOR_ALL);
        const char *http = get_usable(environment, FOR_HTTP) ?: all;

        string_set(&relay->proxy, get_usable(environment, FOR_HTTPS) ?: all);
        string_set(&relay->http_proxy, string_equal(http, relay->proxy) ? NULL : http);
    }
    if (!relay->no_proxy)
        string_set(&relay->no_proxy,
                   get_either(environment, (const char *[]){"no_proxy", "NO_PROXY"}));
    relay_options_note_others(relay, environment, is_quiet);
}

struct strings relay_options_proxies(const struct relay_config *relay)
{
    CLEANUP(config_clear) struct config settings = {0};
    struct strings proxies = {0};

    if (!relay->proxy)
        config_load(paths_get()->config, &settings);
    if (settings.proxy)
        strings_add(&proxies, settings.proxy);
    if (relay->proxy && strcmp(relay->proxy, PROXY_NONE) != 0)
        strings_add(&proxies, relay->proxy);
    if (relay->http_proxy)
        strings_add(&proxies, relay->http_proxy);
    return proxies;
}
