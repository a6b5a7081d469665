#include <string.h>

#include "base/cleanup.h"
#include "policy/syntax.h"

static const char *const class_names[RULE_CLASS_COUNT] = {
    [RULE_HOST] = "@host",
    [RULE_INTERNET] = "@internet",
    [RULE_PRIVATE] = "@private",
};

static const struct scheme {
    const char *name;
    uint16_t port;
    enum wire wire;
} schemes[] = {
    {"https", HTTPS_PORT, WIRE_TLS}, {"http", HTTP_PORT, WIRE_HTTP}, {"wss", HTTPS_PORT, WIRE_TLS},
    {"ws", HTTP_PORT, WIRE_HTTP},    {"ssh", 22, WIRE_NAMELESS},     {"git", 9418, WIRE_NAMELESS},
};

static bool parse_class(const char *text, enum rule_kind *kind)
{
    for (size_t i = 0; i < ARRAY_SIZE(class_names); i++) {
        if (strcmp(text, class_names[i]) == 0) {
            *kind = (enum rule_kind)i;
            return true;
        }
    }
    return false;
}

const char *syntax_class_name(enum rule_kind kind)
{
    return class_names[kind];
}

/* The place in the line of a character in the word's copy. */
static const char *place(const struct word *word, const char *character)
{
    return word->at + (character - word->text);
}

/* Cuts the scheme and the path off a URL, and leaves `host` at what remains. */
static int split_url(struct scanner *scanner, struct word *word, char **host,
                     struct attached_ports *attached)
{
    char *mark = strstr(word->text, "://");

    if (!mark)
        return 0;
    *mark = '\0';
    *host = mark + strlen("://");
    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
        if (strcmp(word->text, schemes[i].name) == 0) {
            attached->implied = schemes[i].port;
            attached->wire = schemes[i].wire;
        }
    }
    if (!attached->implied)
        return scanner_fail(
            scanner, word->at,
            "the scheme '%.40s' is not known; write the host and its port, like example.com:5432",
            word->text);

    char *path = *host + strcspn(*host, "/?#");

    if (*path && strcmp(path, "/") != 0)
        attached->path = place(word, path);
    *path = '\0';
    if (strchr(*host, '@'))
        return scanner_fail(
            scanner, place(word, *host),
            "a URL cannot have a user name or a password here; remove them and the @");
    return 0;
}

static void split_protocol(char *host, struct attached_ports *attached)
{
    char *slash = strrchr(host, '/');

    attached->protocol = slash ? syntax_protocol(slash + 1) : 0;
    if (attached->protocol)
        *slash = '\0';
}

static int split_ports(struct scanner *scanner, const struct word *word, char **host,
                       struct attached_ports *attached)
{
    char *colon = strchr(*host, ':');

    if (**host == '[') {
        char *close = strchr(*host, ']');

        if (!close || !colon || colon > close || (close[1] && close[1] != ':'))
            return scanner_fail(
                scanner, place(word, *host),
                "brackets are for an IPv6 address with a port; write it like [2001:db8::7]:443");
        *close = '\0';
        ++*host;
        colon = close[1] ? close + 1 : NULL;
    } else if (colon && strchr(colon + 1, ':')) {
        return 0;
    }
    if (!colon)
        return 0;
    if (!colon[1] || strchr(colon, '/'))
        return scanner_fail(scanner, place(word, colon),
                            "only a port may follow the colon; write it like example.com:8443");
    *colon = '\0';
    attached->list = place(word, colon + 1);
    return 0;
}

static int parse_host(struct scanner *scanner, const char *at, const char *host, struct rule *rule)
{
    if (*host == '@') {
        if (parse_class(host, &rule->kind))
            return 0;
        return scanner_fail(scanner, at, "'%.40s' is not known; write @host, @internet or @private",
                            host);
    }
    if (syntax_is_numeric(host))
        return syntax_prefix(scanner, at, host, rule);

    const int length = (int)strcspn(host, "/");

    if (host[length])
        return scanner_fail(
            scanner, at + length,
            "a path needs a URL; put https:// before it, or write %.*s for the whole host", length,
            host);
    return syntax_name(scanner, at, host, rule);
}

int syntax_destination(struct scanner *scanner, struct rule *rule, struct attached_ports *attached)
{
    struct word word;
    char *host = word.text;

    *attached = (struct attached_ports){0};
    if (scanner_word(scanner, &word) < 0)
        return -EINVAL;
    if (!*host)
        return scanner_fail(
            scanner, word.at,
            "the destination is missing; add a name, an address, a prefix, @host, @internet or @private");
    if (split_url(scanner, &word, &host, attached) < 0)
        return -EINVAL;
    split_protocol(host, attached);
    if (split_ports(scanner, &word, &host, attached) < 0)
        return -EINVAL;
    return parse_host(scanner, place(&word, host), host, rule);
}
