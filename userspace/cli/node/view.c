#include "cli/node/view.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sha2.h>

#include "api/client.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/paths.h"
#include "cli/output.h"
#include "events/endings.h"
#include "events/filter.h"

#define PAUSE_MS 100
#define LIST_NS NS_PER_SECOND
#define FLUSH_MS 5000
#define SCAN_LINES 4096
/* Then the client asks again, and so a right that was taken away ends its streams too. */
#define FOLLOW_NS (600 * NS_PER_SECOND)
#define MAX_VIEWS_OF_USER 16

enum list {
    LIST_SANDBOXES,
    LIST_REQUESTS,
    LIST_TRAFFIC,
    LIST_COUNT
};

struct view {
    const struct node_scope *scope;
    json_t *sent[LIST_COUNT];
    struct eventreader *reader;
    struct endings endings;
    uint64_t listed_ns, beat_ns;
    bool is_synced;
};

static void view_clear(struct view *view)
{
    for (enum list list = 0; list < LIST_COUNT; list++)
        json_decref(view->sent[list]);
    eventreader_close(view->reader);
    endings_clear(&view->endings);
}

void node_view_send(const char *key, json_t *value)
{
    AUTO_JSON json_t *line = json_pack("{s:O}", key, value);

    output_json(line);
}

/* Each user has a few bytes of one empty file to lock. Returns the descriptor that holds one. */
static int take_place(const char *user, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/kubectl.lock", paths_get()->runtime);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    char digest[SHA256_DIGEST_STRING_LENGTH];

    if (fd < 0)
        return error_errno(error, -errno, "cannot open %s", path);
    SHA256Data((const uint8_t *)user, strlen(user), digest);
    digest[12] = '\0';

    const off_t first = strtoll(digest, NULL, 16) * MAX_VIEWS_OF_USER;

    for (off_t place = first; place < first + MAX_VIEWS_OF_USER; place++)
        if (fcntl(fd, F_OFD_SETLK, &(struct flock){F_WRLCK, SEEK_SET, place, 1, 0}) == 0)
            return TAKE_FD(fd);
    return error_set(error, -ENOSPC, "you have %d commands reading this node, which is the limit",
                     MAX_VIEWS_OF_USER);
}

static int get_traffic(const struct node_scope *scope, json_t **list, struct error *error)
{
    AUTO_JSON json_t *sandbox = NULL;
    const int result = node_scope_find_sandbox(scope, &sandbox, error);

    return result
               ?: DAEMON_CALL(list, error, "GET", "sandboxes/%s/traffic", json_text(sandbox, "id"));
}

static int send_list(struct view *view, enum list list, struct error *error)
{
    static const char *const keys[LIST_COUNT] = {"sandboxes", "requests", "traffic"};
    AUTO_JSON json_t *items = NULL;
    const int result = list == LIST_TRAFFIC
                           ? get_traffic(view->scope, &items, error)
                           : node_scope_list(view->scope, keys[list], &items, error);

    if (result < 0 || json_equal(items, view->sent[list]))
        return result;
    node_view_send(keys[list], items);
    json_decref(TAKE(view->sent[list], json_incref(items)));
    return 0;
}

static int send_lists(struct view *view, struct error *error)
{
    const struct node_request *request = view->scope->request;
    const bool is_wanted[LIST_COUNT] = {request->wants_sandboxes, request->wants_requests,
                                        request->wants_traffic};
    int result = 0;

    if (view->listed_ns && clock_ns(CLOCK_MONOTONIC) < view->listed_ns + LIST_NS)
        return 0;
    for (enum list list = 0; list < LIST_COUNT && result == 0; list++)
        result = is_wanted[list] ? send_list(view, list, error) : 0;
    view->listed_ns = clock_ns(CLOCK_MONOTONIC);
    return result;
}

