#include "cli/import/codex_hooks.h"

#include <ctype.h>

#include "base/alloc.h"
#include "cli/import/keys.h"
#include "cli/import/requests.h"

#define LITERAL "literal:"
#define PATTERN "pattern:"

static const struct key mitm_keys[] = {
    {"hooks", KEY_MAPPING},
    {"enabled", KEY_BOOLEAN},
    {"actions", KEY_IGNORED},
    {"version", KEY_IGNORED},
    {0},
};

static const struct key hook_keys[] = {
    {"host", KEY_TEXT},
    {"methods", KEY_LIST},
    {"path_prefixes", KEY_LIST},
    {"query", KEY_MAPPING},
    {"headers", KEY_MAPPING},
    {"action", KEY_LIST},
    {0},
};

char *codex_hooks_key(const char *host)
{
    char *key = xstrdup(host + strspn(host, " \t")), *end = key + strcspn(key, " \t");

    if (strchr(key, ':') && strchr(key, ':') == strrchr(key, ':'))
        end = key + strcspn(key, " \t:");
    while (end > key && end[-1] == '.')
        end--;
    *end = '\0';
    for (char *c = key; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return key;
}

void codex_hooks_gather(struct import *import, const json_t *mitm, json_t *hooked)
{
    json_t *hooks = json_object_get(mitm, "hooks"), *hook;
    const char *name;

    if (!json_is_boolean(mitm))
        keys_check_section(import, "mitm", mitm, mitm_keys);
    json_object_foreach(hooks, name, hook) {
        AUTO_FREE char *key = codex_hooks_key(json_text(hook, "host") ?: "");

        if (!*key) {
            import_skip_restriction(import, name, "this hook names no host");
            continue;
        }
        if (!json_object_get(hooked, key))
            json_object_set_new(hooked, key, json_array());
        json_array_append(json_object_get(hooked, key), hook);
    }
}

static bool is_limited_method(const char *method)
{
    return strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0 ||
           strcmp(method, "OPTIONS") == 0;
}

/* Empty if there is none. */
static char *read_methods(struct import *import, const json_t *list, bool is_limited)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    for (size_t i = 0; i < json_array_size(list); i++) {
        AUTO_FREE char *method = xstrdup(json_string_value(json_array_get(list, i)) ?: "");

        for (char *c = method; *c; c++)
            *c = (char)toupper((unsigned char)*c);
        if (!requests_is_method(method))
            import_skip(import, IMPORT_ALLOW, method, "it is not a method that a rule can name");
        else if (!is_limited || is_limited_method(method))
            fprintf(out, "%s%s", ftell(out) ? "," : "", method);
    }
    return text_stream_close(&stream);
}

static bool ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) &&
           strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

/* A glob is for the whole path. At its end, two stars need the slash before them, unlike ours. */
static void import_glob(struct import *import, struct request_rule rule, const char *glob)
{
    const bool is_open = ends_with(glob, "/**");
    AUTO_FREE char *fixed = xasprintf("%.*s", (int)(strlen(glob) - (is_open ? 2 : 0)), glob);
    AUTO_FREE char *path = xasprintf("%s%s", fixed, is_open ? "*/**" : "");

    rule.path = path;
    rule.match = PATH_PATTERN;
    if (strstr(fixed, "**"))
        import_skip(import, IMPORT_ALLOW, glob, "** is imported only as a pattern's last segment");
    else
        requests_import(import, &rule);
}

static void import_hook(struct import *import, const char *host, const json_t *hook,
                        bool is_limited)
{
    const json_t *paths = json_object_get(hook, "path_prefixes");
    AUTO_FREE char *entry = xasprintf("a hook of %s", host);
    AUTO_FREE char *methods = read_methods(import, json_object_get(hook, "methods"), is_limited);
    struct request_rule rule = {.methods = methods, .is_tls = true, .host = host};

    if (json_object_size(json_object_get(hook, "query")) ||
        json_object_size(json_object_get(hook, "headers"))) {
        import_skip(import, IMPORT_ALLOW, entry, "a rule cannot test a query or a header");
        return;
    }
    if (!*methods || json_array_size(paths) == 0) {
        import_skip(import, IMPORT_ALLOW, entry, "it has no path, or no method that may pass");
        return;
    }
    for (size_t i = 0; i < json_array_size(paths) && !import->excess; i++) {
        const char *path = json_string_value(json_array_get(paths, i)) ?: "";

        rule.path = path + (strncmp(path, LITERAL, strlen(LITERAL)) == 0 ? strlen(LITERAL) : 0);
        rule.match = PATH_PREFIX;
        if (strncmp(path, PATTERN, strlen(PATTERN)) == 0)
            import_glob(import, rule, path + strlen(PATTERN));
        else
            requests_import(import, &rule);
    }
    if (json_array_size(json_object_get(hook, "action"))) {
        AUTO_FREE char *actions = xasprintf("the actions of %s", entry);

        import_skip(import, IMPORT_ALLOW, actions, "no header is removed or added");
    }
}

void codex_hooks_import(struct import *import, const char *host, const json_t *hooks,
                        bool is_limited)
{
    for (size_t i = 0; i < json_array_size(hooks); i++)
        if (keys_check_item(import, IMPORT_ALLOW, json_array_get(hooks, i), hook_keys))
            import_hook(import, host, json_array_get(hooks, i), is_limited);
}
