/* What follows `allow` or `deny` in a request rule: [VERBS] URL [exact] [OPTIONS]. */
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/options.h"
#include "policy/policy.h"
#include "policy/readings.h"
#include "policy/syntax.h"
#include "policy/url_text.h"
#include "policy/verbs.h"

/* Where the host starts, if the word is a URL. */
static const char *host_in(const char *word, const char *end)
{
    const char *mark = memmem(word, (size_t)(end - word), "://", 3);

    return mark ? mark + 3 : NULL;
}

static const char *path_in(const char *host, const char *end)
{
    const char *path = host + strcspn(host, "/?#");

    return path < end ? path : end;
}

static bool is_websocket(const char *url)
{
    return strncasecmp(url, "ws://", 5) == 0 || strncasecmp(url, "wss://", 6) == 0;
}

bool syntax_is_http_url(const char *word)
{
    return strncasecmp(word, "https://", 8) == 0 || strncasecmp(word, "http://", 7) == 0 ||
           is_websocket(word);
}

/* Of the words from `text` on. */
static bool has_word(const char *text, bool (*test)(const char *word, const char *end))
{
    struct scanner scanner;

    for (scanner_start(&scanner, text); !scanner_at_end(&scanner);) {
        const char *word = TAKE(scanner.next, scanner_word_end(scanner.next));

        if (test(word, scanner.next))
            return true;
    }
    return false;
}

static bool is_exact(const char *word, const char *end)
{
    return end - word == 5 && strncasecmp(word, "exact", 5) == 0;
}

static bool is_url(const char *word, const char *end)
{
    return host_in(word, end);
}

static bool is_place(const char *word, const char *end)
{
    return word + strcspn(word, "./:@") < end;
}

/* A host may be named like a verb, so `allow read tcp 80` is not one. */
bool syntax_at_request(struct scanner *scanner)
{
    scanner_at_end(scanner);

    const char *word = scanner->next, *end = scanner_word_end(word), *host = host_in(word, end);

    if (!host)
        return !is_place(word, end) && has_word(end, verbs_start(word) ? is_place : is_url);

    const char *path = path_in(host, end);

    return syntax_is_http_url(word) && (end - path > (*path == '/') || has_word(end, is_exact));
}

static int parse_origin(struct scanner *scanner, struct rule *rule, struct url *url)
{
    struct attached_ports attached;
    const char *start = scanner->next;

    if (syntax_destination(scanner, rule, &attached) < 0)
        return -EINVAL;
    url->is_tls = attached.wire == WIRE_TLS;
    url->port = attached.implied;
    if (!attached.list)
        return 0;
    scanner->next = attached.list;
    if (syntax_ports(scanner, IPPROTO_TCP, rule) < 0)
        return -EINVAL;
    if (rule->ports.count != 1 || rule->ports.spans[0].first != rule->ports.spans[0].last)
        return scanner_fail(scanner, start, "a URL has one port; write one URL for each");
    url->port = (uint16_t)rule->ports.spans[0].first;
    portmap_clear(&rule->ports);
    return 0;
}

/* A path is too long for a word and keeps its case, so only what comes before it is read as one. */
int syntax_url(struct scanner *scanner, struct rule *rule, struct url *url)
{
    const char *at = scanner->next, *end = scanner_word_end(at);
    const char *path = path_in(host_in(at, end) ?: at, end);
    AUTO_FREE char *origin = memcpy(xcalloc((size_t)(path - at) + 1, 1), at, (size_t)(path - at));
    struct scanner inner;

    *url = (struct url){.path = path, .length = (size_t)(end - path)};
    scanner_start(&inner, origin);
    if (parse_origin(&inner, rule, url) < 0)
        return scanner_fail(scanner, at + (inner.fault_at - origin), "%s", inner.fault.text);
    scanner->next = end;
    return scanner_check_characters(scanner, path, end);
}

static int expect_url(struct scanner *scanner)
{
    const bool at_end = scanner_at_end(scanner);
    const char *at = scanner->next, *end = scanner_word_end(at);
    const int length = end - at > 200 ? 200 : (int)(end - at);

    if (syntax_is_http_url(at))
        return 0;
    if (at_end || is_url(at, end))
        return scanner_fail(scanner, at, "a request rule needs a URL with https:// or http://");
    if (has_word(end, is_url))
        return scanner_fail(scanner, at, "join the verbs with commas, like GET,POST");
    return scanner_fail(scanner, at, "a request rule needs a URL; write https://%.*s", length, at);
}

static int parse_options(struct scanner *scanner, struct rule *rule, bool *exact)
{
    struct word word;

    while (!scanner_at_end(scanner)) {
        if (is_url(scanner->next, scanner_word_end(scanner->next)))
            return scanner_fail(scanner, scanner->next,
                                "a rule has one URL; start a new line for this one");
        if (scanner_word(scanner, &word) < 0)
            return -EINVAL;
        if (strcmp(word.text, "exact") == 0)
            *exact = true;
        else if (syntax_protocol(word.text))
            return scanner_fail(scanner, word.at,
                                "the URL gives the port; write it like https://example.com:8443/a");
        else if (!options_has(word.text))
            return scanner_fail(
                scanner, word.at,
                "unknown word '%.40s'; after the URL come 'exact', 'private', 'upload SIZE', 'zone NAME' and 'shared', and a space in a URL is %%20",
                word.text);
        else if (options_parse(scanner, &word, rule) < 0)
            return -EINVAL;
        if (rule->flags & RULE_FLAGS_WIRE)
            return scanner_fail(scanner, word.at,
                                "the URL's scheme sets the name check; remove '%s'", word.text);
    }
    return 0;
}

