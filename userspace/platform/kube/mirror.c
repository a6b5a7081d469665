/*
 * Lists in pages and then watches, as client-go's reflector does. Only a version that the server no
 * longer has costs a new list, so a server that sheds load gets no more of it from us.
 */
#include "platform/kube/mirror.h"

#include <event2/http.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/strings.h"
#include "platform/kube/call.h"

#define PAGE_OBJECTS 500
#define LIST_SECONDS 60

/* The server ends a watch after one to two times this. */
#define WATCH_SECONDS 300U
#define WATCH_GRACE_SECONDS 15U

/* It sends a bookmark about once a minute, so a watch that is silent for longer is likely dead. */
#define SILENCE_NS (135 * NS_PER_SECOND)

/* A watch that ends sooner with nothing said has failed, whatever its status. */
#define SHORTEST_WATCH_NS NS_PER_SECOND

/* A pause lasts one to two times this, so that the nodes do not all come back at once. */
#define FIRST_PAUSE_MS 800U
#define LONGEST_PAUSE_MS 30000U

#define AS_METADATA(kind) "application/json;as=" kind ";g=meta.k8s.io;v=v1,application/json"

static char *key_of(const char *namespace, const char *name)
{
    return xasprintf("%s/%s", namespace ?: "", name ?: "");
}

static char *path_of(const struct kube_mirror *mirror, const char *namespace)
{
    return namespace ? xasprintf("%s/namespaces/%s/%s", mirror->group, namespace, mirror->resource)
                     : xasprintf("%s/%s", mirror->group, mirror->resource);
}

static unsigned long long version_of(const json_t *object)
{
    const char *version = kube_meta(object, "resourceVersion");

    return version ? strtoull(version, NULL, 10) : 0;
}

/* kubectl's copy of a Secret, values and all, is among the annotations that go. */
static json_t *trimmed(const struct kube_mirror *mirror, json_t *object)
{
    json_t *metadata = json_object_get(object, "metadata");
    json_t *annotations = json_object_get(metadata, "annotations");
    json_t *kept = json_pack("{s:O*}", "metadata", metadata), *value;
    const char *key;
    void *next;

    json_object_del(metadata, "managedFields");
    json_object_foreach_safe(annotations, next, key,
                             value) if (!strstr(key, "egressctl") &&
                                        !strstr(key, "kubernetes.io/config."))
        json_object_del(annotations, key);
    for (size_t i = 0; i < ARRAY_SIZE(mirror->keep) && mirror->keep[i]; i++)
        json_object_set(kept, mirror->keep[i], json_object_get(object, mirror->keep[i]));
    return kept;
}

/* A late event or page never undoes what a fetch has found. Returns whether anything changed. */
static bool store(const struct kube_mirror *mirror, json_t *objects, json_t *object, bool exists)
{
    AUTO_FREE char *key = key_of(kube_meta(object, "namespace"), kube_meta(object, "name"));
    const json_t *known = json_object_get(objects, key);

    if (!objects || !kube_meta(object, "name") || version_of(object) < version_of(known))
        return false;
    if (!exists)
        return json_object_del(objects, key) == 0;

    const bool is_new = version_of(object) > version_of(known);
    json_object_set_new(objects, key, trimmed(mirror, object));
    return is_new;
}

static void wait_for(struct kube_mirror *mirror, uint64_t ns)
{
    const struct timeval pause = clock_timeval(ns);

    evtimer_add(mirror->timer, &pause);
}

static void start_afresh(struct kube_mirror *mirror)
{
    free(TAKE_PTR(mirror->version));
    free(TAKE_PTR(mirror->next_page));
    json_decref(TAKE_PTR(mirror->listed));
}

static void fail(struct kube_mirror *mirror, const char *cause, unsigned retry_after)
{
    const unsigned least = MIN(FIRST_PAUSE_MS << MIN(mirror->failures, 8U), LONGEST_PAUSE_MS);

    if (mirror->objects && !mirror->version)
        log_message("listing %s again: %s", mirror->resource, cause);
    else
        log_message("cannot follow %s: %s", mirror->resource, cause);
    wait_for(mirror, MAX(least * NS_PER_MS, retry_after * NS_PER_SECOND) +
                         arc4random_uniform(least) * NS_PER_MS);
    mirror->failures++;
    mirror->is_failing = true;
}

