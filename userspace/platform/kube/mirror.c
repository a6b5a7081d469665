#include "platform/kube/mirror.h"

#include <sys/random.h>

#include "base/alloc.h"
#include "platform/kube/call.h"

#define LIST_SECONDS 60

/* The server ends a watch after this. One that outlasts it has lost its connection in silence. */
#define WATCH_SECONDS 120
#define WATCH_GRACE_SECONDS 15

#define FIRST_PAUSE_MS 250U
#define MAX_DOUBLINGS 4U

static char *key_of(const char *namespace, const char *name)
{
    return xasprintf("%s/%s", namespace ? namespace : "", name ? name : "");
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

/* A late event never undoes what a fetch has found. */
static void store(struct kube_mirror *mirror, json_t *object, bool exists)
{
    AUTO_FREE char *key = key_of(kube_meta(object, "namespace"), kube_meta(object, "name"));
    json_t *metadata = json_object_get(object, "metadata");

    if (version_of(object) < version_of(json_object_get(mirror->objects, key)))
        return;
    json_object_del(metadata, "managedFields");
    if (exists)
        json_object_set_new(
            mirror->objects, key,
            json_pack("{s:O, s:O*, s:O*}", "metadata", metadata, "data",
                      json_object_get(object, "data"), "hostAliases",
                      json_object_get(json_object_get(object, "spec"), "hostAliases")));
    else
        json_object_del(mirror->objects, key);
}

static void resume_at(struct kube_mirror *mirror, const char *version)
{
    free(mirror->version);
    mirror->version = version ? xstrdup(version) : NULL;
}

/* At random within a range, so that the nodes do not all come back at once. */
static void retry_later(struct kube_mirror *mirror)
{
    const unsigned least = FIRST_PAUSE_MS
                           << (mirror->failures < MAX_DOUBLINGS ? mirror->failures : MAX_DOUBLINGS);
    unsigned chance = 0;
    const unsigned ms = least + (getrandom(&chance, sizeof(chance), 0) < 0 ? 0 : chance % least);
    const struct timeval pause = {.tv_sec = ms / 1000, .tv_usec = (long)(ms % 1000) * 1000};

    evtimer_add(mirror->retry, &pause);
}

static void fail(struct kube_mirror *mirror, const struct error *error)
{
    log_message("cannot follow %s: %s", mirror->resource, error->text);
    retry_later(mirror);
    mirror->failures++;
}

static void on_opened(void *context)
{
    struct kube_mirror *mirror = context;

    if (mirror->failures)
        log_message("following %s again", mirror->resource);
    mirror->failures = 0;
}

static void on_line(void *context, const char *line)
{
    struct kube_mirror *mirror = context;
    AUTO_JSON json_t *event = json_loads(line, JSON_ALLOW_NUL, NULL);
    json_t *object = json_object_get(event, "object");

    if (!mirror->version)
        return;
    if (json_has_text(event, "type", "ERROR") || !version_of(object)) {
        const char *message = json_text(object, "message");

        log_message("listing %s again: %s", mirror->resource, message ? message : "a broken event");
        resume_at(mirror, NULL);
        http_cancel(TAKE_PTR(mirror->transfer));
        retry_later(mirror);
        return;
    }
    resume_at(mirror, kube_meta(object, "resourceVersion"));
    if (json_has_text(event, "type", "BOOKMARK"))
        return;
    store(mirror, object, !json_has_text(event, "type", "DELETED"));
    mirror->changed(mirror->context);
}

static void on_watch_end(void *context, int result, const struct http_response *response,
                         const struct error *error)
{
    struct kube_mirror *mirror = context;
    AUTO_JSON json_t *unused = NULL;
    struct error refusal;

    mirror->transfer = NULL;
    if (result < 0) {
        fail(mirror, error);
    } else if (response->status / 100 == 2) {
        retry_later(mirror);
    } else {
        kube_api_decode(response, &unused, &refusal);
        resume_at(mirror, NULL);
        fail(mirror, &refusal);
    }
}

static void on_listed(void *context, int result, const struct http_response *response,
                      const struct error *error)
{
    struct kube_mirror *mirror = context;
    AUTO_JSON json_t *list = NULL;
    struct error refusal;
    json_t *object;
    size_t index;

    mirror->transfer = NULL;
    if (result < 0 || kube_api_decode(response, &list, &refusal) < 0) {
        fail(mirror, result < 0 ? error : &refusal);
        return;
    }
    json_decref(mirror->objects);
    mirror->objects = json_object();
    json_array_foreach(json_object_get(list, "items"), index, object)
        store(mirror, object, true);
    resume_at(mirror, kube_meta(list, "resourceVersion"));
    evtimer_add(mirror->retry, &(struct timeval){0});
    mirror->changed(mirror->context);
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    struct kube_mirror *mirror = context;
    const struct http_handler lister = {.done = on_listed, .context = mirror};
    const struct http_handler watcher = {on_opened, on_line, on_watch_end, mirror};
    AUTO_FREE char *path = path_of(mirror, mirror->namespace);
    AUTO_FREE char *list =
        xasprintf("%s?fieldSelector=%s", path, mirror->selector ? mirror->selector : "");

    (void)fd, (void)what;
    if (!mirror->version) {
        mirror->transfer = kube_api_start(mirror->api, list, NULL, LIST_SECONDS, &lister);
        return;
    }

    AUTO_FREE char *watch =
        xasprintf("%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=%s",
                  list, WATCH_SECONDS, mirror->version);
    mirror->transfer =
        kube_api_start(mirror->api, watch, NULL, WATCH_SECONDS + WATCH_GRACE_SECONDS, &watcher);
}

void kube_mirror_start(struct kube_mirror *mirror)
{
    mirror->retry = evtimer_new(mirror->api->loop, on_retry, mirror);
    evtimer_add(mirror->retry, &(struct timeval){0});
}

void kube_mirror_stop(struct kube_mirror *mirror)
{
    http_cancel(mirror->transfer);
    if (mirror->retry)
        event_free(mirror->retry);
    json_decref(mirror->objects);
    free(mirror->version);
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

    AUTO_FREE char *collection = path_of(mirror, namespace);
    AUTO_FREE char *path = xasprintf("%s/%s", collection, name);
    AUTO_FREE char *key = key_of(namespace, name);
    AUTO_JSON json_t *object = NULL;
    struct error error;
    const int result = kube_api_get(mirror->api, path, &object, &error);

    if (result == 0)
        store(mirror, object, true);
    else if (result == -ENOENT)
        json_object_del(mirror->objects, key);
    else
        log_message("cannot get %s: %s", path, error.text);
    return json_object_get(mirror->objects, key);
}
