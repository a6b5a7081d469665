#include "cli/watch/host_source.h"

#include <inttypes.h>
#include <pthread.h>

#include "api/client.h"
#include "api/event_stream.h"
#include "api/member.h"
#include "base/alloc.h"
#include "base/paths.h"
#include "cli/created.h"
#include "cli/output.h"
#include "cli/policy_save.h"
#include "events/text.h"

/* After this long with no answer, the screen is marked as stale. */
#define LIST_MS 3000
#define ACTION_MS 15000
#define FIRST_EVENTS 200
#define MAX_BODY_BYTES (1 << 20)

#define GET(reply, error, ...) DAEMON_CALL(reply, error, "GET", __VA_ARGS__, .timeout_ms = LIST_MS)

struct host_source {
    struct source source;
    const struct watch_options *options;
    char *filter;
    struct event_stream *stream;
    uint64_t seq;
};

static struct host_source *host_of(struct source *source)
{
    return (struct host_source *)source;
}

/* A sandbox that is not there yet, or no longer, has nothing to list. */
static int empty_if_missing(int result, json_t **list)
{
    if (result != -ENOENT)
        return result;
    *list = json_array();
    return 0;
}

static int get_filtered(const struct host_source *host, const char *what, json_t **list,
                        struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s%s%s", what, *host->filter ? "?" : "", host->filter);

    return empty_if_missing(GET(list, error, path), list);
}

/* Names are unique only for each owner, so another's reads NAME@USER. */
static void qualify_names(json_t *list)
{
    AUTO_JSON json_t *users = json_object();
    json_t *summary;
    size_t index;

    json_array_foreach(list, index, summary) {
        const uid_t uid = (uid_t)json_number_at(summary, "member_uid");

        if (uid == getuid())
            continue;

        AUTO_FREE char *key = xasprintf("%u", uid);

        if (!json_text(users, key)) {
            AUTO_FREE char *user = member_name(uid);

            json_object_set_new(users, key, text_to_json(user));
        }
        json_object_set_new(
            summary, "name",
            json_sprintf("%s@%s", json_text(summary, "name"), json_text(users, key)));
    }
}

static int get_sandboxes(const struct host_source *host, json_t **list, struct error *error)
{
    json_t *status = NULL;

    if (!host->options->name)
        return get_filtered(host, "sandboxes", list, error);

    const int result = GET(&status, error, "sandboxes/%s?brief=true", host->options->name);

    if (result == 0)
        *list = json_pack("[o]", status);
    return empty_if_missing(result, list);
}

static int list_sandboxes(struct source *source, json_t **list, struct error *error)
{
    const int result = get_sandboxes(host_of(source), list, error);
    json_t *summary;
    size_t index;

    if (result < 0)
        return result;
    qualify_names(*list);
    json_array_foreach(*list, index, summary) {
        AUTO_FREE char *title = output_title(summary, "name");

        json_object_set_new(summary, "name", json_string(title));
    }
    return result;
}

static int list_requests(struct source *source, json_t **list, struct error *error)
{
    return get_filtered(host_of(source), "requests", list, error);
}

static int list_traffic(struct source *source, const char *id, json_t **list, struct error *error)
{
    (void)source;
    return empty_if_missing(GET(list, error, "sandboxes/%s/traffic", id), list);
}

static int read_body(const json_t *request, json_t **reply, struct error *error)
{
    AUTO_FREE char *body = xstrdup("");
    json_int_t offset = 0;

    do {
        AUTO_FREE char *path = xasprintf("requests/%%s/body?after=%lld", offset);
        AUTO_JSON json_t *page = NULL;
        const int result = GET(&page, error, path, json_text(request, "id"));

        if (result < 0)
            return result;
        free(TAKE(body, xasprintf("%s%s", body, json_text(page, "body") ?: "")));
        offset = json_number_at(page, "next");
    } while (offset && offset < MAX_BODY_BYTES);
    *reply = json_pack("{s:s, s:b}", "body", body, "truncated", offset != 0);
    return 0;
}

/* One save or check at a time, since they look accounts up in libc's static buffers. */
static pthread_mutex_t save_lock = PTHREAD_MUTEX_INITIALIZER;