static const char *find_in(const struct url *url, const char *text)
{
    return memmem(url->path, url->length, text, strlen(text));
}

static int check_pattern(struct scanner *scanner, const struct url *url)
{
    const char *end = url->path + url->length, *at;

    if ((at = find_in(url, "?")))
        return scanner_fail(
            scanner, at,
            "a query is matched only with 'exact'; add that for this one URL, or remove the query to cover the path with any");
    if ((at = find_in(url, "\\")))
        return scanner_fail(scanner, at,
                            "a path has no backslash; write /, or %%5C if it is meant");
    if ((at = find_in(url, "%00")))
        return scanner_fail(scanner, at, "servers end a path at %%00; remove it, or add 'exact'");
    for (at = url->path; (at = memmem(at, (size_t)(end - at), "**", 2)); at += 2)
        if (at[-1] != '/' || (at + 2 < end && at[2] != '/'))
            return scanner_fail(
                scanner, at,
                "** is any number of whole segments; write it like /a/** or /**/*.js, or * for a part of one");
    return 0;
}

static void drop_repeated_depth(char *path)
{
    const size_t length = strlen(EVERY_PATH);

    while ((path = strstr(path, EVERY_PATH EVERY_PATH)))
        memmove(path, path + length, strlen(path + length) + 1);
}

static struct request_pattern *make_pattern(const char *verbs, const struct url *url, bool exact)
{
    AUTO_FREE char *path = xcalloc(url->length + 2, URL_ESCAPE_LENGTH);
    const bool has_slash = url->length && *url->path == '/';

    url_encode(url->path, url->length, URL_PUNCTUATION,
               stpcpy(path, has_slash ? ""
                            : exact   ? "/"
                                      : EVERY_PATH));
    if (!exact)
        drop_repeated_depth(path);

    struct request_pattern *pattern = request_pattern_new(verbs, path);

    pattern->port = url->port;
    pattern->is_tls = url->is_tls;
    pattern->is_exact = exact;
    return pattern;
}

static int fail_too_long(struct scanner *scanner, const char *at)
{
    return scanner_fail(
        scanner, at,
        "this path is longer than the limit of 8,192 bytes, with its query and once it is escaped; cover it with a wildcard");
}

static int check_path(struct scanner *scanner, const char *at, struct request_pattern *pattern)
{
    CLEANUP(readings_clear) struct readings readings = {0};

    if (strlen(pattern->path) > POLICY_MAX_PATH)
        return fail_too_long(scanner, at);
    readings_find(&readings, pattern->path, strcspn(pattern->path, "?"));
    pattern->is_ambiguous = readings.strict_count > 1;
    if (readings.has_dot_segment && !pattern->is_exact)
        return scanner_fail(scanner, at,
                            "this path has a . or .. segment; write the path that it leads to");
    return 0;
}

static int check_url(struct scanner *scanner, const char *at, const char *verbs,
                     const struct rule *rule, const struct url *url)
{
    if (rule->action == ACTION_ASK)
        return scanner_fail(
            scanner, at,
            "this egressctl cannot ask about a request yet; write 'allow' or 'deny', or 'ask' with the name alone");
    if (rule->kind != RULE_NAME)
        return scanner_fail(
            scanner, at,
            "a request rule needs a name, since requests are told apart by the name that they ask for; write the server's name, or the address with no verb and no path");
    if (is_websocket(at) && strcmp(verbs, "read") == 0)
        return scanner_fail(scanner, at,
                            "a WebSocket sends too, so 'read' never matches one; write GET");
    if (url->length > POLICY_MAX_PATH)
        return fail_too_long(scanner, url->path);
    if (find_in(url, "#"))
        return scanner_fail(
            scanner, find_in(url, "#"),
            "a client never sends what follows #; remove it, or put a space before a comment");
    return 0;
}

int syntax_request(struct scanner *scanner, struct rule *rule)
{
    char verbs[VERBS_SIZE] = "";
    bool exact = false;
    struct url url;

    if ((!syntax_is_http_url(scanner->next) && verbs_parse(scanner, verbs) < 0) ||
        expect_url(scanner) < 0)
        return -EINVAL;

    const char *at = scanner->next;

    if (syntax_url(scanner, rule, &url) < 0 || check_url(scanner, at, verbs, rule, &url) < 0 ||
        parse_options(scanner, rule, &exact) < 0 || (!exact && check_pattern(scanner, &url) < 0))
        return -EINVAL;
    rule->kind = RULE_REQUEST;
    rule->request = make_pattern(verbs, &url, exact);
    return check_path(scanner, url.path, rule->request);
}
