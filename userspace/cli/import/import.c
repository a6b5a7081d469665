#include "cli/import/import.h"

#include <regex.h>

#include "base/alloc.h"
#include "events/text.h"
#include "policy/normalize.h"
#include "policy/text.h"

bool import_has_signature(const struct import_format *format, const char *text)
{
    regex_t signature;

    if (regcomp(&signature, format->signature, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
        abort();

    const bool matches = regexec(&signature, text, 0, NULL, 0) == 0;

    regfree(&signature);
    return matches;
}

static void add_line(struct import *import, const char *line)
{
    if (!import->rules)
        import->rules = json_object();
    json_object_set_new(import->rules, line, json_true());
}

void import_skip(struct import *import, enum import_verb verb, const char *entry,
                 const char *reason)
{
    AUTO_FREE char *safe_entry = text_escape(entry);
    AUTO_FREE char *safe_reason = text_escape(reason);
    AUTO_FREE char *key = xasprintf("%s%s", verb == IMPORT_DENY ? "the denial " : "", safe_entry);

    if (!import->skipped)
        import->skipped = json_object();
    json_object_set_new(import->skipped, key, json_string(safe_reason));
    import->has_lost_denial |= verb == IMPORT_DENY;
}

/* Why `destination` could read as more than one destination with no port, or NULL. */
static const char *shape_fault(const char *destination)
{
    const char *colon = strchr(destination, ':');

    for (const char *c = destination; *c; c++)
        if (policy_text_space_length(c) || strchr("\r\n#@[", *c))
            return "it is not one host";
    if (strstr(destination, "://") || (colon && !strchr(colon + 1, ':')))
        return "this format takes a host alone here, with no scheme or port";
    return NULL;
}

static void add_rule(struct import *import, enum import_verb verb, const char *destination,
                     const char *ports)
{
    AUTO_FREE char *text = xasprintf("%s %s", destination, ports);
    AUTO_FREE char *normal = NULL;
    struct error error;

    if (policy_normalize_allow(text, &normal, &error) < 0) {
        import_skip(import, verb, destination, error.text);
        return;
    }

    const size_t length = strcspn(normal, " ");
    const bool is_address = memchr(normal, ':', length) || strspn(normal, "0123456789./") == length;

    /* A denial with no ports covers them all, whereas the normal form of an `allow` has 443. */
    if (!*ports && verb == IMPORT_DENY)
        normal[length] = '\0';

    AUTO_FREE char *line = xasprintf("%s %s", verb == IMPORT_ALLOW ? "allow" : "deny", normal);

    import->has_address_allow |= is_address && verb == IMPORT_ALLOW;
    add_line(import, line);
}

void import_rule(struct import *import, enum import_verb verb, const char *destination,
                 const char *ports)
{
    const char *fault = shape_fault(destination);

    if (!fault && verb == IMPORT_ALLOW && strcasecmp(destination, "localhost") == 0)
        fault = "write `allow @host tcp PORT` for each service of this host that it needs";
    else if (!fault && verb == IMPORT_ALLOW && *destination && !strpbrk(destination, ".:*"))
        fault = "if this is a host on a private network, allow it with the option `private`";

    if (fault)
        import_skip(import, verb, destination, fault);
    else
        add_rule(import, verb, destination, ports);
}

void import_class(struct import *import, enum import_verb verb, const char *class,
                  const char *ports)
{
    add_rule(import, verb, class, ports);
}

void import_preset(struct import *import, const char *name)
{
    AUTO_FREE char *line = xasprintf("use %s", name);

    add_line(import, line);
}

int import_choose(const struct import *import, const json_t *choices, const char *fallback,
                  const char *kind, json_t **chosen, struct error *error)
{
    const char *wanted = import->select ? import->select : fallback;
    AUTO_FREE char *names = xstrdup("");
    const char *name;
    json_t *choice;

    json_object_foreach((json_t *)choices, name, choice) {
        AUTO_FREE char *shorter = names;

        names = xasprintf("%s%s%s", shorter, *shorter ? ", " : "", name);
        if (wanted ? strcmp(name, wanted) == 0 : json_object_size(choices) == 1) {
            *chosen = choice;
            return 0;
        }
    }
    if (!*names)
        return error_set(error, -ENOENT, "it has no %s", kind);
    if (wanted)
        return error_set(error, -ENOENT, "'%s' is not among its %s; --select one of: %s", wanted,
                         kind, names);
    return error_set(
        error, -EINVAL,
        "it has several %s, and together they would allow more than each; --select one of: %s",
        kind, names);
}

void import_print(const struct import *import, const struct import_format *format, FILE *out)
{
    const char *key;
    json_t *value;

    fprintf(out, "# Imported from %s.\n", format->name);
    if (import->has_lost_denial)
        fputs("# A denial could not be expressed. Uncomment only what it does not cover.\n", out);
    json_object_foreach(import->rules, key, value) {
        const bool is_held = import->has_lost_denial && strncmp(key, "deny", strlen("deny")) != 0;

        fprintf(out, "%s%s\n", is_held ? "# " : "", key);
    }
    if (import->skipped)
        fputs("\n# Not imported:\n", out);
    json_object_foreach(import->skipped, key, value)
        fprintf(out, "#   %s: %s\n", key, json_string_value(value));
}

void import_clear(struct import *import)
{
    free(import->text);
    json_decref(import->rules);
    json_decref(import->skipped);
    *import = (struct import){0};
}
