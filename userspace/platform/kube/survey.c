#include "platform/kube/survey.h"

#include <sha2.h>

#include "base/alloc.h"
#include "events/text.h"
#include "platform/kube/bucket.h"
#include "platform/kube/call.h"

#define SETTLING_NS NS_PER_SECOND
#define SLICE_NS (10 * NS_PER_MS)
#define REST_NS (20 * NS_PER_MS)

/* The wait also lets a tool that applies a namespace first go on to its policy. */
#define JITTER_MS 6000U
#define SPACING_NS (500 * NS_PER_MS)

/* The API server deletes an Event after an hour, unless it is set up otherwise. */
#define RENEWAL_NS (3660 * NS_PER_SECOND)

/* A node that finds the work done leaves it to the one that is doing it. */
static const struct kube_rate needless_requests = {5, 60};

static void wake_in(struct event *timer, uint64_t ns)
{
    const struct timeval pause = clock_timeval(ns);

    evtimer_add(timer, &pause);
}

static void set_due(json_t *fault, uint64_t ns)
{
    const uint64_t due = clock_ns(CLOCK_BOOTTIME) + ns + arc4random_uniform(JITTER_MS) * NS_PER_MS;

    json_object_set_new(fault, "due", json_integer((json_int_t)due));
}

static void note(const struct kube_survey *survey, json_t *faults, enum kube_notice notice,
                 const json_t *object, const char *message)
{
    const char *home = kube_meta(object, "namespace");
    AUTO_FREE char *identity = xasprintf("%s %s %s", kube_meta(object, "uid") ?: "",
                                         kube_meta(object, "resourceVersion") ?: "", message);
    char digest[SHA256_DIGEST_STRING_LENGTH];
    AUTO_FREE char *name = xasprintf(
        "egressctl-%.24s", SHA256Data((const uint8_t *)identity, strlen(identity), digest));
    json_t *fault = json_incref(json_object_get(survey->faults, name));

    if (!fault) {
        /* A namespace's Event goes into that namespace, where its users look. */
        fault = json_pack("{s:s, s:i, s:o, s:{s:s, s:s, s:s, s:s, s:s*}}", "name", name, "notice",
                          notice, "message", text_to_json(message), "object", "apiVersion", "v1",
                          "kind", home ? "ConfigMap" : "Namespace", "namespace",
                          home ?: kube_meta(object, "name"), "name", kube_meta(object, "name"),
                          "uid", kube_meta(object, "uid"));
        set_due(fault, 0);
    }
    json_object_set_new(faults, name, fault);
}

static void look_at_configmap(struct kube_survey *survey, json_t *faults, const json_t *configmap)
{
    const struct kube_reading *reading =
        kube_library_read(survey->library, kube_meta(configmap, "name"));
    struct error error;

    if (reading->fault)
        note(survey, faults, KUBE_POLICY_INVALID, configmap, reading->fault);
    else if (kube_reading_check_names(reading, survey->library->configmaps, &error) < 0)
        note(survey, faults, KUBE_POLICY_AMBIGUOUS, configmap, error.text);
}

static void look_at_label(struct kube_survey *survey, json_t *faults, const json_t *namespace,
                          const char *label)
{
    const char *name = kube_label(namespace, label);
    struct error error;

    if (!name || kube_meta(namespace, "deletionTimestamp") ||
        kube_bundle_text(survey->library->configmaps, name, &error))
        return;

    AUTO_FREE char *message = xasprintf("the label %s names no policy: %s", label, error.text);
    note(survey, faults, KUBE_POLICY_INVALID, namespace, message);
}

static uint64_t revision_of(const struct kube_survey *survey)
{
    return survey->library->configmaps->revision + survey->namespaces->revision + 1;
}

/* The library keeps what it has compiled, so a look that runs out of time can start again. */
static void on_look(evutil_socket_t fd, short what, void *context)
{
    struct kube_survey *survey = context;
    const uint64_t until_ns = clock_ns(CLOCK_BOOTTIME) + SLICE_NS;
    const uint64_t compilations = survey->library->compilations;
    AUTO_JSON json_t *faults = json_object();
    const char *key;
    json_t *object;

    (void)fd, (void)what;
    json_object_foreach(survey->library->configmaps->objects, key, object) {
        if (survey->library->compilations != compilations && clock_ns(CLOCK_BOOTTIME) > until_ns) {
            wake_in(survey->look, REST_NS);
            return;
        }
        if (kube_bundle_is_meant(object))
            look_at_configmap(survey, faults, object);
    }
    json_object_foreach(survey->namespaces->objects, key, object) {
        look_at_label(survey, faults, object, KUBE_POLICY);
        look_at_label(survey, faults, object, KUBE_CEILING);
    }
    json_decref(TAKE(survey->faults, json_incref(faults)));
    survey->revision = revision_of(survey);
    wake_in(survey->post, SPACING_NS);
}

