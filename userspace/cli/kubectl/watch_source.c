/*
 * An exec costs too much to poll with, so each node sends its lists when they change, and the view
 * reads the latest from here. A sandbox's id becomes NODE/ID, so no node can speak for another.
 */
#include "cli/kubectl/watch_source.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "cli/kubectl/fleet.h"
#include "cli/watch/inbox.h"
#include "cli/watch/poller.h"

#define STEP_MS 1000
#define FIRST_EVENTS 200
#define EVENTS_AT_A_TIME 1024
#define NO_FILE "a pod's policy is a ConfigMap, so add the rule there"
#define READ_BYTES 65536
#define MAX_BODY_BYTES (1 << 20)
/* Between two execs for traffic, while a person moves through the list. */
#define TRAFFIC_PAUSE_NS NS_PER_SECOND

static struct fleet fleet;

/* By the node's name: {"agent", "sandboxes", "requests", "silent"}. */
static json_t *published;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* From the fleet's thread to the follower's. */
static struct {
    int pipe[2];
    struct evbuffer *buffer;
    char *line;
} events;

/* The poller's own. */
static struct {
    char *sandbox_id;
    struct exec *exec;
    json_t *list;
    uint64_t asked_ns;
} traffic;

static json_t *for_view(const json_t *item, const char *name_key, const char *id_key)
{
    json_t *copy = node_item_for_people(item, name_key);
    json_t *labels = json_pack("{s:s}", "node", json_text(item, "node"));

    /* A name has little room, so the node comes first among the labels, which the filter reads. */
    json_object_set_new(
        copy, name_key,
        json_sprintf("%s/%s", json_text(copy, "namespace") ?: "", json_text(copy, "pod") ?: ""));
    json_object_update_missing(labels, json_object_get(item, "labels"));
    json_object_set_new(copy, "labels", labels);
    if (json_text(copy, id_key))
        json_object_set_new(
            copy, id_key, json_sprintf("%s/%s", json_text(item, "node"), json_text(copy, id_key)));
    return copy;
}

static json_t *list_for_view(const json_t *list, const char *name_key, const char *id_key)
{
    json_t *copies = json_array();

    for (size_t i = 0; i < json_array_size(list); i++)
        json_array_append_new(copies, for_view(json_array_get(list, i), name_key, id_key));
    return copies;
}

static void publish(void)
{
    bool has_news = false;

    for (struct node *node = fleet.nodes; node; node = node->hh.next) {
        if (!TAKE(node->has_news, false))
            continue;

        json_t *entry = json_pack("{s:s*, s:o, s:o, s:b}", "agent", node->agent, "sandboxes",
                                  list_for_view(node->sandboxes, "name", "id"), "requests",
                                  list_for_view(node->requests, "sandbox", "sandbox_id"), "silent",
                                  node->fault != NULL);

        pthread_mutex_lock(&lock);
        json_object_set_new(published, node->name, entry);
        pthread_mutex_unlock(&lock);
        has_news = true;
    }
    if (has_news)
        poller_tell(NEWS_SANDBOXES | NEWS_REQUESTS);
}

static void *follow_fleet(void *unused)
{
    while (fleet_step(&fleet, fleet_next_event(&fleet, false) ? 0 : STEP_MS)) {
        struct node *node;

        publish();
        for (int i = 0; i < EVENTS_AT_A_TIME && (node = fleet_next_event(&fleet, false)); i++) {
            AUTO_JSON json_t *event = for_view(node->event, "sandbox", "sandbox_id");
            AUTO_FREE char *text = json_dumps(event, JSON_COMPACT), *line = xasprintf("%s\n", text);

            file_write_all(events.pipe[1], line, strlen(line));
            fleet_drop_event(&fleet, node);
        }
        publish();
    }
    return unused;
}

static int gather(const char *key, json_t **list)
{
    const char *name;
    json_t *entry;

    *list = json_array();
    pthread_mutex_lock(&lock);
    json_object_foreach(published, name, entry)
        json_array_extend(*list, json_object_get(entry, key));
    pthread_mutex_unlock(&lock);
    return 0;
}

static int list_sandboxes(struct source *source, json_t **list, struct error *error)
{
    (void)source, (void)error;
    return gather("sandboxes", list);
}

static int list_requests(struct source *source, json_t **list, struct error *error)
{
    (void)source, (void)error;
    return gather("requests", list);
}

static char *name_silent(struct source *source)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    const char *name;
    json_t *entry;
    int count = 0;

    (void)source;
    pthread_mutex_lock(&lock);
    json_object_foreach(published, name, entry)
        if (json_is_true(json_object_get(entry, "silent")))
            fprintf(out, "%s%s", count++ ? ", " : "", name);
    pthread_mutex_unlock(&lock);

    AUTO_FREE char *names = text_stream_close(&stream);
    return count ? xasprintf("NO ANSWER from %d node%s: %s", count, count == 1 ? "" : "s", names)
                 : NULL;
}

/* Where the sandbox with an id of the view's is. */
struct place {
    char *node, *agent, *id;
};

static struct place place_of(const char *sandbox_id)
{
    const size_t length = strcspn(sandbox_id, "/");
    struct place place = {.node = xasprintf("%.*s", (int)length, sandbox_id),
                          .id = xstrdup(sandbox_id + length + (sandbox_id[length] == '/'))};

    pthread_mutex_lock(&lock);
    string_set(&place.agent, json_text(json_object_get(published, place.node), "agent"));
    pthread_mutex_unlock(&lock);
    return place;
}

static void place_clear(struct place *place)
{
    free(place->node);
    free(place->agent);
    free(place->id);
}

