#include "model/store.h"

#include <fcntl.h>
#include <sha2.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/paths.h"
#include "model/format1.h"

#define STORED(key, type, ...) FIELD(key, type, struct stored_sandbox, __VA_ARGS__)

static const struct field stored_sandbox_fields[] = {
    STORED("id", field_text, id, .is_required = true),
    STORED("created", field_bits, created),
    STORED("slot", field_count, slot),
    STORED("kernel_id", field_count, kernel_id),
    STORED("target_id", field_bits, placement.target_id),
    STORED("netns_inode", field_bits, placement.netns_inode),
    STORED("owner_started", field_bits, placement.owner_started),
    STORED("stopped", field_flag, is_stopped),
    STORED("policy", field_text, policy_key, .is_required = true),
    STORED("config", field_struct, config, .fields = sandbox_config_fields, .is_required = true),
    STORED("state", field_struct, state, .fields = sandbox_state_fields, .is_required = true),
    {0},
};

static char *path_of(const char *stem, const char *suffix)
{
    return xasprintf("%s/%s.%s", paths_get()->state, stem, suffix);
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

static int save(const char *stem, const char *suffix, const char *text, struct error *error)
{
    AUTO_FREE char *path = path_of(stem, suffix);
    const int result = text ? file_replace(path, text, strlen(text), 0600) : -EILSEQ;

    if (result < 0)
        return error_errno(error, result, "cannot save the sandbox's state in %s",
                           paths_get()->state);
    return 0;
}

static char *encode(const struct stored_sandbox *sandbox)
{
    AUTO_JSON json_t *json = json_pack("{s:i, s:s}", "version", STORE_VERSION, "boot", boot_id());
    const int result = json_object_update_new(json, fields_write(stored_sandbox_fields, sandbox));

    return result < 0 ? NULL : json_dumps(json, JSON_COMPACT);
}

int store_save(const struct stored_sandbox *sandbox, struct error *error)
{
    AUTO_FREE char *text = encode(sandbox);

    return save(sandbox->id, "json", text, error);
}

bool store_overwrite(const struct stored_sandbox *sandbox)
{
    AUTO_FREE char *path = path_of(sandbox->id, "json");
    AUTO_FREE char *text = encode(sandbox);
    AUTO_CLOSE const int fd = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (!text || fd < 0 || fstat(fd, &status) < 0 || strlen(text) > (size_t)status.st_size)
        return false;

    AUTO_FREE char *padded = xasprintf("%-*s", (int)status.st_size, text);
    return file_write_all(fd, padded, strlen(padded)) == 0;
}

void store_remove(const char *id)
{
    AUTO_FREE char *path = path_of(id, "json");

    unlink(path);
}

void store_policy_key(const char *packed, char key[POLICY_KEY_SIZE])
{
    SHA256Data((const uint8_t *)packed, strlen(packed), key);
}

int store_save_policy(const char *key, const char *packed, struct error *error)
{
    return save(key, "policy", packed, error);
}

int store_load_policy(const char *key, char **packed, struct error *error)
{
    AUTO_FREE char *path = path_of(key, "policy");
    AUTO_FREE char *text = NULL;
    char found[POLICY_KEY_SIZE];
    const int result = file_read_at(AT_FDCWD, path, SIZE_MAX, &text, NULL);

    if (result < 0)
        return error_errno(error, result, "cannot read %s", path);
    /* A policy that is cut short could have lost its deny rules. */
    store_policy_key(text, found);
    if (strcmp(found, key) != 0)
        return error_set(error, -EINVAL, "%s is damaged", path);
    *packed = TAKE_PTR(text);
    return 0;
}

int store_open_policy(const char *key)
{
    AUTO_FREE char *path = path_of(key, "policy");

    return open(path, O_RDONLY | O_CLOEXEC);
}

size_t store_policy_size(const char *key)
{
    AUTO_FREE char *path = path_of(key, "policy");
    struct stat status;

    return stat(path, &status) < 0 ? 0 : (size_t)status.st_size;
}

void store_remove_policy(const char *key)
{
    AUTO_FREE char *path = path_of(key, "policy");

    unlink(path);
}

static int read_sandbox(const char *path, struct stored_sandbox *sandbox, struct error *error)
{
    json_error_t fault;
    AUTO_JSON json_t *json = json_load_file(path, 0, &fault);
    const json_int_t version = json_number_at(json, "version");
    struct error cause = {"it has no name"};

    if (!json)
        return error_set(error, -EINVAL, "%s is damaged: %s", path, fault.text);
    if (version > STORE_VERSION)
        return error_set(
            error, -EPROTO,
            "%s has format %lld, and this build knows up to %d: use a newer egressctl; the sandboxes stay enforced",
            path, version, STORE_VERSION);
    if (version == 1)
        format1_convert(json);
    if (fields_read(stored_sandbox_fields, json, sandbox, &cause) < 0 ||
        sandbox_config_check(&sandbox->config, &cause) < 0 || !sandbox->config.name)
        return error_set(error, -EINVAL, "%s is damaged: %s", path, cause.text);
    if (!json_has_text(json, "boot", boot_id()))
        return error_set(error, -ESTALE, "%s is from an earlier boot", path);
    return 0;
}

static int compare_age(const void *left, const void *right)
{
    const struct stored_sandbox *a = left, *b = right;

    return (a->kernel_id > b->kernel_id) - (a->kernel_id < b->kernel_id);
}

int store_load(struct stored_sandboxes *sandboxes, struct error *error)
{
    const char *state = paths_get()->state;
    int result = file_make_directory(state, 0700);
    CLEANUP(closedirp) DIR *directory = result < 0 ? NULL : opendir(state);

    if (!directory)
        return error_errno(error, result < 0 ? result : -errno, "cannot open %s", state);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (!string_equal(strrchr(entry->d_name, '.'), ".json"))
            continue;

        AUTO_FREE char *path = xasprintf("%s/%s", state, entry->d_name);
        struct stored_sandbox one = {0};

        result = read_sandbox(path, &one, error);
        if (result == 0) {
            APPEND(sandboxes->items, sandboxes->count, one);
            continue;
        }
        fields_clear(stored_sandbox_fields, &one);
        if (result == -EPROTO)
            return result;
        log_message("%s", error->text);
    }
    if (sandboxes->count)
        qsort(sandboxes->items, sandboxes->count, sizeof(*sandboxes->items), compare_age);
    return 0;
}

void stored_sandboxes_clear(struct stored_sandboxes *sandboxes)
{
    for (size_t i = 0; i < sandboxes->count; i++)
        fields_clear(stored_sandbox_fields, &sandboxes->items[i]);
    free(sandboxes->items);
    *sandboxes = (struct stored_sandboxes){0};
}

void store_sweep(bool (*is_used)(const char *stem))
{
    CLEANUP(closedirp) DIR *directory = opendir(paths_get()->state);

    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        AUTO_FREE char *stem = xasprintf("%.*s", (int)strcspn(entry->d_name, "."), entry->d_name);

        if (*stem && !is_used(stem))
            unlinkat(dirfd(directory), entry->d_name, 0);
    }
}
