#include "cli/import/requests.h"

#include "base/alloc.h"
#include "base/strings.h"
#include "policy/verbs.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define PATH_CHARACTERS CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789-._~/%@:+,=&$"

bool requests_is_method(const char *word)
{
    return *word && !word[strspn(word, CAPITALS)] && !verbs_is_keyword(word);
}

static const char *path_fault(const char *path, enum path_match match)
{
    static const char *const characters[] = {
        [PATH_EXACT] = PATH_CHARACTERS "?",
        [PATH_PREFIX] = PATH_CHARACTERS,
        [PATH_PATTERN] = PATH_CHARACTERS "*",
    };

    if (*path != '/')
        return "a path starts with /";
    if (path[strspn(path, characters[match])])
        return "its path has a character that a rule would read in another way";

    /* A policy resolves these, and the other tool may not. */
    if (strstr(path, "//") || strstr(path, "/../") || strstr(path, "/./") ||
        string_equal(strrchr(path, '/'), "/..") || string_equal(strrchr(path, '/'), "/.") ||
        strcasestr(path, "%2e") || strcasestr(path, "%2f"))
        return "its path can be read in more than one way";
    return NULL;
}

static void add_rule(struct import *import, const struct request_rule *rule, const char *host,
                     const char *path, const char *ending)
{
    AUTO_FREE char *text = xasprintf("%s%s%s://%s%s%s%s%s", rule->methods ?: "",
                                     rule->methods ? " " : "", rule->is_tls ? "https" : "http",
                                     host, rule->port ? ":" : "", rule->port ?: "", path, ending);

    import_request(import, host, text);
}

static void add_for_host(struct import *import, const struct request_rule *rule, const char *host)
{
    if (!rule->path || (rule->match == PATH_PREFIX && string_equal(rule->path, "/"))) {
        add_rule(import, rule, host, "/**", "");
    } else if (rule->match != PATH_PREFIX) {
        add_rule(import, rule, host, rule->path, rule->match == PATH_EXACT ? " exact" : "");
    } else {
        /* Two stars right after "/a/" would include "/a". One alone matches no empty segment. */
        if (!strrchr(rule->path, '/')[1])
            add_rule(import, rule, host, rule->path, "");
        add_rule(import, rule, host, rule->path, "*/**");
    }
}

void requests_import(struct import *import, const struct request_rule *rule)
{
    const char *fault = rule->path ? path_fault(rule->path, rule->match) : NULL;

    if (fault) {
        AUTO_FREE char *entry = xasprintf("%s%.300s", rule->host, rule->path);

        import_skip(import, IMPORT_ALLOW, entry, fault);
    } else if (*rule->host == '.') {
        AUTO_FREE char *below = xasprintf("*%s", rule->host);

        add_for_host(import, rule, rule->host + 1);
        add_for_host(import, rule, below);
    } else {
        add_for_host(import, rule, rule->host);
    }
}
