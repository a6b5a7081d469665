#include "cli/import/hosts.h"

#include "base/alloc.h"
#include "base/inet.h"
#include "cli/import/document.h"
#include "policy/text.h"

#define DIGITS "0123456789"

struct host {
    char *name;
    const char *port; /* or NULL */
};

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

static bool take_prefix(char **text, const char *prefix)
{
    if (strncasecmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    return true;
}

/* Each of these returns why the entry cannot be imported, or NULL. */
static const char *split_url(struct host *host, enum import_verb verb)
{
    if (take_prefix(&host->name, "https://"))
        host->port = "443";
    else if (take_prefix(&host->name, "http://"))
        host->port = "80";
    else
        return NULL;

    char *path = host->name + strcspn(host->name, "/?");

    if (*path && strcmp(path, "/") != 0 && verb == IMPORT_ALLOW)
        return "a rule cannot have a path, and the whole host would be more";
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
    AUTO_FREE char *deeper = xstrdup("*.*");

    for (const char *wild; (wild = strpbrk(ending, "*?"));)
        ending = strchrnul(wild, '.');
    for (const char *dot = pattern; (dot = strchrnul(dot + 1, '.')) < ending;) {
        AUTO_FREE char *shorter = deeper;

        deeper = xasprintf("%s.*", shorter);
    }

    AUTO_FREE char *destination = xasprintf("%s%s", deeper, ending);
    AUTO_FREE char *reason = xasprintf(
        "its wildcard also matches dots, so %s is denied too, which is more", destination);

    import_rule(import, IMPORT_DENY, destination, ports);
    import_skip(import, IMPORT_ALLOW, pattern, reason);
}

static const char *add_host(struct import *import, enum import_verb verb, const struct host *host,
                            const struct host_dialect *dialect)
{
    AUTO_FREE char *ports = host->port ? xasprintf("tcp %s", host->port)
                                       : xstrdup(verb == IMPORT_ALLOW ? dialect->ports : "");
    char *name = host->name;
    const char *scope = "";

    if (take_prefix(&name, "**."))
        scope = dialect->double_has_self ? "." : "*.";
    else if (take_prefix(&name, "*."))
        scope = "*.";
    else if (*name == '.' && !dialect->takes_dot && verb == IMPORT_ALLOW)
        return "a leading dot matches nothing in this format";
    else if (dialect->bare_has_below && *name != '.' && !strpbrk(name, "*?") && !is_address(name))
        scope = ".";

    const bool is_pattern = strpbrk(name, "*?") && (*scope || strcmp(name, "*") != 0);

    for (const char *c = name; is_pattern && verb == IMPORT_ALLOW && (c = strpbrk(c, "*?")); c++)
        if (!dialect->wildcards || !strchr(dialect->wildcards, *c))
            return "this format has no such wildcard";
    if (strchr(name, '/') && !dialect->takes_prefix && verb == IMPORT_ALLOW)
        return "this format has no prefixes or paths";

    AUTO_FREE char *destination = xasprintf("%s%s", scope, name);

    import_rule(import, verb, destination, ports);
    if (is_pattern && verb == IMPORT_DENY && dialect->wildcards)
        deny_deeper(import, name, ports);
    return NULL;
}

void hosts_import(struct import *import, enum import_verb verb, const char *entry,
                  const struct host_dialect *dialect)
{
    AUTO_FREE char *copy = xstrdup(entry);
    char *rest = copy;
    struct host host = {.name = hosts_take_word(&rest, "")};

    if (!host.name)
        return;
    if (strchr(entry, '@')) {
        import_skip(import, verb, strrchr(entry, '@'), "remove all up to the @");
        return;
    }

    const char *fault = hosts_take_word(&rest, "") ? "it is not one host" : NULL;

    if (!fault && dialect->takes_url)
        fault = split_url(&host, verb);
    if (!fault)
        fault = split_port(&host, dialect);
    if (!fault)
        fault = add_host(import, verb, &host, dialect);
    if (fault)
        import_skip(import, verb, entry, fault);
}

void hosts_import_all(struct import *import, enum import_verb verb, const json_t *entries,
                      const struct host_dialect *dialect)
{
    if (!document_is_list(entries))
        import_skip(import, verb, "a setting for hosts", "it is not a list");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *entry = json_string_value(json_array_get(entries, i));

        if (entry)
            hosts_import(import, verb, entry, dialect);
        else
            import_skip(import, verb, "an item in a list of hosts", "it is not a string");
    }
}
