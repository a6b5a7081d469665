#include "cli/run/secrets/source_command.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/environment.h"
#include "cli/run/descriptors.h"
#include "cli/run/secrets/shell_words.h"
#include "cli/run/secrets/small_file.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

struct planner {
    struct source_command *command;
    const struct path_user *workload;
    struct strings path;  /* the absolute directories of the caller's PATH */
    struct strings texts; /* to look through for the names of files */
};

static bool is_weak(const struct planner *planner, const char *path)
{
    AUTO_FREE char *part = path_weak_part(path, planner->workload);

    return part;
}

static bool is_file(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool has_part(const struct source_command *command, const char *path)
{
    for (size_t i = 0; i < command->part_count; i++)
        if (strcmp(command->parts[i].path, path) == 0)
            return true;
    return false;
}

/* NULL if it is missing, or listed already. */
static struct command_part *add_part(const struct planner *planner, const char *path)
{
    struct source_command *command = planner->command;
    const int fd = has_part(command, path) ? -1 : open(path, O_PATH | O_CLOEXEC);

    if (fd < 0)
        return NULL;
    APPEND(command->parts, command->part_count,
           (struct command_part){xstrdup(path), fd, .is_weak = is_weak(planner, path)});
    return &command->parts[command->part_count - 1];
}

/* The system's own scripts are left unread, unless the command names one by its path. */
static void add_script(struct planner *planner, const char *path, bool is_named)
{
    const struct command_part *part = add_part(planner, path);
    AUTO_FREE char *text =
        part && (part->is_weak || is_named) ? small_file_read(path, SMALL_FILE_BYTES) : NULL;
    char *rest = text;

    /* By lines, so that an apostrophe in a comment does not swallow the rest. */
    for (const char *line; (line = strsep(&rest, "\n"));)
        strings_add(&planner->texts, strncmp(line, "#!", 2) == 0 ? line + 2 : line);
}

/* One of its files may hold the value. The directory's mount outlasts their replacement. */
static void add_settings_directory(const struct planner *planner, const char *directory)
{
    CLEANUP(closedirp) DIR *entries = add_part(planner, directory) ? opendir(directory) : NULL;

    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        AUTO_FREE char *path = xasprintf("%s/%s", directory, entry->d_name);
        struct command_part *part = is_file(path) ? add_part(planner, path) : NULL;

        if (part)
            part->is_setting = true;
    }
}

/* A program's settings can name another to run, as git's credential.helper does. */
static void add_settings(const struct planner *planner, const char *program)
{
    const struct strings *environment = &planner->command->environment;
    const char *home = environment_get(environment, "HOME");
    const char *config = environment_get(environment, "XDG_CONFIG_HOME");

    /* A shell that runs a script reads none. */
    if (!home || *home != '/' || strcmp(program, "bash") == 0 || strcmp(program, "zsh") == 0)
        return;

    AUTO_FREE char *rc = xasprintf("%s/.%src", home, program);
    AUTO_FREE char *file = xasprintf("%s/.%sconfig", home, program);
    AUTO_FREE char *directory = strcmp(program, "aws") == 0 ? xasprintf("%s/.aws", home)
                                : config && *config == '/'
                                    ? xasprintf("%s/%s", config, program)
                                    : xasprintf("%s/.config/%s", home, program);

    add_part(planner, rc);
    add_part(planner, file);
    add_settings_directory(planner, directory);
}

static void add_program(struct planner *planner, const struct shell_word *word)
{
    for (size_t i = 0; i < planner->path.count; i++) {
        const char *directory = planner->path.items[i];
        AUTO_FREE char *path = xasprintf("%s/%s", directory, word->text);

        if (!is_file(path))
            continue;
        if (is_weak(planner, directory))
            add_part(planner, directory);
        add_script(planner, path, false);
        if (word->is_program)
            add_settings(planner, word->text);
        return;
    }
}

