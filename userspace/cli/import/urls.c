/* One URL a line, of which each may be read, and nothing else. */
#include "base/alloc.h"
#include "base/dns_name.h"
#include "cli/import/import.h"
#include "policy/normalize.h"
#include "policy/text.h"
#include "policy/url_text.h"

static char *skip_space(char *text)
{
    while (policy_text_space_length(text))
        text += policy_text_space_length(text);
    return text;
}

/* Cuts off the space around it, and a comment, which unlike a fragment comes after a space. */
static char *trim(char *line)
{
    char *const start = skip_space(line), *end = start;

    for (char *word = start; *word && *word != '#'; word = skip_space(end))
        for (end = word; *end && !policy_text_space_length(end);)
            end++;
    *end = '\0';
    return start;
}

/* As a spreadsheet, a program or a mail has it. */
static char *unquote(char *entry)
{
    char *close = strchr("\"'<", *entry) ? strrchr(entry + 1, *entry == '<' ? '>' : *entry) : NULL;

    if (!close || close[1 + strspn(close + 1, ",;")])
        return entry;
    *close = '\0';
    return trim(entry + 1);
}

static bool has_more_than_url(const char *entry)
{
    const char *space = strchr(entry, ' ');

    return strchr(entry, '\t') || (space && strstr(space, "://")) || strstr(entry, "\",") ||
           strstr(entry, "\";");
}

/* A client resolves these first, so a rule that had them would not match what it sends. */
static bool has_dot_segment(const char *path)
{
    for (const char *slash = path; *slash == '/'; slash += 1 + strcspn(slash + 1, "/?")) {
        const size_t length = strcspn(slash + 1, "/?");

        if (length && length <= 2 && strspn(slash + 1, ".") == length)
            return true;
    }
    return false;
}

/* By its normal form, since other characters than '*' and '.' become those in a name. */
static bool names_one_host(const char *origin)
{
    AUTO_FREE char *rule = xasprintf("GET %s/ exact", origin);
    AUTO_FREE char *normal = NULL;

    if (policy_normalize_allow(rule, &normal, &(struct error){0}) < 0)
        return false;

    char *host = strstr(normal, "://") + strlen("://");

    host[strcspn(host, ":/")] = '\0';
    return dns_name_is_plain(host);
}

static bool has_space(const char *text)
{
    while (*text && !policy_text_space_length(text))
        text++;
    return *text;
}

/* Returns why it cannot be imported, or NULL. */
static const char *add_url(struct import *import, const char *url)
{
    if (strncasecmp(url, "https://", strlen("https://")) != 0 &&
        strncasecmp(url, "http://", strlen("http://")) != 0)
        return "a URL starts with https:// or http://";
    if (has_more_than_url(url))
        return "a line has one URL and nothing else";

    const char *authority = strstr(url, "://") + strlen("://");
    const char *path = authority + strcspn(authority, "/?#");
    const size_t length = strcspn(path, "#");
    AUTO_FREE char *origin = xasprintf("%.*s", (int)(path - url), url);
    AUTO_FREE char *host = xasprintf("%.*s", (int)strcspn(authority, ":/?#"), authority);

    if (strchr(origin, '@') || has_space(origin) || !names_one_host(origin))
        return strchr(url, '@')
                   ? "remove all up to the @"
                   : "it needs one host's name, and no address, wildcard or second port";

    AUTO_FREE char *encoded = xcalloc(length + 1, URL_ESCAPE_LENGTH);

    url_encode(path, length, URL_PUNCTUATION, encoded);
    if (has_dot_segment(encoded))
        return "its path has a . or .. segment; write the path that it leads to";

    /* `GET` would also admit a body, an upgrade and a method override. */
    AUTO_FREE char *rule = xasprintf("read %s%s exact", origin, encoded);

    import_request(import, host, rule);
    return NULL;
}

static int read_urls(struct import *import, struct error *error)
{
    char *text = import->text;

    for (char *line; !import->excess && (line = policy_text_take_line(&text));) {
        char *entry = trim(line);
        const char *fault = *entry ? add_url(import, entry = unquote(entry)) : NULL;

        /* What comes before an @ may be a password. */
        if (fault)
            import_skip(import, IMPORT_ALLOW, strrchr(entry, '@') ?: entry, fault);
    }
    return import_check_any(import, error);
}

const struct import_format import_url_list = {
    .name = "urls",
    .note = "Any other request is denied. To have it wait for a person, add the line: ask *",
    .read = read_urls,
};
