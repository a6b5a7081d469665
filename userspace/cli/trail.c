#include "cli/trail.h"

#include <inttypes.h>
#include <poll.h>

#include "api/event_stream.h"
#include "api/member.h"
#include "base/alloc.h"
#include "base/paths.h"
#include "cli/created.h"
#include "cli/request.h"
#include "events/endings.h"
#include "events/record.h"

#define RETRY_MS 100
/* How often a reader with an end tries to get there, after its last event: ten seconds. */
#define NAME_PATIENCE_MS 2000
#define MAX_RETRIES 100
#define SILENCE_MS 120000

struct trail {
    struct trail_query query;

    /* From the files. */
    struct eventreader *reader;
    struct endings endings;

    /* From the daemon: one stream to the present end, and then one that follows. */
    struct event_stream *stream; /* NULL between two */
    bool is_caught_up;
    int retries;
    json_t *ended; /* true or false, by sandbox id */
};

static int open_files(struct trail *trail, struct error *error)
{
    /* Whoever may read the file gets what is in it, also when the daemon cannot add to it. */
    if (geteuid() == 0)
        request_flush();

    const int result =
        eventreader_open(paths_get()->events, trail->query.after, &trail->reader, error);

    if (result < 0 || !trail->query.follows)
        return result;
    return eventreader_watch(trail->reader, EVENTREADER_PROMPT, error);
}

static int open_stream(struct trail *trail, struct error *error)
{
    const struct event_filter *filter = &trail->query.filter;
    AUTO_FREE char *filters = api_filter_query(filter->sandbox, &filter->labels);
    AUTO_FREE char *query =
        xasprintf("after=%" PRIu64 "&follow=%s%s%s", trail->query.after,
                  trail->is_caught_up ? "true" : "false", *filters ? "&" : "", filters);

    return event_stream_open(query, &trail->stream, error);
}

static bool may_pass(int failure)
{
    return failure == -ENODATA || failure == -EAGAIN || api_is_unanswered(failure);
}

/* A follower may start before the first run, which starts the daemon. */
static int await_daemon(struct trail *trail, struct error *error)
{
    const int result = api_call(&(struct api_call){.method = "GET", "version"}, NULL, error);

    if (!trail->query.follows || !may_pass(result))
        return result;
    log_message("waiting for the daemon: %s", error->text);
    trail->is_caught_up = true;
    trail->retries = MAX_RETRIES;
    return 0;
}

/* As in the daemon's stream. With no answer, the word stands for all that have had it. */
static int settle_name(struct event_filter *filter, struct error *error)
{
    AUTO_JSON json_t *meant = NULL;

    if (!filter->sandbox || string_abbreviates_id(filter->sandbox, filter->sandbox))
        return 0;
    created_check_name(filter->sandbox);

    const int result = DAEMON_CALL(&meant, error, "GET", "sandboxes/%s?brief=true", filter->sandbox,
                                   .timeout_ms = NAME_PATIENCE_MS);

    filter->ignores_container_names =
        meant && (json_has_text(meant, "name", filter->sandbox) ||
                  !json_has_text(meant, "container_name", filter->sandbox));
    return result == -EEXIST ? result : 0;
}

int trail_open(const struct trail_query *query, struct trail **trail, struct error *error)
{
    CLEANUP(trail_closep) struct trail *opened = xcalloc(1, sizeof(*opened));

    *opened = (struct trail){
        .query = *query, .endings = {.path = paths_get()->events}, .ended = json_object()};

    const int result = member_is_caller() ? await_daemon(opened, error) : settle_name(&opened->query.filter, error) ?: open_files(opened, error);
    if (result == -EACCES)
        member_check_caller(error);
    if (result == 0)
        *trail = TAKE_PTR(opened);
    return result;
}

static void report_deleted(uint64_t first, uint64_t last)
{
    log_message("events %" PRIu64 " to %" PRIu64 " are no longer in the files", first, last);
}

static int next_from_files(struct trail *trail, const char **line)
{
    do {
        const uint64_t previous = eventreader_seq(trail->reader);

        *line = eventreader_next(trail->reader);
        if (*line && (previous || trail->query.has_after) &&
            eventreader_seq(trail->reader) != previous + 1)
            report_deleted(previous + 1, eventreader_seq(trail->reader) - 1);
    } while (*line && !event_filter_takes(&trail->query.filter, *line));
    return *line != NULL;
}

