/* What follows the action in a request rule: [VERBS] URL [exact] [branch|tool NAMES] [OPTIONS]. */
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "policy/git_path.h"
#include "policy/options.h"
#include "policy/policy.h"
#include "policy/readings.h"
#include "policy/syntax.h"
#include "policy/url_text.h"
#include "policy/verbs.h"
#include "policy/verbs_names.h"

/* What a rule says beside its URL and its options. */
struct clauses {
    char verbs[VERBS_SIZE];
    unsigned classes;
    bool exact;
    char *names;
};

static void clauses_clear(struct clauses *clauses)
{
    free(clauses->names);
}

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

static bool is_names_keyword(const char *word, const char *end)
{
    return (end - word == 6 && strncasecmp(word, "branch", 6) == 0) ||
           (end - word == 4 && strncasecmp(word, "tool", 4) == 0);
}

static bool is_url(const char *word, const char *end)
{
    return host_in(word, end);
}

static bool is_place(const char *word, const char *end)
{
    return word + strcspn(word, "./:@") < end;
}

static bool starts_with_names(const char *text)
{
    struct scanner scanner;

    scanner_start(&scanner, text);
    return !scanner_at_end(&scanner) &&
           is_names_keyword(scanner.next, scanner_word_end(scanner.next));
}

/* A host may be named like a verb, so `allow read tcp 80` is not one. */
bool syntax_at_request(struct scanner *scanner)
{
    scanner_at_end(scanner);

    const char *word = scanner->next, *end = scanner_word_end(word), *host = host_in(word, end);

    if (!host)
        return !is_place(word, end) && has_word(end, verbs_start(word) ? is_place : is_url);

    const char *path = path_in(host, end);

    return syntax_is_http_url(word) &&
           (end - path > (*path == '/') || has_word(end, is_exact) || starts_with_names(end));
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
    if (strncmp(at, "git@", strlen("git@")) == 0)
        return scanner_fail(
            scanner, at,
            "a rule cannot see into SSH; write the repository's https:// URL, and have git use that");
    if (at_end || is_url(at, end))
        return scanner_fail(scanner, at, "a request rule needs a URL with https:// or http://");
    if (has_word(end, is_url))
        return scanner_fail(scanner, at, "join the verbs with commas, like GET,POST");
    return scanner_fail(scanner, at, "a request rule needs a URL; write https://%.*s", length, at);
}

static int parse_names(struct scanner *scanner, const struct word *keyword, struct clauses *clauses)
{
    const bool is_branch = strcmp(keyword->text, "branch") == 0;
    const enum verb_class verb = is_branch ? VERB_PUSH : VERB_CALL;

    if (!(clauses->classes & verb))
        return scanner_fail(scanner, keyword->at, "'%s' goes with the verb '%s', like '%s'",
                            keyword->text, verbs_class_name(verb),
                            is_branch ? "push https://example.com/acme/app branch agent/*"
                                      : "call https://example.com/mcp tool search");
    if (clauses->classes & ~(verb | VERB_READ | VERB_FETCH))
        return scanner_fail(scanner, keyword->at,
                            "'%s' limits '%s' alone; give the other verbs a rule of their own",
                            keyword->text, verbs_class_name(verb));
    if (clauses->names)
        return scanner_fail(scanner, keyword->at, "a rule has one '%s'; join the names with commas",
                            keyword->text);
    return verbs_names_parse(scanner, keyword->text, &clauses->names);
}

static int fail_unknown(struct scanner *scanner, const struct word *word,
                        const struct clauses *clauses)
{
    const char *keyword = clauses->classes & VERB_PUSH   ? "branch"
                          : clauses->classes & VERB_CALL ? "tool"
                                                         : NULL;

    if (clauses->names)
        return scanner_fail(scanner, word->at,
                            "unknown word '%.40s'; join the names after '%s' with commas",
                            word->text, keyword);
    if (keyword)
        return scanner_fail(
            scanner, word->at,
            "unknown word '%.40s'; after the URL come '%s NAMES', 'private', 'upload SIZE', 'zone NAME' and 'shared'",
            word->text, keyword);
    return scanner_fail(
        scanner, word->at,
        "unknown word '%.40s'; after the URL come 'exact', 'private', 'upload SIZE', 'zone NAME' and 'shared', and a space in a URL is %%20",
        word->text);
}