static void scan(struct planner *planner, const char *text, bool is_command)
{
    struct shell_word word = {0};

    while (shell_words_next(&text, &planner->command->environment, &word)) {
        AUTO_FREE char *name = word.text;
        const char *assigned = strchr(name, '=');

        if (*name == '/' && word.is_program && is_file(name))
            add_settings(planner, basename(name));
        if (*name == '/' && is_file(name))
            add_script(planner, name, is_command);
        else if (strpbrk(name, SHELL_SEPARATORS) && strlen(name) < word.length)
            strings_add(&planner->texts, name); /* as after `sh -c` */
        else if (assigned && strlen(assigned + 1) < word.length)
            strings_add(&planner->texts, assigned + 1);
        else if (!strchr(name, '/'))
            add_program(planner, &word);
    }
}

/* In `gh auth token`, the last word is no file's name, though a file may have it. */
static bool names_relative_file(const struct shell_word *word, const char *before)
{
    const bool is_read = word->is_input || string_equal(before, "cat") ||
                         string_equal(before, "sh") || string_equal(before, "bash");

    return *word->text != '/' && is_file(word->text) &&
           (strchr(word->text, '/') || (!word->is_program && (is_read || strchr(word->text, '.'))));
}

static char *with_absolute_paths(const char *text, const struct strings *environment)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    struct shell_word word = {0};
    AUTO_FREE char *before = NULL;
    const char *copied = text;

    while (shell_words_next(&text, environment, &word)) {
        if (names_relative_file(&word, before)) {
            AUTO_FREE char *absolute = path_absolute(word.text);
            AUTO_FREE char *quoted = shell_words_quote(absolute);

            fprintf(out, "%.*s%s", (int)(word.start - copied), copied, quoted);
            copied = text;
        }
        free(TAKE(before, word.text));
    }
    fputs(copied, out);
    return text_stream_close(&stream);
}

static void split_path(struct planner *planner)
{
    AUTO_FREE char *copy =
        xstrdup(environment_get(&planner->command->environment, "PATH") ?: DEFAULT_PATH);
    char *rest = copy;

    for (const char *directory; (directory = strsep(&rest, ":"));)
        if (*directory == '/')
            strings_add(&planner->path, directory);
}

static void narrow_path(const struct planner *planner)
{
    struct source_command *command = planner->command;
    AUTO_FREE char *path = NULL;

    for (size_t i = 0; i < planner->path.count; i++) {
        const char *directory = planner->path.items[i];

        if (has_part(command, directory) || !is_weak(planner, directory))
            free(TAKE(path, xasprintf("%s%s%s", path ?: "", path ? ":" : "", directory)));
        else if (!command->left_out)
            command->left_out = xstrdup(directory);
    }
    environment_set(&command->environment, "PATH", path ?: DEFAULT_PATH);
}

void source_command_plan(struct source_command *command, const char *text,
                         const struct strings *environment, const struct path_user *workload)
{
    struct planner planner = {.command = command, .workload = workload};
    AUTO_FREE char *current = getcwd(NULL, 0);

    /* git, npx, make and python -m all take orders from the current directory. */
    command->is_moved = !current || is_weak(&planner, current);
    command->text = with_absolute_paths(text, environment);
    command->environment = strings_copy(environment);
    /* Python would import from beside its script, and from the user's own packages. */
    environment_set(&command->environment, "PYTHONNOUSERSITE", "1");
    environment_set(&command->environment, "PYTHONSAFEPATH", "1");

    split_path(&planner);
    scan(&planner, command->text, true);
    for (size_t i = 0; i < planner.texts.count; i++)
        scan(&planner, planner.texts.items[i], false);
    narrow_path(&planner);
    strings_clear(&planner.path);
    strings_clear(&planner.texts);
}

void source_command_clear(struct source_command *command)
{
    for (size_t i = 0; i < command->part_count; i++) {
        free(command->parts[i].path);
        close(command->parts[i].fd);
    }
    free(command->parts);
    free(command->text);
    free(command->left_out);
    strings_clear(&command->environment);
}

const char *source_command_replaced_part(const struct source_command *command)
{
    for (size_t i = 0; i < command->part_count; i++) {
        const struct command_part *part = &command->parts[i];
        AUTO_CLOSE const int now = open(part->path, O_PATH | O_CLOEXEC);

        if (part->is_weak && !part->is_data && !part->is_setting &&
            !descriptors_are_same(now, part->fd))
            return part->path;
    }
    return NULL;
}
