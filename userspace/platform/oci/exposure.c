#include "platform/oci/exposure.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/paths.h"
#include "base/secret_read.h"

#define SOURCE "a source of the secret"
#define WORD_ENDS " \t\n'\"=;|&<>()`"

/* A file that must stay out of reach. */
struct guarded {
    const char *path;
    const char *role, *name; /* for the message */
    bool may_be_read;        /* a program, which only must not be changed */
};

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* By inode, since a volume or a link gives a directory another path. */
static bool passes_through(const struct path_step *step, void *mounted)
{
    return is_same(step->status, mounted) || is_same(step->directory_status, mounted);
}

static bool is_read_only(const json_t *mount)
{
    const json_t *option;
    bool is_ro = false;
    size_t index;

    json_array_foreach(json_object_get(mount, "options"), index, option)
        if (string_equal(json_string_value(option), "ro") ||
            string_equal(json_string_value(option), "rw"))
            is_ro = string_equal(json_string_value(option), "ro");
    return is_ro;
}

static int check_mount(const char *source, const struct guarded *file, struct error *error)
{
    struct stat mounted;

    if (!source || *source != '/' || stat(source, &mounted) < 0 ||
        path_walk(file->path, passes_through, &mounted) != 1)
        return 0;
    return error_set(error, -EPERM,
                     "the container mounts %s, and so could %s %s, %s %s; "
                     "mount less, or keep that file elsewhere",
                     source, file->may_be_read ? "change" : "read", file->path, file->role,
                     file->name);
}

static int check_file(const json_t *config, const struct guarded *file, struct error *error)
{
    int result = check_mount(json_text(json_object_get(config, "root"), "path"), file, error);
    const json_t *mount;
    size_t index;

    json_array_foreach(json_object_get(config, "mounts"), index, mount)
        if (result == 0 && !(file->may_be_read && is_read_only(mount)))
            result = check_mount(json_text(mount, "source"), file, error);
    return result;
}

/* What else a command reads cannot be known, but `cat FILE` and a script's own path can. */
static int check_command(const json_t *config, const char *name, const char *command,
                         struct error *error)
{
    AUTO_FREE char *copy = xstrdup(command);
    int result = 0;

    for (char *rest = copy; rest && result == 0;) {
        const char *word = strsep(&rest, WORD_ENDS);
        struct stat status;

        if (*word == '/' && stat(word, &status) == 0 && S_ISREG(status.st_mode))
            result = check_file(
                config,
                &(struct guarded){word, SOURCE, name, word == copy && status.st_mode & S_IXUSR},
                error);
    }
    return result;
}

static int check_directory(const json_t *config, struct error *error)
{
    CLEANUP(closedirp) DIR *directory = opendir(paths_get()->secrets);
    int result = 0;

    for (const struct dirent *entry; directory && result == 0 && (entry = readdir(directory));) {
        AUTO_FREE char *path = xasprintf("%s/%s", paths_get()->secrets, entry->d_name);

        if (*entry->d_name != '.')
            result =
                check_file(config, &(struct guarded){path, SOURCE, entry->d_name, false}, error);
    }
    return result;
}

int oci_exposure_check(const json_t *config, const struct secret_bindings *sources,
                       struct error *error)
{
    int result = check_directory(config, error);

    for (size_t i = 0; i < sources->count && result == 0; i++) {
        const char *name = sources->items[i].name, *source = sources->items[i].source;

        result = secret_spec_file(source)
                     ? check_file(config,
                                  &(struct guarded){secret_spec_file(source), SOURCE, name, false},
                                  error)
                     : check_command(config, name, secret_spec_command(source), error);
    }
    return result;
}

int oci_exposure_check_key(const json_t *config, const char *option, const char *path,
                           struct error *error)
{
    AUTO_FREE char *absolute = path ? path_absolute(path) : NULL;

    return path
               ? check_file(config, &(struct guarded){absolute, "the key of", option, false}, error)
               : 0;
}