/* As event_stream_next(), less the daemon's notices of deleted events, which it reports. */
static int next_event(struct trail *trail, const char **line)
{
    int result;

    while ((result = event_stream_next(trail->stream, line)) > 0) {
        trail->query.after = strtoull(*line + strlen(RECORD_PREFIX), NULL, 10);
        trail->retries = 0;

        AUTO_JSON json_t *lost =
            record_line_has(*line, "type", "lost") ? json_loads(*line, 0, NULL) : NULL;

        if (!json_has_text(lost, "why", RECORD_WHY_DELETED))
            break;
        report_deleted(trail->query.after + 1 - (uint64_t)json_number_at(lost, "count"),
                       trail->query.after);
    }
    return result;
}

/* As next_event(), with a new stream if the last has ended. */
static int read_stream(struct trail *trail, const char **line, struct error *error)
{
    int result = trail->stream ? 0 : open_stream(trail, error);

    if (result < 0)
        return result;
    if (trail->is_caught_up)
        trail->retries = 0;
    result = next_event(trail, line);
    if (result >= 0)
        return result;
    event_stream_close(TAKE_PTR(trail->stream));
    return error_set(error, result == -ENODATA ? result : -ECONNABORTED,
                     "the daemon ended before it had sent every event");
}

static int next_so_far(struct trail *trail, const char **line, struct error *error)
{
    for (;;) {
        const int result = read_stream(trail, line, error);

        if (result == -ENODATA) {
            trail->is_caught_up = true;
            return 0;
        }
        if (result > 0 || (result < 0 && (!may_pass(result) || ++trail->retries > MAX_RETRIES)))
            return result;

        struct pollfd more = {result == 0 ? event_stream_fd(trail->stream) : -1, POLLIN, 0};
        if (poll(&more, 1, result == 0 ? SILENCE_MS : RETRY_MS) == 0 && result == 0)
            return error_set(error, -ETIMEDOUT, "the daemon has stopped sending events");
    }
}

static int next_live(struct trail *trail, const char **line, struct error *error)
{
    const int result = read_stream(trail, line, error);

    if (!may_pass(result))
        return result;
    if (trail->retries <= MAX_RETRIES && ++trail->retries == MAX_RETRIES)
        log_message("still waiting for the daemon: %s", error->text);
    return 0;
}

int trail_next(struct trail *trail, const char **line, struct error *error)
{
    if (trail->reader)
        return next_from_files(trail, line);
    if (!trail->is_caught_up)
        return next_so_far(trail, line, error);
    return trail->query.follows ? next_live(trail, line, error) : 0;
}

bool trail_wait(struct trail *trail)
{
    const int fd = trail->reader   ? eventreader_fd(trail->reader)
                   : trail->stream ? event_stream_fd(trail->stream)
                                   : -1;
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = STDOUT_FILENO}};

    return fflush(stdout) == 0 &&
           TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), fd < 0 ? RETRY_MS : -1)) >= 0 &&
           !fds[1].revents;
}

bool trail_has_ended(struct trail *trail, const json_t *event)
{
    const char *id = json_text(event, "sandbox_id");
    AUTO_JSON json_t *sandbox = NULL;
    struct error error;

    if (trail->reader)
        return endings_follow(&trail->endings, event);
    if (!id || trail->is_caught_up)
        return false;
    if (!json_object_get(trail->ended, id)) {
        const int result = DAEMON_CALL(&sandbox, &error, "GET", "sandboxes/%s?brief=true", id);

        json_object_set_new(trail->ended, id,
                            json_boolean(result == -ENOENT || json_object_get(sandbox, "stopped")));
    }
    return json_is_true(json_object_get(trail->ended, id));
}

void trail_close(struct trail *trail)
{
    if (!trail)
        return;
    eventreader_close(trail->reader);
    endings_clear(&trail->endings);
    event_stream_close(trail->stream);
    json_decref(trail->ended);
    free(trail);
}
