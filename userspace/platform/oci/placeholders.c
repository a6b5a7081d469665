#include "platform/oci/placeholders.h"

#include <signal.h>
#include <sys/prctl.h>

#include "api/client.h"
#include "base/alloc.h"
#include "base/paths.h"
#include "base/placeholder.h"
#include "base/secret_source.h"
#include "platform/oci/spec_text.h"
#include "platform/placeholders.h"

/* It holds the note of platform/placeholders.h. `create` replaces any that an image set. */
#define ANNOTATION "egressctl.secrets"

static json_t *read_note(const json_t *config)
{
    return json_loads(json_text(json_object_get(config, "annotations"), ANNOTATION) ?: "", 0, NULL);
}

static bool set_variables(char **text, const char *const *path, const json_t *process,
                          const json_t *note)
{
    CLEANUP(strings_clear) struct strings environment = oci_environment(process);

    placeholders_set(&environment, note);
    return spec_text_set_strings(text, path, &environment);
}

/* A container may have stored that of its last start, whose value may have had another shape. */
static char *choose_placeholder(const char *id, const char *name, const char *value)
{
    AUTO_JSON json_t *last = NULL;
    const json_t *secret;
    size_t index;

    DAEMON_CALL(&last, &(struct error){0}, "GET", "sandboxes/%s", id);
    json_array_foreach(json_object_get(last, "secrets"), index, secret)
        if (json_has_text(secret, "name", name))
            return xstrdup(json_text(secret, "placeholder"));
    return placeholder_make(name, value);
}

struct creation {
    const char *id;
    const struct secret_bindings *sources;
    struct strings *absent;
};

static int read_source(void *context, const char *name, char **placeholder, struct error *error)
{
    const struct creation *creation = context;
    const struct secret_binding *given = secret_bindings_find(creation->sources, name);
    AUTO_FREE char *usual = secret_spec_default(paths_get()->secrets, name);
    CLEANUP(secret_source_closep) struct secret_source *source = NULL;

    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGCHLD, SIG_DFL);

    const int result =
        secret_source_open(name, given ? given->source : usual, NULL, -1, &source, error);
    if (result == 0)
        *placeholder = choose_placeholder(creation->id, name, secret_source_reading(source)->value);
    return result;
}

static void leave_out(void *context, const char *name, int code, const struct error *error)
{
    const struct creation *creation = context;

    if (code != -ENOENT || secret_bindings_find(creation->sources, name))
        log_message("warning: %s; it is optional, and is left out", error->text);
    strings_add(creation->absent, name);
}

static int write_note(const char *bundle, const json_t *note, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/config.json", bundle);
    AUTO_FREE char *text = NULL;
    AUTO_JSON json_t *config = NULL;
    const int result = spec_text_read(path, &text, &config, error);
    const json_t *before = json_object_get(config, "annotations");

    if (result < 0 || (!json_object_size(json_object_get(note, "placeholders")) &&
                       !json_object_get(before, ANNOTATION)))
        return result;

    AUTO_JSON json_t *annotations = json_is_object(before) ? json_deep_copy(before) : json_object();
    AUTO_FREE char *dumped = json_dumps(note, JSON_COMPACT);

    json_object_set_new(annotations, ANNOTATION, json_string(dumped));
    if (!spec_text_set(&text, SPEC_KEYS("annotations"), annotations) ||
        !set_variables(&text, SPEC_KEYS("process", "env"), json_object_get(config, "process"),
                       note))
        return error_set(error, -EINVAL, "%s has no process", path);
    return spec_text_write(path, text, error);
}

int oci_placeholders_create(const struct oci_call *call, const struct policy *policy,
                            const struct secret_bindings *sources, struct strings *absent,
                            struct error *error)
{
    struct creation creation = {call->id, sources, absent};
    const struct placeholders_source source = {read_source, leave_out, &creation};
    AUTO_JSON json_t *note = NULL;

    return placeholders_choose(policy, &source, &note, error)
               ?: write_note(call->bundle, note, error);
}

void oci_placeholders_bind(const json_t *config, struct secret_bindings *bindings)
{
    AUTO_JSON json_t *note = read_note(config);
    json_t *placeholders = json_object_get(note, "placeholders"), *placeholder;
    const char *name;

    for (size_t i = bindings->count; i-- > 0;)
        if (!json_object_get(placeholders, bindings->items[i].name))
            secret_bindings_remove(bindings, bindings->items[i].name);
    json_object_foreach(placeholders, name, placeholder)
        string_set(&secret_bindings_add(bindings, name)->placeholder,
                   json_string_value(placeholder));
}

int oci_placeholders_exec(const json_t *config, const char *process, struct error *error)
{
    AUTO_JSON json_t *note = read_note(config);
    AUTO_JSON json_t *described = NULL;
    AUTO_FREE char *text = NULL;
    const int result = note ? spec_text_read(process, &text, &described, error) : 0;

    if (!described)
        return result;
    if (!set_variables(&text, SPEC_KEYS("env"), described, note))
        return error_set(error, -EINVAL, "%s describes no process", process);
    return spec_text_write(process, text, error);
}