static int list_traffic(struct source *source, const char *id, json_t **list, struct error *error)
{
    CLEANUP(place_clear) struct place place = place_of(id);
    const struct node_request request = {
        .sandbox_id = place.id, .wants_traffic = true, .follows = true};
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);
    json_t *line;
    int result = 0;

    (void)source;
    if (!string_equal(traffic.sandbox_id, id)) {
        string_set(&traffic.sandbox_id, id);
        exec_close(TAKE_PTR(traffic.exec));
        json_decref(TAKE_PTR(traffic.list));
    }
    if (!traffic.exec && place.agent && now > traffic.asked_ns + TRAFFIC_PAUSE_NS) {
        traffic.asked_ns = now;
        cluster_ask(fleet.cluster, place.agent, "view", &request, &traffic.exec, error);
    }
    for (int i = 0; traffic.exec && i < EVENTS_AT_A_TIME &&
                    (result = exec_next(traffic.exec, &line, error)) > 0;
         i++) {
        if (json_is_array(json_object_get(line, "traffic")))
            json_decref(TAKE(traffic.list, json_incref(json_object_get(line, "traffic"))));
        json_decref(line);
    }
    /* The sandbox has ended, or its node is named as silent. */
    if (result < 0) {
        exec_close(TAKE_PTR(traffic.exec));
        traffic.asked_ns = now + 10 * TRAFFIC_PAUSE_NS;
    }
    *list = json_incref(traffic.list) ?: json_array();
    return 0;
}

static int read_body(const struct place *place, struct node_request request, json_t **reply,
                     struct error *error)
{
    AUTO_FREE char *body = xstrdup("");

    request.wants_body = true;
    do {
        AUTO_JSON json_t *page = NULL;
        const int result =
            fleet_ask_one(fleet.cluster, place->node, place->agent, "view", &request, &page, error);
        const uint64_t next = (uint64_t)json_number_at(page, "next");

        if (result < 0)
            return result;
        free(TAKE(body, xasprintf("%s%s", body, json_text(page, "body") ?: "")));
        request.after = next > request.after ? next : 0;
    } while (request.after && request.after < MAX_BODY_BYTES);
    *reply = json_pack("{s:s, s:b}", "body", body, "truncated", request.after != 0);
    return 0;
}

/* Or it would come back until its node next sends the list. */
static void forget_request(const char *node, const char *id)
{
    pthread_mutex_lock(&lock);

    json_t *requests = json_object_get(json_object_get(published, node), "requests");

    for (size_t i = json_array_size(requests); i-- > 0;)
        if (json_has_text(json_array_get(requests, i), "id", id))
            json_array_remove(requests, i);
    pthread_mutex_unlock(&lock);
}

static int act(struct source *source, const struct watch_action *action, json_t **reply,
               struct error *error)
{
    static const char *const verbs[] = {
        [ACTION_APPROVE] = "approve",   [ACTION_REJECT] = "reject", [ACTION_GRANT] = "grant",
        [ACTION_LOCKDOWN] = "lockdown", [ACTION_UNLOCK] = "unlock",
    };
    CLEANUP(place_clear) struct place place = place_of(action->sandbox_id);
    const struct node_request request = {.sandbox_id = place.id,
                                         .request_id = (char *)json_text(action->request, "id"),
                                         .rule = action->rule,
                                         .seconds = action->seconds,
                                         .by = fleet.cluster->options.request.by,
                                         .reason = fleet.cluster->options.request.reason};

    (void)source;
    if (action->kind == ACTION_READ_BODY)
        return read_body(&place, request, reply, error);
    if (action->kind == ACTION_FIND_POLICY) {
        *reply = json_pack("{s:s}", "obstacle", NO_FILE);
        return 0;
    }
    if (action->kind == ACTION_SAVE)
        return error_set(error, -ENOTSUP, NO_FILE);

    const int result = fleet_ask_one(fleet.cluster, place.node, place.agent, verbs[action->kind],
                                     &request, reply, error);

    if (result == 0 && request.request_id)
        forget_request(place.node, request.request_id);
    return result;
}

static int open_events(struct source *source, bool resumes, struct error *error)
{
    (void)source, (void)resumes, (void)error;
    return events.pipe[0];
}

static int next_event(struct source *source, const char **line)
{
    (void)source;
    do
        free(TAKE(events.line, evbuffer_readln(events.buffer, NULL, EVBUFFER_EOL_LF)));
    while (!events.line && evbuffer_read(events.buffer, events.pipe[0], READ_BYTES) > 0);
    *line = events.line;
    return *line != NULL;
}

static int start(struct source *source)
{
    (void)source;
    return inbox_start_sender(follow_fleet, NULL);
}

int watch_source_open(const struct cluster *cluster, struct source **source, struct error *error)
{
    static struct source functions = {list_sandboxes, list_requests, list_traffic, act,
                                      open_events,    next_event,    name_silent,  start};
    const struct node_request *given = &cluster->options.request;

    if (pipe2(events.pipe, O_CLOEXEC) < 0 || fcntl(events.pipe[0], F_SETFL, O_NONBLOCK) < 0)
        return error_errno(error, -errno, "cannot start");
    events.buffer = evbuffer_new();
    published = json_object();
    fleet = (struct fleet){.cluster = cluster,
                           "view",
                           {.pod = given->pod,
                            .labels = given->labels,
                            .wants_sandboxes = true,
                            .wants_requests = true,
                            .wants_events = true,
                            .follows = true,
                            .last = FIRST_EVENTS},
                           REACH_AGENTS};
    *source = &functions;
    return fleet_open(&fleet, error);
}