static int open_events(struct view *view, struct error *error)
{
    const struct node_request *request = view->scope->request;
    CLEANUP(eventreader_closep) struct eventreader *end = NULL;
    uint64_t after = request->after;

    /* The files have what they have, also with no daemon. */
    DAEMON_CALL(NULL, error, "POST", "events/flush", .timeout_ms = FLUSH_MS);

    const int result = eventreader_open(paths_get()->events, EVENTREADER_END, &end, error);

    if (result < 0)
        return result;
    /* The client knew a trail that has since been removed. */
    if (after > eventreader_seq(end))
        after = 0;
    if (request->last && eventreader_seq(end) > after + request->last)
        after = eventreader_seq(end) - request->last;
    return eventreader_open(paths_get()->events, after, &view->reader, error);
}

static void send_event(struct view *view, const char *line)
{
    const struct node_scope *scope = view->scope;

    /* Spares other tenants' lines the parser. */
    if (!string_equal(scope->namespace, NODE_ALL_NAMESPACES) && !strstr(line, scope->namespace))
        return;

    AUTO_JSON json_t *event = json_loads(line, 0, NULL);

    if (!node_scope_takes(scope, event) ||
        !event_is_since(event, (int64_t)scope->request->since_ns))
        return;

    const bool is_about_request = json_text(event, "request_id");
    const bool has_ended =
        is_about_request && !view->is_synced && endings_follow(&view->endings, event);

    printf("{\"event\":%s%s}\n", line, has_ended ? ",\"ended\":true" : "");
    if (is_about_request || json_object_get(event, "by"))
        view->listed_ns = 0;
}

/* Returns whether there may be more. */
static bool send_events(struct view *view)
{
    for (int lines = 0; view->reader && lines < SCAN_LINES; lines++) {
        const char *line = eventreader_next(view->reader);

        if (!line)
            return false;
        send_event(view, line);
    }
    return view->reader;
}

static void beat(struct view *view, bool is_at_end)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);

    if (now < view->beat_ns + NODE_HEARTBEAT_SECONDS * NS_PER_SECOND &&
        (view->is_synced || !is_at_end))
        return;
    view->beat_ns = now;
    view->is_synced |= is_at_end;
    printf("{\"seq\":%" PRIu64 ",\"synced\":%s}\n",
           view->reader ? eventreader_seq(view->reader) : 0, view->is_synced ? "true" : "false");
}

static int stream(const struct node_scope *scope, struct error *error)
{
    CLEANUP(view_clear) struct view view = {scope, .endings.path = paths_get()->events};
    const uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + FOLLOW_NS;
    int result = scope->request->wants_events ? open_events(&view, error) : 0;

    while (result == 0 && (result = send_lists(&view, error)) == 0) {
        const bool has_more = send_events(&view);

        beat(&view, !has_more);
        if (scope->request->follows ? view.is_synced && view.beat_ns > end_ns : !has_more)
            break;
        if (fflush(stdout) != 0 ||
            poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, has_more ? 0 : PAUSE_MS) > 0)
            return error_set(error, -ECANCELED, "the caller has gone");
    }
    return result;
}

static int send_one(const struct node_scope *scope, struct error *error)
{
    const bool wants_body = scope->request->wants_body;
    AUTO_FREE char *body = xasprintf("requests/%%s/body?after=%" PRIu64, scope->request->after);
    AUTO_JSON json_t *found = NULL, *reply = NULL;
    int result = wants_body ? node_scope_find_request(scope, &found, error)
                            : node_scope_find_sandbox(scope, &found, error);

    if (result == 0)
        result = DAEMON_CALL(&reply, error, "GET", wants_body ? body : "sandboxes/%s",
                             json_text(found, "id"));
    if (result < 0)
        return result;

    AUTO_JSON json_t *results = json_pack("[O]", reply);

    node_view_send("results", results);
    return 0;
}

int node_view(const struct node_scope *scope, const char *user, struct error *error)
{
    AUTO_CLOSE const int place = take_place(user, error);

    if (place < 0)
        return place;
    return scope->request->wants_status || scope->request->wants_body ? send_one(scope, error)
                                                                      : stream(scope, error);
}
