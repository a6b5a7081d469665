#include "platform/oci/authority.h"

#include "base/alloc.h"
#include "base/environment.h"
#include "base/fields.h"
#include "platform/oci/inside.h"
#include "platform/oci/spec_text.h"
#include "platform/proxy_password.h"
#include "platform/trust/variables.h"

/* In the container's own /dev, a mount point leaves nothing in its layer. */
#define DIRECTORY "/dev/egressctl"
#define SPARE_DIRECTORY "/.egressctl"

/* Marks a prepared container. It holds a JSON array of the variables that were replaced. */
#define ANNOTATION "egressctl.replaced"

static bool is_own_mount(const json_t *mount)
{
    return json_has_text(mount, "destination", DIRECTORY) ||
           json_has_text(mount, "destination", SPARE_DIRECTORY);
}

/* NULL for a container that was not prepared. */
static const char *prepared_directory(const json_t *config)
{
    const json_t *mounts = json_object_get(config, "mounts");
    const json_t *last = json_array_get(mounts, json_array_size(mounts) - 1);

    return json_text(json_object_get(config, "annotations"), ANNOTATION) && is_own_mount(last)
               ? json_text(last, "destination")
               : NULL;
}

/* The container's variables as its engine gave them. */
static struct strings engines_environment(const json_t *config)
{
    struct strings environment = oci_environment(json_object_get(config, "process"));
    if (!prepared_directory(config))
        return environment;

    AUTO_JSON json_t *array =
        json_loads(json_text(json_object_get(config, "annotations"), ANNOTATION), 0, NULL);
    CLEANUP(strings_clear) struct strings replaced = spec_strings(array);

    trust_variables_copy(&environment, &replaced);
    return environment;
}

static const char *choose_directory(const json_t *mounts)
{
    const json_t *mount;
    bool has_own_dev = false;
    size_t index;

    json_array_foreach(mounts, index, mount)
        if (json_has_text(mount, "destination", "/dev"))
            has_own_dev = json_has_text(mount, "type", "tmpfs");
    return has_own_dev ? DIRECTORY : SPARE_DIRECTORY;
}

/* A bundle may be created from more than once, so this first undoes what it did the last time. */
static bool set_trust(char **text, const json_t *config, bool trusts, struct strings *environment)
{
    AUTO_JSON json_t *mounts = spec_text_get(*text, SPEC_KEYS("mounts"));
    AUTO_JSON json_t *annotations = json_object();

    json_object_update(annotations, json_object_get(config, "annotations"));
    json_object_del(annotations, ANNOTATION);
    if (prepared_directory(config))
        json_array_remove(mounts, json_array_size(mounts) - 1);
    if (trusts) {
        const char *directory = choose_directory(mounts);
        CLEANUP(strings_clear) struct strings replaced = {0};

        trust_variables_copy(&replaced, environment);
        trust_variables_set(environment, directory);

        AUTO_JSON json_t *array = field_strings.write(&replaced);
        AUTO_FREE char *note = json_dumps(array, JSON_COMPACT);

        json_object_set_new(annotations, ANNOTATION, json_string(note));
        json_array_append_new(mounts,
                              json_pack("{s:s, s:s, s:s, s:[s, s, s, s]}", "destination", directory,
                                        "type", "tmpfs", "source", "egressctl", "options", "nosuid",
                                        "nodev", "mode=755", "size=4k"));
    }
    return json_is_array(mounts) && spec_text_set(text, SPEC_KEYS("mounts"), mounts) &&
           spec_text_set(text, SPEC_KEYS("annotations"), annotations);
}

int oci_authority_create(const char *bundle, bool trusts, const struct strings *proxies,
                         struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/config.json", bundle);
    AUTO_FREE char *text = NULL;
    AUTO_JSON json_t *config = NULL;
    const int result = spec_text_read(path, &text, &config, error);
    if (result < 0)
        return result;

    const bool changes_trust = trusts || prepared_directory(config);
    if (!changes_trust && proxies->count == 0)
        return 0;

    CLEANUP(strings_clear) struct strings environment = engines_environment(config);

    proxy_password_remove(&environment, proxies);
    if (changes_trust && !set_trust(&text, config, trusts, &environment))
        return error_set(error, -EINVAL, "%s has no list of mounts", path);

    if (!spec_text_set_strings(&text, SPEC_KEYS("process", "env"), &environment))
        return error_set(error, -EINVAL, "%s has no process", path);
    return spec_text_write(path, text, error);
}

static struct strings shared_mounts(const json_t *config)
{
    struct strings shared = {0};
    const json_t *mount, *option;
    size_t index, k;

    json_array_foreach(json_object_get(config, "mounts"), index, mount)
        json_array_foreach(json_object_get(mount, "options"), k, option)
            if (string_equal(json_string_value(option), "shared") ||
                string_equal(json_string_value(option), "rshared"))
                strings_add(&shared, json_text(mount, "destination") ?: "/");
    return shared;
}

int oci_authority_start(const json_t *config, pid_t pid, bool is_build_step, const char *authority,
                        const char *upstream, struct error *error)
{
    const char *directory = prepared_directory(config);

    if (!directory && authority)
        log_message("warning: the container was created with no authority to trust, so it cannot "
                    "reach inspected names; give its runtime entry --inspect or --ca-cert");
    if (!directory)
        return 0;

    CLEANUP(strings_clear) struct strings environment = engines_environment(config);
    CLEANUP(strings_clear) struct strings shared = shared_mounts(config);

    if (is_build_step) /* nothing below a shared mount is covered */
        strings_add(&shared, "/");

    /* The variables replace a store that the container may install later. */
    AUTO_FREE char *hosts_bundle = trust_read_bundle(&(struct cover_options){0});
    const struct trust trust = {
        .authority = authority ?: "",
        .upstream = upstream,
        .directory = directory,
        .environment = &environment,
        .spare_bundle = hosts_bundle,
        .options = {.keeps_writable = true,
                    .label = json_text(json_object_get(config, "linux"), "mountLabel"),
                    .shared = shared}};

    return inside_install_trust(pid, json_text(json_object_get(config, "process"), "cwd") ?: "/",
                                &trust, error);
}

/* One that the exec sets to something else names a file that was not prepared, so it stays. */
static void follow_container(struct strings *environment, const json_t *config)
{
    CLEANUP(strings_clear) struct strings before = engines_environment(config);
    CLEANUP(strings_clear)
    struct strings after = oci_environment(json_object_get(config, "process"));
    struct trust_variable variable;

    for (size_t index = 0; trust_variable_next(&before, &index, &variable);) {
        const char *own = environment_get(environment, variable.name);

        if (!own || string_equal(own, environment_get(&before, variable.name)))
            environment_set(environment, variable.name, environment_get(&after, variable.name));
    }
}

int oci_authority_exec(const json_t *config, const char *path, const struct strings *proxies,
                       struct error *error)
{
    AUTO_JSON json_t *process = NULL;
    AUTO_FREE char *text = NULL;

    if (!prepared_directory(config) && proxies->count == 0)
        return 0;

    const int result = spec_text_read(path, &text, &process, error);
    if (result < 0)
        return result;

    CLEANUP(strings_clear) struct strings environment = oci_environment(process);

    proxy_password_remove(&environment, proxies);
    if (prepared_directory(config))
        follow_container(&environment, config);

    if (!spec_text_set_strings(&text, SPEC_KEYS("env"), &environment))
        return error_set(error, -EINVAL, "%s describes no process", path);
    return spec_text_write(path, text, error);
}
