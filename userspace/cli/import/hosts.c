#include "cli/import/hosts.h"

#include "base/alloc.h"
#include "base/inet.h"
#include "base/strings.h"
#include "cli/import/requests.h"
#include "policy/text.h"

#define DIGITS "0123456789"
#define MAX_PATTERN_BYTES 1024 /* more than any name has, in any script */

struct host {
    char *name;
    const char *port; /* or NULL */
    bool is_tls;
    char *path; /* with its query, or NULL for the whole host */
};

static void host_clear(struct host *host)
{
    free(host->path);
}

static size_t gap_length(const char *text, const char *separators)
{
    if (*text && (strchr("\r\n", *text) || strchr(separators, *text)))
        return 1;
    return policy_text_space_length(text);
}

char *hosts_take_word(char **rest, const char *separators)
{
    char *word = *rest;

    while (gap_length(word, separators))
        word += gap_length(word, separators);

    char *end = word;

    while (*end && !gap_length(end, separators))
        end++;
    *rest = end + gap_length(end, separators);
    if (end == word)
        return NULL;
    *end = '\0';
    return word;
}

static bool is_ascii(const char *text)
{
    while (*text && !(*text & 0x80))
        text++;
    return !*text;
}

static bool take_prefix(char **text, const char *prefix)
{
    if (strncasecmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    return true;
}

/* Each of these returns why the entry cannot be imported, or NULL. */
static const char *split_url(struct host *host, enum import_verb verb,
                             const struct host_dialect *dialect)
{
    host->is_tls = take_prefix(&host->name, "https://");
    if (host->is_tls)
        host->port = "443";
    else if (take_prefix(&host->name, "http://"))
        host->port = "80";
    else
        return NULL;

    char *path = host->name + strcspn(host->name, "/?");

    if (*path && strcmp(path, "/") != 0 && verb == IMPORT_ALLOW) {
        if (!dialect->takes_path)
            return "this format has no paths, and the whole host would be more";
        host->path = xasprintf("%s%s", *path == '?' ? "/" : "", path);
    }
    *path = '\0';
    return NULL;
}

static const char *split_port(struct host *host, const struct host_dialect *dialect)
{
    char *colon = strrchr(host->name, ':'), *close = strchr(host->name, ']');

    if (*host->name == '[' && close && (!close[1] || close + 1 == colon)) {
        colon = close[1] ? colon : NULL;
        *close = '\0';
        host->name++;
    } else if (colon != strchr(host->name, ':')) {
        return NULL;
    }
    if (!colon)
        return NULL;
    if (!dialect->takes_port || !colon[1] || colon[1 + strspn(colon + 1, DIGITS)])
        return "this format has no such scheme or port";
    *colon = '\0';
    host->port = colon + 1;
    return NULL;
}

static bool is_address(const char *name)
{
    struct address address;

    return inet_parse(name, &address) == 0;
}

/*
 * The other tool's wildcards match dots too, and a policy's stay inside a label. So each name with
 * more labels before the pattern's fixed ending is denied as well.
 */
static void deny_deeper(struct import *import, const char *pattern, const char *ports)
{
    const char *ending = pattern;
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (const char *wild; (wild = strpbrk(ending, "*?"));)
        ending = strchrnul(wild, '.');
    fputs("*.*", out);
    for (const char *dot = pattern; (dot = strchrnul(dot + 1, '.')) < ending;)
        fputs(".*", out);
    fputs(ending, out);

    AUTO_FREE char *destination = text_stream_close(&stream);
    AUTO_FREE char *reason = xasprintf(
        "its wildcard also matches dots, so %s is denied too, which is more", destination);

    import_rule(import, IMPORT_DENY, destination, ports);
    import_skip(import, IMPORT_ALLOW, pattern, reason);
}

static void deny(struct import *import, const char *scope, const char *name, const char *ports,
                 const struct host_dialect *dialect)
{
    const bool is_everything = !*scope && strcmp(name, "*") == 0;

    /* All that a lone * at the start adds by matching dots is the names below. */
    const bool is_ending = !*scope && *name == '*' && name[1] && !strpbrk(name + 1, "*?");
    AUTO_FREE char *destination = xasprintf("%s%s", is_ending ? "." : scope, name);

    import_rule(import, IMPORT_DENY, destination, ports);
    if (is_everything) {
        import_rule(import, IMPORT_DENY, "0.0.0.0/0", ports);
        import_rule(import, IMPORT_DENY, "::/0", ports);
    } else if (dialect->wildcards && !is_ending && strpbrk(name, "*?")) {
        deny_deeper(import, name, ports);
    }
}

/* Of the ways to read a URL in a list, this allows the least. */
static void allow_path(struct import *import, const char *destination, const struct host *host)
{
    struct request_rule rule = {
        .is_tls = host->is_tls, .host = destination, .port = host->port, .path = host->path};

    if (strchr(host->path, '?'))
        rule.match = PATH_EXACT;
    else
        rule.match = strrchr(host->path, '/')[1] ? PATH_PATTERN : PATH_PREFIX;
    requests_import(import, &rule);
}

static void allow_methods(struct import *import, const char *destination, const char *port,
                          const struct host_dialect *dialect)
{
    struct request_rule rule = {.methods = dialect->methods, .host = destination, .port = port};

    if (!string_equal(port, "443"))
        requests_import(import, &rule);
    rule.is_tls = true;
    if (dialect->refuses_tls)
        import_skip(import, IMPORT_ALLOW, "HTTPS",
                    "with methods limited, it needs `mitm` turned on");
    else if (!string_equal(port, "80"))
        requests_import(import, &rule);
}

static const char *allow(struct import *import, const char *scope, const struct host *host,
                         const char *ports, const struct host_dialect *dialect)
{
    const char *name = host->name;
    const bool is_everything = !*scope && strcmp(name, "*") == 0;

    for (const char *c = name; !is_everything && (c = strpbrk(c, "*?")); c++)
        if (!dialect->wildcards || !strchr(dialect->wildcards, *c))
            return "this format has no such wildcard";
    if (dialect->refuses_catch_all && !name[strspn(name, "*.")])
        return "this format refuses a pattern for every name";
    if (*scope && !*name)
        return "it has no name after its wildcard";
    if (*name == '.' && !dialect->takes_dot)
        return "a leading dot matches nothing in this format";
    if (strchr(name, '/') && !dialect->takes_prefix)
        return "this format has no prefixes or paths";
    if (!dialect->takes_unicode && !is_ascii(name))
        return "this format matches only the xn-- form of a name";

    AUTO_FREE char *destination = xasprintf("%s%s", scope, name);

    if (host->path)
        allow_path(import, destination, host);
    else if (dialect->methods)
        allow_methods(import, destination, host->port, dialect);
    else
        import_rule(import, IMPORT_ALLOW, destination, ports);
    return NULL;
}

/* Moves past a leading wildcard, and returns what a policy writes before the name. */
static const char *take_scope(char **name, enum import_verb verb,
                              const struct host_dialect *dialect)
{
    if ((dialect->double_star != DOUBLE_STAR_NONE || verb == IMPORT_DENY) &&
        take_prefix(name, "**."))
        return dialect->double_star == DOUBLE_STAR_SELF ? "." : "*.";
    if (take_prefix(name, "*."))
        return "*.";
    if (dialect->bare_has_below && **name != '.' && !strpbrk(*name, "*?") && !is_address(*name))
        return ".";
    return "";
}

static const char *add_host(struct import *import, enum import_verb verb, struct host host,
                            const struct host_dialect *dialect)
{
    if (strlen(host.name) > MAX_PATTERN_BYTES)
        return "it is too long for a name";

    AUTO_FREE char *own_ports = host.port ? xasprintf("tcp %s", host.port) : NULL;
    const char *scope = take_scope(&host.name, verb, dialect);

    if (verb == IMPORT_ALLOW)
        return allow(import, scope, &host, own_ports ? own_ports : dialect->ports, dialect);
    deny(import, scope, host.name, own_ports && !dialect->denies_any_port ? own_ports : "",
         dialect);
    return NULL;
}

void hosts_import(struct import *import, enum import_verb verb, const char *entry,
                  const struct host_dialect *dialect)
{
    AUTO_FREE char *copy = xstrdup(entry);
    char *rest = copy;
    CLEANUP(host_clear) struct host host = {.name = hosts_take_word(&rest, "")};

    if (!host.name)
        return;
    if (strchr(entry, '@')) {
        import_skip(import, verb, strrchr(entry, '@'), "remove all up to the @");
        return;
    }

    const char *fault = hosts_take_word(&rest, "") ? "it is not one host" : NULL;

    if (!fault && dialect->takes_url)
        fault = split_url(&host, verb, dialect);
    if (!fault)
        fault = split_port(&host, dialect);
    if (!fault)
        fault = add_host(import, verb, host, dialect);
    if (fault)
        import_skip(import, verb, entry, fault);
}

void hosts_import_all(struct import *import, enum import_verb verb, const json_t *entries,
                      const struct host_dialect *dialect)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *entry = json_string_value(json_array_get(entries, i));

        if (entry)
            hosts_import(import, verb, entry, dialect);
        else
            import_skip(import, verb, "an item in a list of hosts", "it is not a string");
    }
}
