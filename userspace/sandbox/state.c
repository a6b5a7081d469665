#include "sandbox/state.h"

#include <dirent.h>
#include <fcntl.h>
#include <sha2.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/paths.h"

static char *sandbox_path(const char *id)
{
    return xasprintf("%s/%s.json", paths_get()->state, id);
}

static char *policy_path(const char *key)
{
    return xasprintf("%s/%s.policy", paths_get()->state, key);
}

/* Cgroup ids repeat after a reboot, and a private instance's directory may outlast one. */
static const char *boot_id(void)
{
    static char *id;

    if (!id && file_read_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &id, NULL) < 0)
        return "";
    id[strcspn(id, "\n")] = '\0';
    return id;
}

int state_save(const struct sandbox *sandbox, const struct sandbox_spec *spec,
               const struct ruleset *ruleset, const char *packed, struct error *error)
{
    AUTO_JSON json_t *json = json_pack(
        "{s:i, s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:s, s:O, s:i}", "version", STATE_VERSION, "boot",
        boot_id(), "id", sandbox->id, "created", (json_int_t)sandbox->created, "kernel_id",
        (json_int_t)sandbox->ref.id, "target_id", (json_int_t)sandbox->target_id, "netns_inode",
        (json_int_t)sandbox->network.netns_inode, "owner_started",
        (json_int_t)sandbox->owner_started, "policy", ruleset->key, "spec", spec->json, "slot",
        (int)sandbox->ref.slot);
    AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);
    AUTO_FREE char *policy = policy_path(ruleset->key);
    AUTO_FREE char *path = sandbox_path(sandbox->id);
    int result = text ? 0 : -ENOMEM;

    if (result == 0 && packed && (ruleset->users == 1 || access(policy, F_OK) < 0))
        result = file_replace(policy, packed, strlen(packed), 0600);
    if (result == 0)
        result = file_replace(path, text, strlen(text), 0600);
    if (result < 0)
        return error_errno(error, result, "cannot save the sandbox's state in %s",
                           paths_get()->state);
    return 0;
}

/* A damaged sandbox's file stays as it is, so that the next daemon finds the damage too. */
int state_save_again(const struct sandbox *sandbox, struct error *error)
{
    return sandbox->damage ? 0 : state_save(sandbox, &sandbox->spec, sandbox->ruleset, NULL, error);
}

void state_save_or_log(const struct sandbox *sandbox)
{
    struct error error;

    if (state_save_again(sandbox, &error) < 0)
        log_message("%s: %s", sandbox->spec.name, error.text);
}

void state_release_policy(const struct ruleset *ruleset)
{
    if (ruleset && ruleset->users == 1) {
        AUTO_FREE char *path = policy_path(ruleset->key);

        unlink(path);
    }
}

void state_remove(const struct sandbox *sandbox)
{
    AUTO_FREE char *path = sandbox_path(sandbox->id);

    unlink(path);
    state_release_policy(sandbox->ruleset);
}

static int read_saved(const char *path, struct saved_sandbox *saved, struct error *error)
{
    json_error_t fault;
    AUTO_JSON json_t *json = json_load_file(path, 0, &fault);
    const json_int_t version = json_integer_value(json_object_get(json, "version"));

    if (version > STATE_VERSION)
        return error_set(
            error, -EPROTO,
            "%s has format %lld, and this build knows up to %d: use a newer egressctl; the sandboxes stay enforced",
            path, version, STATE_VERSION);
    if (!json ||
        json_unpack_ex(json, &fault, 0, "{s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:s, s:o}", "boot",
                       &saved->boot, "id", &saved->id, "created", &saved->created, "kernel_id",
                       &saved->kernel_id, "target_id", &saved->target_id, "netns_inode",
                       &saved->netns_inode, "owner_started", &saved->owner_started, "policy",
                       &saved->policy_key, "spec", &saved->spec) < 0)
        return error_set(error, -EINVAL, "%s is damaged: %s", path, fault.text);
    if (strcmp(saved->boot, boot_id()) != 0)
        return error_set(error, -ESTALE, "%s is from an earlier boot", path);
    saved->json = TAKE_PTR(json);
    return 0;
}

static int compare_age(const void *left, const void *right)
{
    const struct saved_sandbox *a = left, *b = right;

    return (a->kernel_id > b->kernel_id) - (a->kernel_id < b->kernel_id);
}

int state_load(struct saved_sandbox **saved, size_t *count, struct error *error)
{
    const char *state = paths_get()->state;
    int result = file_make_directory(state, 0700);
    CLEANUP(closedirp) DIR *directory = result < 0 ? NULL : opendir(state);

    if (!directory)
        return error_errno(error, result < 0 ? result : -errno, "cannot open %s", state);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (!suffix || strcmp(suffix, ".json") != 0)
            continue;

        AUTO_FREE char *path = xasprintf("%s/%s", state, entry->d_name);
        struct saved_sandbox one = {0};

        result = read_saved(path, &one, error);
        if (result == -EPROTO)
            return result;
        if (result < 0)
            log_message("%s", error->text);
        else
            APPEND(*saved, *count, one);
    }
    if (*count)
        qsort(*saved, *count, sizeof(**saved), compare_age);
    return 0;
}

int state_load_policy(const char *key, char **packed, struct error *error)
{
    AUTO_FREE char *path = policy_path(key);
    AUTO_FREE char *text = NULL;
    char digest[SHA256_DIGEST_STRING_LENGTH];
    size_t size;
    const int result = file_read_at(AT_FDCWD, path, SIZE_MAX, &text, &size);

    if (result < 0)
        return error_errno(error, result, "cannot read %s", path);

    /* A policy that is cut short could have lost its deny rules. */
    if (strcmp(SHA256Data((const uint8_t *)text, size, digest), key) != 0)
        return error_set(error, -EINVAL, "%s is damaged", path);
    *packed = TAKE_PTR(text);
    return 0;
}

void state_sweep(const struct sandboxes *all)
{
    CLEANUP(closedirp) DIR *directory = opendir(paths_get()->state);

    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        AUTO_FREE char *stem = xstrdup(entry->d_name);
        char *suffix = strchr(stem, '.');
        const struct ruleset *ruleset = NULL;

        if (!suffix)
            continue;
        *suffix++ = '\0';
        if (strcmp(suffix, "policy") == 0)
            HASH_FIND_STR(all->tables.rulesets, stem, ruleset);
        if (!ruleset && !(strcmp(suffix, "json") == 0 && sandboxes_find(all, stem)))
            unlinkat(dirfd(directory), entry->d_name, 0);
    }
}
