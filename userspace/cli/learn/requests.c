/*
 * `requests` has a group for each site, verb, set of options and doubt. A group maps each path to
 * whether it came with a query or, for the verbs that are no methods, to what verbs.c notes of it.
 */
#include "cli/learn/requests.h"

#include "base/alloc.h"
#include "cli/learn/paths.h"
#include "cli/learn/verbs.h"
#include "events/text.h"
#include "policy/request.h"

#define METHOD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_"
#define MAX_METHOD_LENGTH 20

static const char *verb_of(const json_t *event)
{
    const char *method = json_text(event, "method");
    const bool is_reading = string_equal(method, "GET") || string_equal(method, "HEAD") ||
                            string_equal(method, "OPTIONS");

    if (learn_verb_of(event))
        return learn_verb_of(event);

    /* Only `write` admits a request that overrides its method, or a method with no name. */
    if (json_object_get(event, "method_override") || !*method ||
        method[strspn(method, METHOD_CHARACTERS)] || strlen(method) > MAX_METHOD_LENGTH ||
        verbs_is_keyword(method))
        return "write";
    return is_reading && !json_object_get(event, "write") ? "read" : method;
}

static char *key_of(const char *origin, const char *verb, unsigned flags, enum learn_doubt doubt)
{
    return xasprintf("%s %s %u %d", origin, verb, flags, doubt);
}

void learn_note_request(json_t *requests, const json_t *event, unsigned flags,
                        enum learn_doubt doubt)
{
    const char *url = json_text(event, "url"), *host = strstr(url, "://");
    const char *name = json_text(event, "name"), *verb = verb_of(event);
    const char *path = host ? strchrnul(host + strlen("://"), '/') : "";
    const json_int_t port = json_number_at(event, "port");
    const bool is_tls = strncmp(url, "https:", strlen("https:")) == 0;
    AUTO_FREE char *origin = xasprintf("%s://%s:%lld", is_tls ? "https" : "http", name, port);
    AUTO_FREE char *key = key_of(origin, verb, flags, doubt);
    AUTO_FREE char *bare = xasprintf("%.*s", (int)strcspn(path, "?"), path);
    AUTO_FREE char *program = text_escape(json_text(event, "comm"));

    if (!json_object_get(requests, key))
        json_object_set_new(requests, key,
                            json_pack("{ss ss sI sb ss si si s{} s{}}", "origin", origin, "name",
                                      name, "port", port, "tls", is_tls, "verb", verb, "flags",
                                      flags, "doubt", doubt, "paths", "programs"));

    const json_t *group = json_object_get(requests, key);
    json_t *paths = json_object_get(group, "paths");

    if (learn_verb_of(event))
        learn_note_verb(paths, event, *bare ? bare : "/");
    else if (!json_is_true(json_object_get(paths, *bare ? bare : "/")))
        json_object_set_new(paths, *bare ? bare : "/", json_boolean(strchr(path, '?')));
    if (*program)
        json_object_set_new(json_object_get(group, "programs"), program, json_true());
}

static void ignore_fault(const struct policy_diagnostic *fault, void *context)
{
    (void)fault, (void)context;
}

/* Of a group's verb on these URLs. NULL if one is no rule. */
static struct policy *load(const json_t *group, char *const *urls, size_t count)
{
    AUTO_FREE struct policy_option *rules = xcalloc(count + 1, sizeof(*rules));
    CLEANUP(strings_clear) struct strings texts = {0};
    const struct policy_sources sources = {.rules = rules, .rule_count = count};
    struct policy *policy = NULL;

    for (size_t i = 0; i < count; i++) {
        strings_addf(&texts, "%s %s", json_text(group, "verb"), urls[i]);
        rules[i] = (struct policy_option){ACTION_ALLOW, texts.items[i]};
    }
    policy_load_reporting(&sources, "/", &(struct policy_reporter){ignore_fault, NULL}, &policy);
    return policy;
}