static int parse_clause(struct scanner *scanner, const struct word *word, struct rule *rule,
                        struct clauses *clauses)
{
    if (strcmp(word->text, "exact") == 0) {
        clauses->exact = true;
        return 0;
    }
    if (is_names_keyword(word->at, scanner->next))
        return parse_names(scanner, word, clauses);
    if (syntax_protocol(word->text))
        return scanner_fail(scanner, word->at,
                            "the URL gives the port; write it like https://example.com:8443/a");
    return options_has(word->text) ? options_parse(scanner, word, rule)
                                   : fail_unknown(scanner, word, clauses);
}

static int parse_options(struct scanner *scanner, struct rule *rule, struct clauses *clauses)
{
    struct word word;

    while (!scanner_at_end(scanner)) {
        if (is_url(scanner->next, scanner_word_end(scanner->next)))
            return scanner_fail(scanner, scanner->next,
                                "a rule has one URL; start a new line for this one");
        if (scanner_word(scanner, &word) < 0 || parse_clause(scanner, &word, rule, clauses) < 0)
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

/* One spelling for a repository. A path that would be trimmed again when it is read back stays. */
static void trim_repository(char *path)
{
    const size_t length = git_path_trim(path, strlen(path));

    if (length && git_path_trim(path, length) == length && path[length - 1] != '.')
        path[length] = '\0';
}

static struct request_pattern *make_pattern(const struct clauses *clauses, const struct url *url)
{
    const bool exact = clauses->exact;
    AUTO_FREE char *path = xcalloc(url->length + 2, URL_ESCAPE_LENGTH);
    const bool has_slash = url->length && *url->path == '/';

    url_encode(url->path, url->length, URL_PUNCTUATION,
               stpcpy(path, has_slash ? ""
                            : exact   ? "/"
                                      : EVERY_PATH));
    if (!exact)
        drop_repeated_depth(path);
    if (!(clauses->classes & ~VERBS_GIT))
        trim_repository(path);

    struct request_pattern *pattern = request_pattern_new(clauses->verbs, path, clauses->names);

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

static int check_verbs(struct scanner *scanner, const struct clauses *clauses,
                       const struct url *url)
{
    const char *star = clauses->exact ? NULL : find_in(url, "*");
    const struct git_path git = git_path_parse(url->path, url->length);

    if (clauses->classes & VERBS_ENDPOINT && (star || !url->length))
        return scanner_fail(scanner, star ?: url->path,
                            "%s needs the endpoint's own path, with no wildcard, like %s",
                            clauses->classes & VERB_QUERY ? "'query'" : "'call'",
                            clauses->classes & VERB_QUERY ? "https://example.com/graphql"
                                                          : "https://example.com/mcp");
    if (clauses->classes & VERBS_GIT &&
        (clauses->exact || find_in(url, "?") || (git.endpoint && git.endpoint <= GIT_LFS_BATCH)))
        return scanner_fail(
            scanner, url->path,
            "'fetch' and 'push' take a repository's URL as 'git clone' does, with nothing after it and no 'exact'");
    return 0;
}

int syntax_request(struct scanner *scanner, struct rule *rule)
{
    CLEANUP(clauses_clear) struct clauses clauses = {0};
    struct url url;

    if ((!syntax_is_http_url(scanner->next) && verbs_parse(scanner, clauses.verbs) < 0) ||
        expect_url(scanner) < 0)
        return -EINVAL;

    const char *at = scanner->next;

    clauses.classes = verbs_classes(clauses.verbs);
    if (syntax_url(scanner, rule, &url) < 0 ||
        check_url(scanner, at, clauses.verbs, rule, &url) < 0 ||
        parse_options(scanner, rule, &clauses) < 0 || check_verbs(scanner, &clauses, &url) < 0 ||
        (!clauses.exact && check_pattern(scanner, &url) < 0))
        return -EINVAL;
    rule->kind = RULE_REQUEST;
    rule->request = make_pattern(&clauses, &url);
    return check_path(scanner, url.path, rule->request);
}
