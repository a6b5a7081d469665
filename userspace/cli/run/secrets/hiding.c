#include "cli/run/secrets/hiding.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "cli/run/secrets/small_file.h"

static bool is_listed(const struct secret_files *files, const char *real)
{
    for (size_t i = 0; i < files->count; i++)
        if (strcmp(files->items[i].real, real) == 0)
            return true;
    return false;
}

static void add_file(struct secret_files *files, const char *path, const struct job *job)
{
    APPEND(files->items, files->count, source_file_at(path, job->user.uid));
}

static bool is_data(const char *text, const char *value)
{
    AUTO_JSON json_t *json = json_loads(text, 0, NULL);

    return json || strncmp(text, value, strlen(value)) == 0;
}

/* With `cat FILE`, or a script that has the value in it, that file is the real source. */
static void add_parts(struct run_secret *secret, const struct job *job, struct secret_files *files,
                      struct protected *protected)
{
    for (size_t i = 0; i < secret->command.part_count; i++) {
        struct command_part *part = &secret->command.parts[i];
        const struct file_identity root = user_assume(&job->caller);
        CLEANUP(secret_freep) char *text = small_file_read(part->path, SMALL_FILE_BYTES);

        user_resume(&root);
        if (text && strstr(text, secret->value)) {
            add_file(files, part->path, job);
            part->is_data = is_data(text, secret->value);
        } else if (part->is_weak && !part->is_setting) {
            strings_add(&protected->read_only, part->path);
        }
    }
}

/* The workload needs the directories that it works in, and those that everyone may write. */
static bool is_apart(const struct secret_files *files, const char *directory, const struct job *job)
{
    CLEANUP(closedirp) DIR *entries = opendir(directory);
    AUTO_FREE char *current = getcwd(NULL, 0);
    const char *home = job_getenv(job, "HOME");
    struct stat status;

    if (!entries || fstat(dirfd(entries), &status) < 0 || status.st_mode & S_IWOTH ||
        string_equal(current, directory) || string_equal(home, directory))
        return false;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        AUTO_FREE char *path = xasprintf("%s/%s", directory, entry->d_name);

        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            !is_listed(files, path))
            return false;
    }
    return true;
}

static bool is_inherited(const struct source_file *file, const struct job *job)
{
    AUTO_CLOSE const int fd = open(file->real, O_PATH | O_CLOEXEC);
    bool is_found = descriptors_are_same(fd, STDIN_FILENO);

    for (size_t i = 0; i < job->passed.count; i++)
        is_found |= descriptors_are_same(fd, job->passed.fds[i]);
    return is_found;
}

static bool is_replaceable(const struct path_step *step, void *user)
{
    return step->is_last && path_step_is_replaceable(step, user);
}

static bool is_read_only(const struct protected *protected, const char *directory)
{
    for (size_t i = 0; i < protected->read_only.count; i++)
        if (strcmp(protected->read_only.items[i], directory) == 0)
            return true;
    return false;
}

static void hide(struct source_file *file, const struct secret_files *files, const struct job *job,
                 struct hidden *hidden, const struct protected *protected)
{
    AUTO_FREE char *directory =
        xasprintf("%.*s", (int)(strrchr(file->real, '/') - file->real), file->real);
    struct path_user user = user_for_paths(&job->user);

    file->is_apart = hidden_covering(hidden, directory) || is_apart(files, directory, job);
    pathlist_add_real(&hidden->system, file->is_apart ? directory : file->real);
    if (!file->is_apart && !job->quiet && !is_read_only(protected, directory) &&
        path_walk(file->real, is_replaceable, &user) > 0)
        log_message(
            "%s is hidden, but the command can write beside it. It is safer in a directory that holds nothing else",
            file->real);
}

int hiding_plan(struct run_secrets *secrets, const struct job *job, struct secret_files *files,
                struct hidden *hidden, struct protected *protected, struct error *error)
{
    for (size_t i = 0; i < secrets->count; i++) {
        if (secrets->items[i].file.given)
            add_file(files, secrets->items[i].file.given, job);
        add_parts(&secrets->items[i], job, files, protected);
    }
    for (size_t i = 0; i < files->count; i++) {
        struct source_file *file = &files->items[i];

        if (is_inherited(file, job))
            return error_set(error, -EPERM,
                             "%s holds a secret, and the command would inherit it as an open file",
                             file->given);
        hide(file, files, job, hidden, protected);
        strings_add(&protected->anchored, file->given);
    }
    return 0;
}

void secret_files_clear(struct secret_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        source_file_clear(&files->items[i]);
    free(files->items);
    *files = (struct secret_files){0};
}