/* Whether a Status says that our version is too old, or too new, as after a restore of etcd. */
static bool needs_list(const json_t *status)
{
    const json_t *cause;
    size_t index;

    json_array_foreach(json_object_get(json_object_get(status, "details"), "causes"), index, cause)
        if (json_has_text(cause, "reason", "ResourceVersionTooLarge"))
            return true;
    return json_integer_value(json_object_get(status, "code")) == 410;
}

static void on_opened(void *context)
{
    struct kube_mirror *mirror = context;

    if (TAKE(mirror->is_failing, false))
        log_message("following %s again", mirror->resource);
    mirror->opened_ns = clock_ns(CLOCK_MONOTONIC);
}

/* What a broken event said is unknown, so it costs a list too. */
static void break_off(struct kube_mirror *mirror, const json_t *status, bool is_status)
{
    const json_int_t seconds = json_integer_value(
        json_object_get(json_object_get(status, "details"), "retryAfterSeconds"));

    if (!is_status || needs_list(status))
        start_afresh(mirror);
    http_cancel(TAKE_PTR(mirror->transfer));
    fail(mirror, json_text(status, "message") ?: "a broken event",
         (unsigned)MIN(MAX(seconds, 0), WATCH_SECONDS));
}

static void on_line(void *context, const char *line)
{
    struct kube_mirror *mirror = context;
    AUTO_JSON json_t *event = json_loads(line, JSON_ALLOW_NUL, NULL);
    json_t *object = json_object_get(event, "object");
    const bool is_status = json_has_text(event, "type", "ERROR");

    if (is_status || !version_of(object)) {
        break_off(mirror, object, is_status);
        return;
    }
    mirror->failures = 0;
    wait_for(mirror, SILENCE_NS);
    string_set(&mirror->version, kube_meta(object, "resourceVersion"));
    if (json_has_text(event, "type", "BOOKMARK"))
        return;
    mirror->revision +=
        store(mirror, mirror->objects, object, !json_has_text(event, "type", "DELETED"));
    if (!mirror->is_urgent || mirror->is_urgent(mirror->context, object))
        mirror->changed(mirror->context);
}

/* Returns the object of a good response. After any other, the next attempt is set. */
static json_t *decode(struct kube_mirror *mirror, const struct http_response *response)
{
    json_t *object = NULL;
    struct error error;
    const int result = kube_api_decode(response, &object, &error);

    if (result == 0)
        return object;

    AUTO_JSON json_t *status = json_loadb(response->body, response->size, 0, NULL);
    if (result == -ESTALE || needs_list(status))
        start_afresh(mirror);
    fail(mirror, error.text, response->retry_after);
    return NULL;
}

static void on_watch_end(void *context, int result, const struct http_response *response,
                         const struct error *error)
{
    struct kube_mirror *mirror = context;

    mirror->transfer = NULL;
    if (result < 0) {
        fail(mirror, error->text, 0);
    } else if (response->status / 100 != 2) {
        json_decref(decode(mirror, response));
    } else if (clock_ns(CLOCK_MONOTONIC) - mirror->opened_ns < SHORTEST_WATCH_NS) {
        fail(mirror, "the watch ended at once", 0);
    } else {
        mirror->failures = 0;
        wait_for(mirror, 0);
    }
}

/* The copy changes only with the last page: half a list would look like many deletions. */
static void on_page(void *context, int result, const struct http_response *response,
                    const struct error *error)
{
    struct kube_mirror *mirror = context;
    json_t *object;
    size_t index;

    mirror->transfer = NULL;
    if (result < 0) {
        fail(mirror, error->text, 0);
        return;
    }

    AUTO_JSON json_t *page = decode(mirror, response);
    if (!page)
        return;
    if (!version_of(page)) {
        fail(mirror, "the API server's list has no version", 0);
        return;
    }
    json_array_foreach(json_object_get(page, "items"), index, object)
        store(mirror, mirror->listed, object, true);
    wait_for(mirror, 0);

    const char *token = kube_meta(page, "continue");
    free(mirror->next_page);
    mirror->next_page = token && *token ? evhttp_uriencode(token, -1, false) : NULL;
    if (mirror->next_page)
        return;
    json_decref(mirror->objects);
    mirror->objects = TAKE_PTR(mirror->listed);
    mirror->revision++;
    string_set(&mirror->version, kube_meta(page, "resourceVersion"));
    mirror->changed(mirror->context);
}

