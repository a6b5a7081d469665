#include "events/reader.h"

#include <libgen.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/strings.h"
#include "events/record.h"
#include "events/rotated.h"
#include "events/segment.h"
#include "model/config.h"

#define RELAXED_NS (50 * NS_PER_MS)
#define PROMPT_NS (4 * NS_PER_MS)

/* A listing can miss a file that is renamed meanwhile, so a gap is believed only after several. */
#define LISTINGS 3

struct eventreader {
    const struct eventreader_files *files;
    char *path;
    struct segment *segment; /* NULL until a file has an event */
    struct segment *following;
    uint64_t seq;
    int waker;
};

/* The best file to find event `wanted` in is the last that starts by then, else the next one. */
static bool is_better(uint64_t first, const struct segment *best, uint64_t wanted)
{
    if (!best)
        return true;
    if (segment_first(best) > wanted)
        return first < segment_first(best);
    return first > segment_first(best) && first <= wanted;
}

struct search {
    const struct eventreader_files *files;
    uint64_t wanted;
    uint64_t done; /* the files that start at or before this event are used up */
    struct segment *best;
    int failure;
};

static void consider(struct search *search, const char *name)
{
    CLEANUP(segment_closep) struct segment *segment = NULL;
    const int result = segment_open(search->files->open(name), &segment);

    if (result < 0 && result != -ENOENT && result != -ENODATA)
        search->failure = result;
    if (result == 0 && segment_first(segment) > search->done &&
        is_better(segment_first(segment), search->best, search->wanted)) {
        segment_close(search->best);
        search->best = TAKE_PTR(segment);
    }
}

static void consider_rotated(struct search *search, const char *path)
{
    CLEANUP(pathlist_clear) struct pathlist files = {0};

    search->files->list(path, &files);
    for (size_t i = 0; i < files.count; i++) {
        const char *name = files.paths[i];
        const uint64_t first = rotated_first(path, name);

        if (!first || (first > search->done && is_better(first, search->best, search->wanted) &&
                       !strstr(name + strlen(path), ROTATED_DRAFT)))
            consider(search, name);
    }
}

static struct search find_file(const struct eventreader_files *files, const char *path,
                               uint64_t wanted, uint64_t done)
{
    struct search search = {.files = files, .wanted = wanted, .done = done};

    consider(&search, path);
    for (int i = 0; i < LISTINGS && !(search.best && segment_first(search.best) <= wanted); i++)
        consider_rotated(&search, path);
    return search;
}

static void list_files(const char *prefix, struct pathlist *paths)
{
    CLEANUP(globfree) glob_t files = rotated_list(prefix);

    for (size_t i = 0; i < files.gl_pathc; i++)
        APPEND(paths->paths, paths->count, xstrdup(files.gl_pathv[i]));
}

int eventreader_open(const char *path, uint64_t after, struct eventreader **reader,
                     struct error *error)
{
    static const struct eventreader_files own = {segment_open_file, list_files};

    return eventreader_open_by(&own, path, after, reader, error);
}

int eventreader_open_by(const struct eventreader_files *files, const char *path, uint64_t after,
                        struct eventreader **reader, struct error *error)
{
    const struct search search =
        find_file(files, path, after == EVENTREADER_END ? after : after + 1, 0);

    if (search.failure < 0) {
        segment_close(search.best);
        if (search.failure == -EPROTO)
            return error_set(
                error, -EPROTO,
                "%s or a rotated file has a newer schema than " RECORD_SCHEMA
                ": use a newer egressctl, or move those files away; the sandboxes stay enforced",
                path);
        return error_errno(error, search.failure, "cannot read %s or its rotated files", path);
    }
    if (after == EVENTREADER_END)
        after = search.best ? segment_skip_all(search.best) : 0;
    *reader = xcalloc(1, sizeof(**reader));
    **reader = (struct eventreader){
        .files = files, .path = xstrdup(path), .segment = search.best, .seq = after, .waker = -1};
    return 0;
}

void eventreader_close(struct eventreader *reader)
{
    if (!reader)
        return;
    segment_close(reader->segment);
    segment_close(reader->following);
    closep(&reader->waker);
    free(reader->path);
    free(reader);
}

/*
 * At the end of a file: returns whether there may be more to read. The daemon can add to a renamed
 * file until it starts the next, so the old one gets a last look once the next has been found.
 */
static bool advance(struct eventreader *reader)
{
    if (reader->following || (reader->segment && segment_was_emptied(reader->segment))) {
        segment_close(reader->segment);
        reader->segment = TAKE_PTR(reader->following);
        return true;
    }

    AUTO_CLOSE const int current = reader->files->open(reader->path);
    if (reader->segment && segment_is_file(reader->segment, current))
        return false;

    const uint64_t done = reader->segment ? segment_first(reader->segment) : 0;
    reader->following = find_file(reader->files, reader->path, reader->seq + 1, done).best;
    return reader->following;
}

static const char *read_line(struct eventreader *reader)
{
    do {
        uint64_t seq;

        for (const char *line; reader->segment && (line = segment_next(reader->segment, &seq));) {
            if (seq > reader->seq) {
                reader->seq = seq;
                return line;
            }
        }
    } while (advance(reader));
    return NULL;
}

const char *eventreader_next(struct eventreader *reader)
{
    const char *line = read_line(reader);
    char notices[4096];

    if (line || reader->waker < 0)
        return line;
    while (read(reader->waker, notices, sizeof(notices)) > 0)
        continue;
    return read_line(reader);
}

uint64_t eventreader_seq(const struct eventreader *reader)
{
    return reader->seq;
}

static int open_timer(long period_ns)
{
    const struct itimerspec period = {{.tv_nsec = period_ns}, {.tv_nsec = period_ns}};
    AUTO_CLOSE int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

    return fd < 0 || timerfd_settime(fd, 0, &period, NULL) < 0 ? -errno : TAKE_FD(fd);
}

static int watch_directory(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_CLOSE int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    return fd < 0 || inotify_add_watch(fd, dirname(copy), IN_MODIFY) < 0 ? -errno : TAKE_FD(fd);
}

int eventreader_watch(struct eventreader *reader, enum eventreader_pace pace, struct error *error)
{
    if (pace == EVENTREADER_PROMPT)
        reader->waker = watch_directory(reader->path);
    if (reader->waker < 0)
        reader->waker = open_timer(pace == EVENTREADER_PROMPT ? PROMPT_NS : RELAXED_NS);
    return reader->waker < 0 ? error_errno(error, reader->waker, "cannot create a timer") : 0;
}

int eventreader_fd(const struct eventreader *reader)
{
    return reader->waker;
}

bool eventreader_names_container(const json_t *event, const char *word)
{
    return !json_text(event, "pod") && container_name_is(json_text(event, "container_name"), word);
}

bool eventreader_is_about(const json_t *event, const char *word)
{
    const char *slash = strchr(word, '/');
    AUTO_FREE char *namespace = slash ? xasprintf("%.*s", (int)(slash - word), word) : NULL;

    if (strchr(word, '@')) {
        AUTO_FREE char *whole = xasprintf("%s@%lld", json_text(event, "sandbox") ?: "",
                                          json_number_at(event, "member_uid"));

        return strcmp(whole, word) == 0;
    }
    if (slash)
        return json_has_text(event, "namespace", namespace) &&
               json_has_text(event, "pod", slash + 1);
    return json_has_text(event, "sandbox", word) || json_has_text(event, "sandbox_id", word) ||
           string_abbreviates_id(word, json_text(event, "container")) ||
           eventreader_names_container(event, word);
}