/* A workload can make one check last, and must not collect the threads of the others behind it. */
static int check_save(const json_t *request, const char *file, struct error *error)
{
    struct timespec end;

    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec++;
    if (pthread_mutex_clocklock(&save_lock, CLOCK_MONOTONIC, &end) != 0)
        return error_set(error, -EBUSY, "a policy is still being read");

    const int result = policy_save_check(request, file, error);

    pthread_mutex_unlock(&save_lock);
    return result;
}

static int find_policy(const struct watch_action *action, const char *given, json_t **reply,
                       struct error *error)
{
    AUTO_JSON json_t *status = NULL;
    const int result =
        given ? 0 : GET(&status, error, "sandboxes/%s?brief=true", action->sandbox_id);
    AUTO_FREE char *file = given ? xstrdup(given) : policy_save_default(status);
    struct error obstacle;

    if (file && check_save(action->request, file, &obstacle) < 0)
        *reply = json_pack("{s:o}", "obstacle", text_to_json(obstacle.text));
    else
        *reply = json_pack("{s:s*}", "file", file);
    return result;
}

static int save(const struct watch_action *action, const char *by, json_t **reply,
                struct error *error)
{
    pthread_mutex_lock(&save_lock);

    const int result = approve_and_save(action->request, action->file, by, NULL, reply, error);

    pthread_mutex_unlock(&save_lock);
    return result;
}

static int act(struct source *source, const struct watch_action *action, json_t **reply,
               struct error *error)
{
    static const struct {
        const char *path;
        const struct field *fields;
    } routes[] = {
        [ACTION_APPROVE] = {"requests/%s/approve", api_approve_fields},
        [ACTION_REJECT] = {"requests/%s/reject", NULL},
        [ACTION_GRANT] = {"sandboxes/%s/grant", api_grant_fields},
        [ACTION_LOCKDOWN] = {"sandboxes/%s/lockdown", NULL},
        [ACTION_UNLOCK] = {"sandboxes/%s/unlock", NULL},
    };
    const char *by = host_of(source)->options->by;

    if (action->kind == ACTION_READ_BODY)
        return read_body(action->request, reply, error);
    if (action->kind == ACTION_FIND_POLICY)
        return find_policy(action, host_of(source)->options->save_file, reply, error);
    if (action->kind == ACTION_SAVE)
        return save(action, by, reply, error);
    return DAEMON_CALL(
        reply, error, "POST", routes[action->kind].path,
        json_text(action->request, "id") ?: action->sandbox_id, routes[action->kind].fields,
        &(struct api_control){.rule = action->rule, .seconds = action->seconds}, .by = by,
        .timeout_ms = action->kind == ACTION_LOCKDOWN ? LIST_MS : ACTION_MS);
}

static int open_events(struct source *source, bool resumes, struct error *error)
{
    struct host_source *host = host_of(source);
    const bool has_place = resumes && host->seq;
    AUTO_FREE char *query =
        xasprintf("follow=true&%s=%" PRIu64 "%s%s", has_place ? "after" : "last",
                  has_place ? host->seq : FIRST_EVENTS, *host->filter ? "&" : "", host->filter);

    event_stream_close(TAKE_PTR(host->stream));

    const int result = event_stream_open(query, &host->stream, error);
    return result < 0 ? result : event_stream_fd(host->stream);
}

static int next_event(struct source *source, const char **line)
{
    static const char opening[] = "\"seq\":";
    struct host_source *host = host_of(source);
    const int result = event_stream_next(host->stream, line);
    const char *seq = result > 0 ? strstr(*line, opening) : NULL;

    if (seq)
        host->seq = strtoull(seq + strlen(opening), NULL, 10);
    return result;
}

struct source *host_source_open(const struct watch_options *options)
{
    static struct host_source host = {.source = {list_sandboxes, list_requests, list_traffic, act,
                                                 open_events, .next_event = next_event}};

    /* The first call fills it in, which must not be left to the threads. */
    paths_get();
    if (options->name)
        created_check_name(options->name);
    host.options = options;
    host.filter = api_filter_query(options->name, &options->labels);
    return &host.source;
}
