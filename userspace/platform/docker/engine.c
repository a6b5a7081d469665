#include "platform/docker/engine.h"

#include <uthash.h>

#include "base/alloc.h"

#define DOCKER_URL "http://docker"

/* {"event": ["start", "die", "destroy", "rename", "update", "connect", "disconnect"]} */
#define EVENT_FILTER                                                                               \
    "%7B%22event%22:%5B%22start%22,%22die%22,%22destroy%22,%22rename%22,%22update%22,%22connect%22,%22disconnect%22%5D%7D"

/* A container whose details are out of date. */
struct inquiry {
    UT_hash_handle hh;
    char id[DOCKER_ID_LENGTH + 1];
    struct docker_engine *engine;
    struct http_transfer *transfer; /* NULL while it waits for the next attempt */
    bool is_overtaken;              /* the container changed again after the request left */
    bool is_listed;                 /* it is part of the first listing */
    bool is_missed;                 /* the catching up waits for it */
};

struct entry {
    UT_hash_handle hh;
    struct docker_container container;
};

struct docker_engine {
    struct docker_engine_owner owner;
    struct http_client *client;
    char *socket;
    struct event *retry;
    struct http_transfer *events, *listing, *catch_up;
    size_t awaited; /* the inquiries of the listing that have had no answer */
    size_t missed;  /* the same for the catching up */
    bool has_complained;
    struct inquiry *inquiries;
    struct entry *entries;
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

static struct entry *find_entry(const struct docker_engine *engine, const char *id)
{
    struct entry *entry;

    HASH_FIND_STR(engine->entries, id, entry);
    return entry;
}

static void remove_entry(struct docker_engine *engine, struct entry *entry)
{
    HASH_DEL(engine->entries, entry);
    docker_container_clear(&entry->container);
    free(entry);
}

/* Takes over `container`, which is zeroed for one that is gone. */
static void replace(struct docker_engine *engine, const char *id,
                    const struct docker_container *container)
{
    struct entry *entry = find_entry(engine, id);

    if (entry)
        remove_entry(engine, entry);
    if (container->id) {
        entry = xcalloc(1, sizeof(*entry));
        entry->container = *container;
        HASH_ADD_KEYPTR(hh, engine->entries, container->id, DOCKER_ID_LENGTH, entry);
    }
    engine->owner.changed(engine->owner.context, engine, id, container->id ? container : NULL);
}

static void on_details(void *context, int result, const struct http_response *response,
                       const struct error *error)
{
    struct inquiry *inquiry = context;
    struct docker_engine *engine = inquiry->engine;
    AUTO_FREE char *id = xstrdup(inquiry->id);
    AUTO_JSON json_t *details = parse(result, response);
    const bool is_listed = TAKE(inquiry->is_listed, false);
    const bool is_missed = !inquiry->is_overtaken && TAKE(inquiry->is_missed, false);
    struct docker_container container = {0};

    (void)error;
    inquiry->transfer = NULL;
    if (!docker_container_read(engine->socket, details, &container) &&
        (result < 0 || response->status != 404)) {
        retry_later(engine);
    } else {
        if (inquiry->is_overtaken) {
            ask(inquiry);
        } else {
            HASH_DEL(engine->inquiries, inquiry);
            free(inquiry);
        }
        replace(engine, id, &container);
    }
    if (is_listed && --engine->awaited == 0)
        engine->owner.listed(engine->owner.context, engine);
    if (is_missed && --engine->missed == 0)
        engine->owner.caught_up(engine->owner.context);
}

static void ask(struct inquiry *inquiry)
{
    inquiry->is_overtaken = inquiry->transfer;
    if (inquiry->transfer)
        return;

    AUTO_FREE char *url = xasprintf(DOCKER_URL "/containers/%s/json", inquiry->id);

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
    if (docker_is_id(id))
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
        engine->awaited += !TAKE(inquiry->is_listed, true);
        ask(inquiry);
    }
    engine->has_complained = false;
    if (!engine->awaited)
        engine->owner.listed(engine->owner.context, engine);
}

static void on_catch_up(void *context, int result, const struct http_response *response,
                        const struct error *error)
{
    struct docker_engine *engine = context;
    AUTO_JSON json_t *list = parse(result, response);
    const json_t *item;
    size_t index;

    (void)error;
    engine->catch_up = NULL;
    json_array_foreach(list, index, item) {
        const char *id = json_text(item, "Id");
        const struct entry *entry = docker_is_id(id) ? find_entry(engine, id) : NULL;

        if (!docker_is_id(id) || (entry && entry->container.pid && !find_inquiry(engine, id)))
            continue;

        struct inquiry *inquiry = add_inquiry(engine, id);
        engine->missed += !TAKE(inquiry->is_missed, true);
        ask(inquiry);
    }
    if (!engine->missed)
        engine->owner.caught_up(engine->owner.context);
}

void docker_engine_catch_up(struct docker_engine *engine)
{
    if (!engine->catch_up)
        engine->catch_up = get(engine, DOCKER_URL "/containers/json",
                               &(struct http_handler){.done = on_catch_up, .context = engine});
}

bool docker_engine_is_catching_up(const struct docker_engine *engine)
{
    return engine->catch_up || engine->missed;
}

/* Any change from now on has an event, so this is the time to read the present state. */
static void on_subscribed(void *context)
{
    struct docker_engine *engine = context;

    for (const struct entry *entry = engine->entries; entry; entry = entry->hh.next)
        docker_engine_refresh(engine, entry->container.id);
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
    subscribe(engine);
    return engine;
}

const char *docker_engine_socket(const struct docker_engine *engine)
{
    return engine->socket;
}

/* The last to be described, since the word that another has lost the name may be on its way. */
const struct docker_container *docker_engine_find_named(const struct docker_engine *engine,
                                                        const char *name)
{
    const struct docker_container *found = NULL;

    for (const struct entry *entry = engine->entries; entry; entry = entry->hh.next)
        if (strcmp(entry->container.name, name) == 0)
            found = &entry->container;
    return found;
}

struct strings docker_engine_running(const struct docker_engine *engine)
{
    struct strings ids = {0};

    for (const struct entry *entry = engine->entries; entry; entry = entry->hh.next)
        if (entry->container.pid)
            strings_add(&ids, entry->container.id);
    return ids;
}