static bool admits(const struct policy *policy, const json_t *group, const char *path)
{
    const char *verb = json_text(group, "verb");
    const struct policy_request request = {
        .target.name = json_text(group, "name"),
        .port = (uint16_t)json_number_at(group, "port"),
        .is_tls = json_is_true(json_object_get(group, "tls")),
        .method = string_equal(verb, "read")    ? "GET"
                  : string_equal(verb, "write") ? "POST"
                                                : verb,
        .path = path,
    };

    return policy && policy_decide_request(policy, &request).decision.allowed;
}

/* A URL for this path alone, in which nothing is a wildcard, or NULL. */
static char *spell(const json_t *group, const char *path, bool has_query)
{
    AUTO_FREE char *escaped = learn_escape_path(path);

    for (int is_exact = 0; is_exact <= !has_query; is_exact++) {
        AUTO_FREE char *url =
            xasprintf("%s%s%s", json_text(group, "origin"), escaped, is_exact ? " exact" : "");
        CLEANUP(policy_freep) struct policy *policy = load(group, &url, 1);

        if (admits(policy, group, path))
            return TAKE_PTR(url);
    }
    return NULL;
}

/* The policy's own verdict says which paths the patterns miss. Returns how many get no rule. */
static size_t find_urls(const json_t *group, struct strings *urls)
{
    json_t *paths = json_object_get(group, "paths"), *has_query;
    CLEANUP(strings_clear) struct strings patterns = {0};
    const char *path;
    size_t missed = 0;

    learn_patterns(paths, json_has_text(group, "verb", "read"), &patterns);
    for (size_t i = 0; i < patterns.count; i++)
        strings_addf(urls, "%s%s", json_text(group, "origin"), patterns.items[i]);

    CLEANUP(policy_freep) struct policy *policy = load(group, urls->items, urls->count);

    if (!policy)
        strings_clear(urls);
    json_object_foreach(paths, path, has_query) {
        if (admits(policy, group, path))
            continue;

        AUTO_FREE char *url = spell(group, path, json_is_true(has_query));

        if (url)
            strings_add(urls, url);
        missed += !url;
    }
    return missed;
}

/* What was denied at first, and passed after a grant, is in no doubt. */
static void drop_passed(const json_t *requests, const json_t *group)
{
    AUTO_FREE char *key = key_of(json_text(group, "origin"), json_text(group, "verb"),
                                 (unsigned)json_number_at(group, "flags"), LEARN_SURE);
    const json_t *sure = json_object_get(requests, key);
    const char *path;
    json_t *paths = json_object_get(group, "paths"), *passed;

    if (sure == group)
        return;
    json_object_foreach(json_object_get(sure, "paths"), path, passed)
        if (!json_is_object(passed) || !learn_subtract_verb(json_object_get(paths, path), passed))
            json_object_del(paths, path);
}

void learn_visit_request_rules(json_t *requests, learn_request_visitor *visit, void *context)
{
    const char *key;
    json_t *group;

    json_object_foreach(requests, key, group) {
        CLEANUP(strings_clear) struct strings urls = {0};
        struct learn_request_rule rule = {
            .verb = json_text(group, "verb"),
            .flags = (unsigned)json_number_at(group, "flags"),
            .doubt = (enum learn_doubt)json_number_at(group, "doubt"),
            .programs = json_object_get(group, "programs"),
        };

        drop_passed(requests, group);

        const size_t missed = verbs_classes(rule.verb) & (VERBS_GIT | VERBS_ENDPOINT)
                                  ? learn_verb_urls(group, &urls)
                                  : find_urls(group, &urls);

        if (missed)
            log_message("left out %zu of the paths of '%s %s', which no rule can spell", missed,
                        rule.verb, json_text(group, "origin"));
        for (size_t i = 0; i < urls.count; i++) {
            rule.url = urls.items[i];
            visit(&rule, context);
        }
    }
}