static void finish(struct kube_survey *survey, int code, bool was_needless)
{
    AUTO_JSON json_t *fault = TAKE_PTR(survey->fault);

    survey->transfer = NULL;
    if (code != -EAGAIN)
        set_due(fault, RENEWAL_NS);
    if (was_needless)
        kube_bucket_take(&survey->bucket, needless_requests, clock_ns(CLOCK_BOOTTIME));
    wake_in(survey->post, SPACING_NS);
}

static void on_posted(void *context, int result, const struct http_response *response,
                      const struct error *error)
{
    struct kube_survey *survey = context;
    const int code = kube_notices_settle(survey->notices, result, response, error);

    finish(survey, code, code < 0);
}

static void on_got(void *context, int result, const struct http_response *response,
                   const struct error *error)
{
    struct kube_survey *survey = context;
    const int code = kube_notices_settle(survey->notices, result, response, error);

    if (code == 0 || code == -EAGAIN) {
        finish(survey, code, true);
        return;
    }

    json_t *fault = survey->fault, *object = json_object_get(fault, "object");
    AUTO_FREE char *path =
        xasprintf("/api/v1/namespaces/%s/events", json_text(object, "namespace"));
    AUTO_JSON json_t *event =
        kube_notices_describe(survey->notices, (enum kube_notice)json_number_at(fault, "notice"),
                              object, json_text(fault, "name"), json_text(fault, "message"));

    survey->transfer =
        kube_api_start(survey->notices->api, &(struct kube_request){path, .body = event},
                       &(struct http_handler){.done = on_posted, .context = survey});
}

/* Of those that are due, the newest goes first: the others are likelier to have been told. */
static json_t *choose(const struct kube_survey *survey, uint64_t now, uint64_t *due_ns)
{
    const char *name;
    json_t *fault, *best = NULL;

    *due_ns = 0;
    json_object_foreach(survey->faults, name, fault) {
        const json_int_t due = json_number_at(fault, "due");

        if ((uint64_t)due > now)
            *due_ns = clock_earlier(*due_ns, (uint64_t)due);
        else if (due > json_number_at(best, "due"))
            best = fault;
    }
    return best;
}

static void on_post(evutil_socket_t fd, short what, void *context)
{
    struct kube_survey *survey = context;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    uint64_t due_ns =
        MAX(survey->notices->paused_until_ns, kube_bucket_due(survey->bucket, needless_requests));

    (void)fd, (void)what;
    if (survey->transfer)
        return;
    survey->fault = due_ns > now ? NULL : json_incref(choose(survey, now, &due_ns));
    if (!survey->fault) {
        if (due_ns)
            wake_in(survey->post, due_ns - now);
        return;
    }

    AUTO_FREE char *path =
        xasprintf("/api/v1/namespaces/%s/events/%s",
                  json_text(json_object_get(survey->fault, "object"), "namespace"),
                  json_text(survey->fault, "name"));
    survey->transfer = kube_api_start(survey->notices->api, &(struct kube_request){.path = path},
                                      &(struct http_handler){.done = on_got, .context = survey});
}

void kube_survey_wake(struct kube_survey *survey)
{
    if (!survey->look) {
        survey->look = evtimer_new(survey->notices->api->loop, on_look, survey);
        survey->post = evtimer_new(survey->notices->api->loop, on_post, survey);
    }
    if (survey->revision != revision_of(survey) && !evtimer_pending(survey->look, NULL))
        wake_in(survey->look, SETTLING_NS);
}

void kube_survey_clear(struct kube_survey *survey)
{
    http_cancel(survey->transfer);
    if (survey->look) {
        event_free(survey->look);
        event_free(survey->post);
    }
    json_decref(survey->faults);
    json_decref(survey->fault);
}
