#include "platform/docker/engine.h"

#include <uthash.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "platform/docker/api.h"

/* Lookups wait this long for the engine, which is less than their clients wait. */
#define PATIENCE_NS (2 * NS_PER_SECOND)

/* {"event": ["start", "die", "destroy", "rename", "connect", "disconnect"]} */
#define EVENT_FILTER                                                                               \
    "%7B%22event%22:%5B%22start%22,%22die%22,%22destroy%22,%22rename%22,%22connect%22,%22disconnect%22%5D%7D"

/* A container whose details are out of date. */
struct inquiry {
    UT_hash_handle hh;
    char id[DOCKER_ID_LENGTH + 1];
    struct docker_engine *engine;
    struct http_transfer *transfer; /* NULL while it waits for the next attempt */
    uint64_t asked_ns;
    bool is_overtaken; /* the container changed again after the request left */
    bool is_listed;    /* it is part of the first listing */
};

struct docker_engine {
    struct docker_engine_owner owner;
    struct http_client *client;
    char *socket;
    struct event *retry;
    struct http_transfer *events, *listing;
    uint64_t connected_ns;
    bool is_listed;
    bool has_complained;
    struct inquiry *inquiries;
    json_t *containers;
};

static void ask(struct inquiry *inquiry);

static void retry_later(struct docker_engine *engine)
{
    if (!evtimer_pending(engine->retry, NULL))
        evtimer_add(engine->retry, &(struct timeval){.tv_sec = 1});
}

static struct http_transfer *get(const struct docker_engine *engine, const char *url,
                                 const struct http_handler *handler)
{
    const struct http_request request = {.url = url,
                                         .unix_socket = engine->socket,
                                         .timeout_ms = handler->line ? 0 : DOCKER_TIMEOUT_MS};

    return http_start(engine->client, &request, handler);
}

static json_t *parse(int result, const struct http_response *response)
{
    if (result < 0 || response->status != 200)
        return NULL;
    return json_loadb(response->body, response->size, JSON_ALLOW_NUL, NULL);
}

static struct inquiry *find_inquiry(const struct docker_engine *engine, const char *id)
{
    struct inquiry *inquiry;

    HASH_FIND_STR(engine->inquiries, id, inquiry);
    return inquiry;
}

static struct inquiry *add_inquiry(struct docker_engine *engine, const char *id)
{
    struct inquiry *inquiry = find_inquiry(engine, id);

    if (inquiry)
        return inquiry;
    inquiry = xcalloc(1, sizeof(*inquiry));
    inquiry->engine = engine;
    snprintf(inquiry->id, sizeof(inquiry->id), "%s", id);
    HASH_ADD_STR(engine->inquiries, id, inquiry);
    return inquiry;
}

/* The rest is large, and has the container's environment. */
static json_t *abridge(const char *id, const json_t *details)
{
    const json_t *state = json_object_get(details, "State");

    return json_pack("{s:s, s:O*, s:{s:O*, s:O*, s:O*}, s:{s:O*}, s:{s:O*}}", "Id", id, "Name",
                     json_object_get(details, "Name"), "State", "Running",
                     json_object_get(state, "Running"), "Pid", json_object_get(state, "Pid"),
                     "StartedAt", json_object_get(state, "StartedAt"), "HostConfig", "NetworkMode",
                     json_object_get(json_object_get(details, "HostConfig"), "NetworkMode"),
                     "NetworkSettings", "Networks",
                     json_object_get(json_object_get(details, "NetworkSettings"), "Networks"));
}

static void on_details(void *context, int result, const struct http_response *response,
                       const struct error *error)
{
    struct inquiry *inquiry = context;
    struct docker_engine *engine = inquiry->engine;
    AUTO_JSON json_t *whole = parse(result, response);

    (void)error;
    inquiry->transfer = NULL;
    if (!whole && (result < 0 || response->status != 404)) {
        retry_later(engine);
        return;
    }

    AUTO_FREE char *id = xstrdup(inquiry->id);
    AUTO_JSON json_t *details = whole ? abridge(id, whole) : NULL;

    if (inquiry->is_overtaken) {
        ask(inquiry);
    } else {
        HASH_DEL(engine->inquiries, inquiry);
        free(inquiry);
    }
    if (details)
        json_object_set(engine->containers, id, details);
    else
        json_object_del(engine->containers, id);
    engine->owner.changed(engine->owner.context, engine, id, details);
}

static void ask(struct inquiry *inquiry)
{
    inquiry->is_overtaken = inquiry->transfer;
    if (inquiry->transfer)
        return;

    AUTO_FREE char *url = xasprintf(DOCKER_URL "/containers/%s/json", inquiry->id);

    inquiry->asked_ns = clock_ns(CLOCK_MONOTONIC);
    inquiry->transfer =
        get(inquiry->engine, url, &(struct http_handler){.done = on_details, .context = inquiry});
}

void docker_engine_refresh(struct docker_engine *engine, const char *id)
{
    if (docker_is_id(id))
        ask(add_inquiry(engine, id));
}

