#include "cli/import/import.h"

#include <regex.h>

#include "base/alloc.h"
#include "events/text.h"
#include "policy/normalize.h"
#include "policy/policy.h"
#include "policy/text.h"

/* An input may cost this much work, and this many times its size. */
#define FREE_WORK ((size_t)16 << 20)
#define WORK_FACTOR 64

#define TOO_MANY_RULES "its hosts and ports multiply into too many rules for a file of this size"

bool import_has_signature(const struct import_format *format, const char *text)
{
    regex_t signature;

    if (regcomp(&signature, format->signature, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
        abort();

    const bool matches = regexec(&signature, text, 0, NULL, 0) == 0;

    regfree(&signature);
    return matches;
}

static bool refuse_unless(struct import *import, bool fits, const char *cause)
{
    if (!fits && !import->excess)
        import->excess = cause;
    return !import->excess;
}

bool import_spend(struct import *import, size_t bytes, const char *cause)
{
    import->spent += bytes;
    return refuse_unless(import, import->spent <= FREE_WORK + WORK_FACTOR * import->input_size,
                         cause);
}

bool import_has_room(struct import *import, size_t rule_count)
{
    return refuse_unless(import, json_object_size(import->rules) + rule_count <= POLICY_MAX_RULES,
                         "it gives more rules than the million that a policy can have");
}

/* Adds a line of output to `*set`, unless it is there or the policy is full. */
static void add_output(struct import *import, json_t **set, const char *line, const char *reason)
{
    if (json_object_get(*set, line))
        return;
    import->output_size += strlen(line) + strlen(reason);
    if (!refuse_unless(import, import->output_size <= (size_t)POLICY_MAX_MEGABYTES << 20,
                       "it gives more than the 64 MB that a policy can have"))
        return;
    if (!*set)
        *set = json_object();
    json_object_set_new(*set, line, *reason ? json_string(reason) : json_true());
}

static void add_line(struct import *import, const char *line)
{
    add_output(import, &import->rules, line, "");
    import_has_room(import, 0);
}

static void add_skipped(struct import *import, const char *kind, const char *entry,
                        const char *reason)
{
    if (import->excess)
        return;

    AUTO_FREE char *safe_entry = text_escape(entry);
    AUTO_FREE char *safe_reason = text_escape(reason);
    AUTO_FREE char *key = xasprintf("%s%s", kind, safe_entry);

    if (import_spend(import, strlen(key) + 2 * IMPORT_STEP, TOO_MANY_RULES))
        add_output(import, &import->skipped, key, safe_reason);
}

void import_skip(struct import *import, enum import_verb verb, const char *entry,
                 const char *reason)
{
    add_skipped(import, verb == IMPORT_DENY ? "the denial " : "", entry, reason);
    import->has_lost_restriction |= verb == IMPORT_DENY;
}

void import_skip_restriction(struct import *import, const char *entry, const char *reason)
{
    add_skipped(import, "", entry, reason);
    import->has_lost_restriction = true;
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

static bool is_repeat(struct import *import, enum import_verb verb, const char *text)
{
    AUTO_FREE char *key = xasprintf("%d %s", verb, text);

    if (json_object_get(import->given, key))
        return true;
    if (!import->given)
        import->given = json_object();
    json_object_set_new_nocheck(import->given, key, json_true());
    return false;
}

static void add_rule(struct import *import, enum import_verb verb, const char *destination,
                     const char *ports)
{
    if (import->excess ||
        !import_spend(import, strlen(destination) + strlen(ports) + 2 * IMPORT_STEP,
                      TOO_MANY_RULES))
        return;

    AUTO_FREE char *text = xasprintf("%s %s", destination, ports);
    AUTO_FREE char *normal = NULL;
    struct error error;

    if (is_repeat(import, verb, text))
        return;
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

static const char *destination_fault(enum import_verb verb, const char *destination)
{
    const char *fault = shape_fault(destination);

    if (!fault && verb == IMPORT_ALLOW && strcasecmp(destination, "localhost") == 0)
        fault = "write `allow @host tcp PORT` for each service of this host that it needs";
    else if (!fault && verb == IMPORT_ALLOW && *destination && !strpbrk(destination, ".:*"))
        fault = "if this is a host on a private network, allow it with the option `private`";
    return fault;
}

void import_rule(struct import *import, enum import_verb verb, const char *destination,
                 const char *ports)
{
    const char *fault = destination_fault(verb, destination);

    if (fault)
        import_skip(import, verb, destination, fault);
    else
        add_rule(import, verb, destination, ports);
}

void import_request(struct import *import, const char *host, const char *text)
{
    const char *fault = strpbrk(host, ":/") ? "a request rule is for a name"
                                            : destination_fault(IMPORT_ALLOW, host);
    AUTO_FREE char *normal = NULL;
    struct error error;

    if (!import_spend(import, strlen(text) + 2 * IMPORT_STEP, TOO_MANY_RULES) ||
        is_repeat(import, IMPORT_ALLOW, text))
        return;
    if (fault) {
        import_skip(import, IMPORT_ALLOW, host, fault);
    } else if (policy_normalize_allow(text, &normal, &error) < 0) {
        import_skip(import, IMPORT_ALLOW, text, error.text);
    } else {
        AUTO_FREE char *line = xasprintf("allow %s", normal);

        add_line(import, line);
    }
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

int import_check_any(const struct import *import, struct error *error)
{
    if (!import->rules && import->skipped) {
        void *first = json_object_iter(import->skipped);

        return error_set(
            error, -EINVAL,
            "no line can be imported (%.200s: %.400s); if it is not a list, name its format with --from",
            json_object_iter_key(first), json_string_value(json_object_iter_value(first)));
    }
    return 0;
}

int import_choose(const struct import *import, const json_t *choices, const char *fallback,
                  const char *kind, json_t **chosen, struct error *error)
{
    const char *wanted = import->select ? import->select : fallback;
    const char *name;
    json_t *choice;

    if (wanted)
        *chosen = json_object_get(choices, wanted);
    else if (json_object_size(choices) == 1)
        *chosen = json_object_iter_value(json_object_iter((json_t *)choices));
    else
        *chosen = NULL;
    if (*chosen)
        return 0;

    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    json_object_foreach((json_t *)choices, name, choice)
        fprintf(out, "%s%s", ftell(out) ? ", " : "", name);

    AUTO_FREE char *names = text_stream_close(&stream);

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

static void print_policy(const struct import *import, const struct import_format *format, FILE *out)
{
    const char *key;
    json_t *value;

    fprintf(out, "# Imported from %s.\n", format->name);
    if (format->note)
        fprintf(out, "# %s\n", format->note);
    if (import->has_lost_restriction)
        fputs("# A restriction could not be expressed. Uncomment only what it does not cover.\n",
              out);
    json_object_foreach(import->rules, key, value) {
        const bool is_held =
            import->has_lost_restriction && strncmp(key, "deny", strlen("deny")) != 0;

        fprintf(out, "%s%s\n", is_held ? "# " : "", key);
    }
    if (import->skipped)
        fputs("\n# Not imported:\n", out);
    json_object_foreach(import->skipped, key, value)
        fprintf(out, "#   %s: %s\n", key, json_string_value(value));
}

static const char *text_of(const char *name, const void *text)
{
    (void)name;
    return text;
}

int import_finish(const struct import *import, const struct import_format *format, char **text,
                  struct error *error)
{
    if (import->excess)
        return error_set(error, -E2BIG, "%s", import->excess);

    struct text_stream stream;

    print_policy(import, format, text_stream_open(&stream));

    AUTO_FREE char *printed = text_stream_close(&stream);
    const struct policy_sources sources = {.policies = (const char *[]){"./imported"},
                                           .policy_count = 1,
                                           .text_of = text_of,
                                           .texts = printed};
    const struct policy_reporter reporter = {policy_keep_first_fault, error};
    CLEANUP(policy_freep) struct policy *policy = NULL;

    *error->text = '\0';

    int result = policy_load_reporting(&sources, "/", &reporter, &policy);

    if (result == 0)
        result = policy_check_size(policy, error);
    if (result == 0)
        *text = TAKE_PTR(printed);
    return result;
}

void import_clear(struct import *import)
{
    free(import->text);
    json_decref(import->given);
    json_decref(import->rules);
    json_decref(import->skipped);
    *import = (struct import){0};
}
