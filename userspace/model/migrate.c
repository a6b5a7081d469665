#include "model/migrate.h"

#include <glob.h>

#include "base/alloc.h"
#include "base/paths.h"
#include "model/format1.h"
#include "policy/policy.h"

static struct stored_sandbox *find(const struct stored_sandboxes *sandboxes, const char *container)
{
    for (size_t i = 0; i < sandboxes->count; i++)
        if (string_equal(sandboxes->items[i].config.container, container))
            return &sandboxes->items[i];
    return NULL;
}

/* `kept` has a "spec" and a packed "policy". A sandbox of the same container knows better. */
static int add_stopped(struct stored_sandboxes *sandboxes, json_t *kept, struct error *error)
{
    const json_t *spec = json_object_get(kept, "spec");
    const char *container = json_text(spec, "container"), *packed = json_text(kept, "policy");
    char key[POLICY_KEY_SIZE];

    if (!container || !packed || !json_text(spec, "name"))
        return error_set(error, -EINVAL, "it is damaged: attach that container again");
    if (find(sandboxes, container))
        return 0;
    format1_convert(kept);
    store_policy_key(packed, key);

    struct stored_sandbox one = {.is_stopped = true};
    if (fields_read(sandbox_config_fields, spec, &one.config, error) < 0 ||
        fields_read(sandbox_state_fields, spec, &one.state, error) < 0) {
        sandbox_config_clear(&one.config);
        sandbox_state_clear(&one.state);
        return -EINVAL;
    }
    one.id = xasprintf("%.16s", container);
    one.policy_key = xstrdup(key);
    APPEND(sandboxes->items, sandboxes->count, one);

    const int result = store_save_policy(key, packed, error);
    return result < 0 ? result : store_save(&one, error);
}

/* `docker/ID.json`, of `attach --docker`. */
static int add_attached(struct stored_sandboxes *sandboxes, const char *path, struct error *error)
{
    AUTO_JSON json_t *kept = json_load_file(path, 0, NULL);

    return add_stopped(sandboxes, kept, error);
}

/* `locked/ID`, an empty file for a container of the OCI runtime that is locked down. */
static int add_locked(struct stored_sandboxes *sandboxes, const char *path, struct error *error)
{
    AUTO_FREE char *packed = policy_pack_empty();
    AUTO_JSON json_t *kept =
        json_pack("{s:s, s:{s:s, s:o, s:s, s:s, s:b}}", "policy", packed, "spec", "container",
                  basename(path), "name", json_sprintf("%.12s", basename(path)), "kind",
                  "container", "cgroup", "/", "locked", true);

    return add_stopped(sandboxes, kept, error);
}

static void add_each(struct stored_sandboxes *sandboxes, const char *files,
                     int (*add)(struct stored_sandboxes *, const char *, struct error *))
{
    AUTO_FREE char *pattern = xasprintf("%s/%s", paths_get()->runtime, files);
    CLEANUP(globfree) glob_t found = {0};
    struct error error;

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (add(sandboxes, found.gl_pathv[i], &error) < 0)
            log_message("%s: %s", found.gl_pathv[i], error.text);
        else
            unlink(found.gl_pathv[i]);
    }
}

/* A `run` from before the API then gets an error at once, and starts no daemon of its own. */
static void redirect_old_socket(const struct stored_sandboxes *sandboxes)
{
    const struct paths *paths = paths_get();

    unlink(paths->old_socket);
    for (size_t i = 0; i < sandboxes->count; i++)
        if (sandboxes->items[i].config.owner && !sandboxes->items[i].state.started_rules &&
            symlink(paths->socket, paths->old_socket) == 0)
            return;
}

void migrate_instance(struct stored_sandboxes *sandboxes)
{
    redirect_old_socket(sandboxes);
    add_each(sandboxes, "docker/*.json", add_attached);
    add_each(sandboxes, "locked/*", add_locked);
}