/* It names no version: a cache that lags could give one from before a lockdown. */
static void list(struct kube_mirror *mirror, const char *collection)
{
    AUTO_FREE char *path =
        xasprintf("%s&limit=%d&continue=%s", collection, PAGE_OBJECTS, mirror->next_page ?: "");
    const struct kube_request request = {
        .path = path,
        .accept = mirror->is_metadata_only ? AS_METADATA("PartialObjectMetadataList") : NULL,
        .seconds = LIST_SECONDS,
    };

    if (!mirror->listed)
        mirror->listed = json_object();
    mirror->transfer = kube_api_start(mirror->api, &request,
                                      &(struct http_handler){.done = on_page, .context = mirror});
}

static const char *object_type(const struct kube_mirror *mirror)
{
    return mirror->is_metadata_only ? AS_METADATA("PartialObjectMetadata") : NULL;
}

static void watch(struct kube_mirror *mirror, const char *collection)
{
    const unsigned seconds = WATCH_SECONDS + arc4random_uniform(WATCH_SECONDS);
    AUTO_FREE char *path =
        xasprintf("%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%u&resourceVersion=%s",
                  collection, seconds, mirror->version);
    const struct kube_request request = {
        .path = path, .accept = object_type(mirror), .seconds = seconds + WATCH_GRACE_SECONDS};

    mirror->transfer = kube_api_start(
        mirror->api, &request, &(struct http_handler){on_opened, on_line, on_watch_end, mirror});
    wait_for(mirror, SILENCE_NS);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct kube_mirror *mirror = context;
    AUTO_FREE char *path = path_of(mirror, mirror->namespace);
    AUTO_FREE char *collection = xasprintf("%s?fieldSelector=%s&labelSelector=%s", path,
                                           mirror->selector ?: "", mirror->labels ?: "");

    (void)fd, (void)what;
    http_cancel(TAKE_PTR(mirror->transfer));
    if (mirror->version)
        watch(mirror, collection);
    else
        list(mirror, collection);
}

void kube_mirror_start(struct kube_mirror *mirror)
{
    mirror->timer = evtimer_new(mirror->api->loop, on_timer, mirror);
    wait_for(mirror, 0);
}

void kube_mirror_stop(struct kube_mirror *mirror)
{
    http_cancel(mirror->transfer);
    if (mirror->timer)
        event_free(mirror->timer);
    start_afresh(mirror);
    json_decref(mirror->objects);
    free(mirror->selector);
}

const json_t *kube_mirror_find(const struct kube_mirror *mirror, const char *namespace,
                               const char *name)
{
    AUTO_FREE char *key = key_of(namespace, name);

    return json_object_get(mirror->objects, key);
}

const json_t *kube_mirror_fetch(struct kube_mirror *mirror, const char *namespace, const char *name)
{
    if (!kube_is_name(name) || (namespace && !kube_is_name(namespace)))
        return NULL;
    if (clock_ns(CLOCK_MONOTONIC) < mirror->not_before_ns)
        return kube_mirror_find(mirror, namespace, name);

    AUTO_FREE char *collection = path_of(mirror, namespace);
    AUTO_FREE char *path = xasprintf("%s/%s", collection, name);
    AUTO_FREE char *key = key_of(namespace, name);
    AUTO_JSON json_t *object = NULL;
    unsigned retry_after = 0;
    struct error error;
    const struct kube_request request = {
        .path = path, .accept = object_type(mirror), .retry_after = &retry_after};
    const int result = kube_api_call(mirror->api, &request, &object, &error);

    if (result == 0) {
        mirror->revision += store(mirror, mirror->objects, object, true);
        store(mirror, mirror->listed, object, true);
    } else if (result == -ENOENT) {
        mirror->revision += json_object_del(mirror->objects, key) == 0;
        json_object_del(mirror->listed, key);
    } else {
        log_message("cannot get %s: %s", path, error.text);
        mirror->not_before_ns = clock_ns(CLOCK_MONOTONIC) + retry_after * NS_PER_SECOND;
    }
    return json_object_get(mirror->objects, key);
}