void docker_engine_refresh_later(struct docker_engine *engine, const char *id)
{
    add_inquiry(engine, id);
    retry_later(engine);
}

static void disconnect(struct docker_engine *engine, int result,
                       const struct http_response *response, const struct error *error)
{
    http_cancel(TAKE_PTR(engine->events));
    http_cancel(TAKE_PTR(engine->listing));
    if (!TAKE(engine->has_complained, true)) {
        AUTO_FREE char *status = xasprintf("the answer ended, with status %ld", response->status);

        log_message("no news of service names and restarts from Docker at %s: %s", engine->socket,
                    result < 0 ? error->text : status);
    }
    retry_later(engine);
    engine->owner.lost(engine->owner.context, engine);
}

static void on_listing(void *context, int result, const struct http_response *response,
                       const struct error *error)
{
    struct docker_engine *engine = context;
    AUTO_JSON json_t *list = parse(result, response);
    const json_t *item;
    size_t index;

    engine->listing = NULL;
    if (!json_is_array(list)) {
        disconnect(engine, result, response, error);
        return;
    }
    json_array_foreach(list, index, item) {
        if (!docker_is_id(json_text(item, "Id")))
            continue;

        struct inquiry *inquiry = add_inquiry(engine, json_text(item, "Id"));
        inquiry->is_listed = true;
        ask(inquiry);
    }
    engine->is_listed = true;
    engine->has_complained = false;
}

/* Any change from now on has an event, so this is the time to read the present state. */
static void on_subscribed(void *context)
{
    struct docker_engine *engine = context;
    const char *id;
    json_t *details;

    json_object_foreach(engine->containers, id, details)
        docker_engine_refresh(engine, id);
    engine->listing = get(engine, DOCKER_URL "/containers/json",
                          &(struct http_handler){.done = on_listing, .context = engine});
}

static void on_event(void *context, const char *line)
{
    AUTO_JSON json_t *event = json_loads(line, JSON_ALLOW_NUL, NULL);
    const json_t *actor = json_object_get(event, "Actor");

    if (json_has_text(event, "Type", "container"))
        docker_engine_refresh(context, json_text(actor, "ID"));
    else if (json_has_text(event, "Type", "network"))
        docker_engine_refresh(context,
                              json_text(json_object_get(actor, "Attributes"), "container"));
}

static void on_events_end(void *context, int result, const struct http_response *response,
                          const struct error *error)
{
    struct docker_engine *engine = context;

    engine->events = NULL;
    disconnect(engine, result, response, error);
}

/* Docker sends the headers before it subscribes, so this asks for the last moments as well. */
static void subscribe(struct docker_engine *engine)
{
    const struct http_handler handler = {on_subscribed, on_event, on_events_end, engine};
    AUTO_FREE char *url = xasprintf(DOCKER_URL "/events?since=%lld&filters=%s",
                                    (long long)time(NULL) - 1, EVENT_FILTER);

    engine->connected_ns = clock_ns(CLOCK_MONOTONIC);
    engine->is_listed = false;
    engine->events = get(engine, url, &handler);
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    struct docker_engine *engine = context;

    (void)fd, (void)what;
    if (!engine->events)
        subscribe(engine);
    for (struct inquiry *inquiry = engine->inquiries; inquiry; inquiry = inquiry->hh.next)
        if (!inquiry->transfer)
            ask(inquiry);
}

struct docker_engine *docker_engine_open(struct event_base *loop, struct http_client *client,
                                         const char *socket,
                                         const struct docker_engine_owner *owner)
{
    struct docker_engine *engine = xcalloc(1, sizeof(*engine));

    engine->owner = *owner;
    engine->client = client;
    engine->socket = xstrdup(socket);
    engine->retry = evtimer_new(loop, on_retry, engine);
    engine->containers = json_object();
    subscribe(engine);
    return engine;
}

void docker_engine_close(struct docker_engine *engine)
{
    struct inquiry *inquiry = engine->inquiries;

    HASH_CLEAR(hh, engine->inquiries);
    while (inquiry) {
        struct inquiry *next = inquiry->hh.next;

        http_cancel(inquiry->transfer);
        free(inquiry);
        inquiry = next;
    }
    http_cancel(engine->events);
    http_cancel(engine->listing);
    event_free(engine->retry);
    json_decref(engine->containers);
    free(engine->socket);
    free(engine);
}

const char *docker_engine_socket(const struct docker_engine *engine)
{
    return engine->socket;
}

json_t *docker_engine_containers(const struct docker_engine *engine)
{
    return engine->containers;
}

bool docker_engine_is_catching_up(const struct docker_engine *engine, const char *id)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);
    const struct inquiry *own = find_inquiry(engine, id);

    if (own && own->transfer && now - own->asked_ns < PATIENCE_NS)
        return true;
    if (!engine->events || now - engine->connected_ns >= PATIENCE_NS)
        return false;
    for (const struct inquiry *inquiry = engine->inquiries; inquiry; inquiry = inquiry->hh.next)
        if (inquiry->is_listed && inquiry->transfer)
            return true;
    return !engine->is_listed;
}
