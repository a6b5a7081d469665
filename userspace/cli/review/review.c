#include "cli/review/review.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/paths.h"
#include "cli/review/baselines.h"
#include "cli/review/writers.h"
#include "events/text.h"
#include "policy/widening.h"

/* A file has a baseline under the name that it was given, and under the one that this leads to. */
struct names {
    char *both[2];
};

/* A descriptor's name means another file in each process. */
static bool needs_baseline(const char *path)
{
    if (path_is_within(path, "/proc") || path_is_within(path, "/dev/fd") ||
        path_is_within(path, "/dev/stdin"))
        return false;

    AUTO_FREE char *weak = path_weak_part(path, NULL);
    return weak;
}

static struct names names_of(const char *path)
{
    const bool weak = needs_baseline(path);
    AUTO_FREE char *real = weak ? realpath(path, NULL) : NULL;

    if (real && strcmp(real, path) == 0)
        free(TAKE_PTR(real));
    return (struct names){{weak ? xstrdup(path) : NULL, TAKE_PTR(real)}};
}

static void names_clear(struct names *names)
{
    free(names->both[0]);
    free(names->both[1]);
}

/* The file's baseline, if that is not what it says now. */
static char *earlier_text(const struct baselines *baselines, const struct policy_text *file)
{
    CLEANUP(names_clear) struct names names = names_of(file->path);

    for (size_t i = 0; i < ARRAY_SIZE(names.both) && names.both[i]; i++) {
        AUTO_FREE char *text = baselines_text(baselines, names.both[i]);

        if (text && strcmp(text, file->text) != 0)
            return TAKE_PTR(text);
    }
    return NULL;
}

/* All the files as they were: those of today's policy, and those that it no longer includes. */
static void gather_earlier(const struct baselines *baselines, const struct policy_texts *files,
                           struct policy_texts *earlier)
{
    for (size_t i = 0; i < files->count; i++) {
        AUTO_FREE char *text = earlier_text(baselines, &files->all[i]);

        policy_texts_add(earlier, files->all[i].path, text ? text : files->all[i].text);
    }
    for (size_t i = 0; i < baselines->count; i++) {
        const char *path = baselines->all[i].path;
        AUTO_FREE char *text =
            baselines->all[i].is_suspect ? baselines_text(baselines, path) : NULL;

        if (text)
            policy_texts_add(earlier, path, text);
    }
}

static void ignore(const struct policy_diagnostic *diagnostic, void *context)
{
    (void)diagnostic, (void)context;
}

/* With no `path`, or if it does not load, the empty policy. */
static bool load_alone(const char *path, const struct policy_texts *texts, struct policy **policy)
{
    const struct policy_reporter silence = {ignore, NULL};
    const struct policy_sources sources = {.policies = &path, .policy_count = 1, .files = texts};

    if (policy_load_reporting(&sources, paths_get()->policies, &silence, policy) == 0)
        return true;
    policy_load_reporting(&(struct policy_sources){0}, NULL, &silence, policy);
    return false;
}

/* Each file is judged alone: today's other rules may cover for it, and tomorrow's may not. */
static void describe_widening(const char *path, const struct policy_texts *earlier,
                              const struct policy_texts *files, FILE *out, char **first)
{
    CLEANUP(policy_freep) struct policy *before = NULL;
    CLEANUP(policy_freep) struct policy *after = NULL;
    const bool was_valid = load_alone(path, earlier, &before);

    if (load_alone(path, files, &after) && was_valid && !policy_allows_more(before, after))
        return;

    AUTO_FREE char *shown = text_escape(path);
    AUTO_FREE char *difference = policy_difference(before, after);

    fprintf(out, "egressctl: %s changed while a sandbox could write it, and now allows more:\n%s",
            shown, difference);
    if (!*first)
        *first = TAKE_PTR(shown);
}

/* Returns what to show, and in `first` the first such file; or NULL. */
static char *find_widenings(const struct baselines *baselines, const struct policy_texts *files,
                            char **first)
{
    CLEANUP(policy_texts_clear) struct policy_texts earlier = {0};
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    gather_earlier(baselines, files, &earlier);
    for (size_t i = 0; i < files->count; i++)
        if (strcmp(earlier.all[i].text, files->all[i].text) != 0)
            describe_widening(files->all[i].path, &earlier, files, out, first);

    AUTO_FREE char *text = text_stream_close(&stream);
    return *first ? TAKE_PTR(text) : NULL;
}

/* Standard input may be the workload's, so the answer comes from the terminal itself. */
static int ask(const char *first, struct error *error)
{
    AUTO_FCLOSE FILE *terminal = isatty(STDERR_FILENO) ? fopen("/dev/tty", "re") : NULL;
    char answer[sizeof("yes\n")] = "";

    if (!terminal)
        return error_set(error, -EPERM,
                         "there is no terminal to ask on; pass --yes to accept the change to %s",
                         first);
    fputs("Accept this change? [y/N] ", stderr);
    if (fgets(answer, sizeof(answer), terminal) &&
        (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0))
        return 0;
    return error_set(error, -EPERM, "the change to %s was not accepted", first);
}

static int accept_files(struct baselines *baselines, const struct policy_texts *files,
                        struct error *error)
{
    int result = 0;

    for (size_t i = 0; result == 0 && i < files->count; i++) {
        CLEANUP(names_clear) struct names names = names_of(files->all[i].path);

        for (size_t n = 0; result == 0 && n < ARRAY_SIZE(names.both) && names.both[n]; n++)
            result = baselines_accept(baselines, names.both[n], files->all[i].text, error);
    }
    return result < 0 ? result : baselines_save(baselines, error);
}

static bool is_all_roots(const struct policy_texts *files)
{
    for (size_t i = 0; i < files->count; i++)
        if (needs_baseline(files->all[i].path))
            return false;
    return true;
}

int review_files(const struct policy_texts *files, enum review_answer answer, struct error *error)
{
    if (is_all_roots(files))
        return 0;

    CLEANUP(baselines_close) struct baselines baselines = BASELINES_EMPTY;
    int result = baselines_open(&baselines, error);
    if (result < 0)
        return result;

    AUTO_FREE char *first = NULL;
    AUTO_FREE char *widenings = find_widenings(&baselines, files, &first);

    if (widenings && answer == REVIEW_FAIL)
        return error_set(
            error, -EPERM,
            "%s changed while a sandbox could write it, and now allows more; to see and accept that: egressctl run --policy %s -- true",
            first, first);
    if (widenings) {
        /* No other command should wait for this one's reader or answer. */
        baselines_close(&baselines);
        fputs(widenings, stderr);
        result = answer == REVIEW_YES ? 0 : ask(first, error);
        if (result == 0)
            result = baselines_open(&baselines, error);
    }
    return result < 0 ? result : accept_files(&baselines, files, error);
}

int review_begin_sandbox(const struct path_user *user, struct error *error)
{
    CLEANUP(baselines_close) struct baselines baselines = BASELINES_EMPTY;
    const int result = baselines_open(&baselines, error);
    if (result < 0)
        return result;

    const int fd = writers_add(baselines.directory, user);
    return fd < 0 ? error_errno(error, fd, "cannot write to %s", paths_get()->policy_files) : fd;
}

/* If this look fails, the next one takes its place. */
void review_end_sandbox(int fd)
{
    CLEANUP(baselines_close) struct baselines baselines = BASELINES_EMPTY;

    flock(fd, LOCK_UN);
    close(fd);
    baselines_open(&baselines, &(struct error){0});
}
