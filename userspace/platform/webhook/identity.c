#include "platform/webhook/identity.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/clock.h"
#include "base/strings.h"
#include "platform/webhook/certificate.h"

#define RENEWAL_DAYS 120

/* For every API server to learn of a new caBundle. */
#define GRACE_NS (5 * NS_PER_SECOND)

static const struct timeval at_once = {0}, soon = {.tv_sec = 1}, later = {.tv_sec = 3600};

/* Mutating webhooks run in the order of these names, and the last can put its container first. */
static const struct {
    const char *resource, *name;
} configurations[] = {
    {"mutatingwebhookconfigurations", "zz-egressctl"},
    {"validatingwebhookconfigurations", "egressctl"},
};

/* What the Secret holds. The bundle has the certificate, and the one before it. */
struct credentials {
    char *certificate, *key, *bundle;
};

static void credentials_clear(struct credentials *credentials)
{
    free(credentials->certificate);
    free(credentials->key);
    free(credentials->bundle);
}

static json_t *encode(const char *text)
{
    AUTO_FREE char *encoded = base64_encode(text, strlen(text));

    return json_string(encoded);
}

static char *decode(const char *encoded)
{
    size_t size;

    return encoded ? base64_decode(encoded, strlen(encoded), &size) : NULL;
}

/* Takes `value`. Fails if the object has changed since it was read. */
static int change(const struct webhook_identity *identity, const char *path, const json_t *object,
                  const char *member, json_t *value, struct error *error)
{
    AUTO_JSON json_t *changed = NULL;
    AUTO_JSON json_t *patch = json_pack("{s:{s:s}, s:o}", "metadata", "resourceVersion",
                                        kube_meta(object, "resourceVersion") ?: "0", member, value);

    return kube_api_call(identity->api,
                         &(struct kube_request){.path = path, .method = "PATCH", .body = patch},
                         &changed, error);
}

static int load_or_renew(const struct webhook_identity *identity, struct credentials *held,
                         struct error *error)
{
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s/secrets/" WEBHOOK_NAME, identity->home);
    AUTO_JSON json_t *secret = NULL;
    int result = kube_api_call(identity->api, &(struct kube_request){.path = path}, &secret, error);

    if (result < 0)
        return result;

    const json_t *data = json_object_get(secret, "data");
    held->certificate = decode(json_text(data, "tls.crt"));
    held->key = decode(json_text(data, "tls.key"));
    held->bundle = decode(json_text(data, "ca.crt"));
    if (webhook_certificate_lasts(held->certificate, held->key, identity->host, RENEWAL_DAYS) &&
        held->bundle && strstr(held->bundle, held->certificate))
        return 0;

    /* The other replica may serve the stored one. If the Secret was emptied, it serves ours. */
    const bool is_valid =
        webhook_certificate_lasts(held->certificate, held->key, identity->host, 0);
    AUTO_FREE char *earlier = xasprintf(
        "%s%s", identity->served ?: "",
        is_valid && !string_equal(held->certificate, identity->served) ? held->certificate : "");

    credentials_clear(held);
    *held = (struct credentials){0};
    result = webhook_certificate_make(identity->host, &held->certificate, &held->key, error);
    if (result < 0)
        return result;
    held->bundle = xasprintf("%s%s", held->certificate, earlier);
    return change(identity, path, secret, "data",
                  json_pack("{s:o, s:o, s:o}", "tls.crt", encode(held->certificate), "tls.key",
                            encode(held->key), "ca.crt", encode(held->bundle)),
                  error);
}

struct configuration {
    char *path;
    json_t *object;
};

static int publish(const struct webhook_identity *identity,
                   const struct configuration *configuration, const char *bundle,
                   struct error *error)
{
    const json_t *present = json_object_get(configuration->object, "webhooks");
    AUTO_JSON json_t *wanted = json_deep_copy(present);
    json_t *webhook;
    size_t index;

    json_array_foreach(wanted, index, webhook)
        json_object_set_new(json_object_get(webhook, "clientConfig"), "caBundle", encode(bundle));
    return !wanted || json_equal(wanted, present)
               ? 0
               : change(identity, configuration->path, configuration->object, "webhooks",
                        TAKE_PTR(wanted), error);
}

/* -EINPROGRESS while the earlier certificate is still the one to serve. */
static int take_up(struct webhook_identity *identity, const struct credentials *held,
                   struct error *error)
{
    const uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

    if (string_equal(identity->served, held->certificate))
        return 0;
    if (!string_equal(identity->next, held->certificate)) {
        string_set(&identity->next, held->certificate);
        identity->next_since_ns = now_ns;
    }
    if (identity->served && strstr(held->bundle, identity->served) &&
        now_ns - identity->next_since_ns < GRACE_NS)
        return -EINPROGRESS;

    const int result = webhook_certificate_use(identity->tls, held->certificate, held->key, error);
    if (result == 0) {
        string_set(&identity->served, held->certificate);
        log_message("serving the certificate in the Secret " WEBHOOK_NAME);
    }
    return result;
}

/* The Secret is read last, so a bundle that is out of date cannot replace a newer one. */
static int mend(struct webhook_identity *identity, struct error *error)
{
    struct configuration found[ARRAY_SIZE(configurations)] = {0};
    CLEANUP(credentials_clear) struct credentials held = {0};
    int result = 0;

    for (size_t i = 0; i < ARRAY_SIZE(found) && result == 0; i++) {
        found[i].path = xasprintf("%s/%s/%s", identity->configurations[i].group,
                                  configurations[i].resource, configurations[i].name);
        result = kube_api_call(identity->api, &(struct kube_request){.path = found[i].path},
                               &found[i].object, error);
        /* One that is missing must not keep the other from working. */
        result = result == -ENOENT ? 0 : result;
    }
    if (result == 0)
        result = load_or_renew(identity, &held, error);
    for (size_t i = 0; i < ARRAY_SIZE(found); i++) {
        if (result == 0)
            result = publish(identity, &found[i], held.bundle, error);
        free(found[i].path);
        json_decref(found[i].object);
    }
    return result < 0 ? result : take_up(identity, &held, error);
}

static void on_round(evutil_socket_t fd, short what, void *context)
{
    struct webhook_identity *identity = context;
    struct error error = {0};
    const int result = mend(identity, &error);

    (void)fd, (void)what;
    /* -EEXIST: the other replica was first. */
    if (result < 0 && result != -EINPROGRESS && result != -EEXIST &&
        strcmp(error.text, identity->defect.text) != 0)
        log_message("cannot keep the certificate current: %s", error.text);
    identity->defect = error;
    evtimer_add(identity->round, result < 0 ? &soon : &later);
}

static void on_change(void *context)
{
    struct webhook_identity *identity = context;

    evtimer_add(identity->round, &at_once);
}

static void follow(struct webhook_identity *identity, struct kube_mirror *mirror, const char *name)
{
    mirror->api = identity->api;
    mirror->selector = xasprintf("metadata.name%%3D%s", name);
    mirror->changed = on_change;
    mirror->context = identity;
    kube_mirror_start(mirror);
}

void webhook_identity_start(struct webhook_identity *identity)
{
    identity->host = xasprintf(WEBHOOK_NAME ".%s.svc", identity->home);
    identity->round = evtimer_new(identity->api->loop, on_round, identity);
    identity->secrets = (struct kube_mirror){
        .group = "/api/v1", .resource = "secrets", .namespace = identity->home, .keep = {"data"}};
    follow(identity, &identity->secrets, WEBHOOK_NAME);
    for (size_t i = 0; i < ARRAY_SIZE(configurations); i++) {
        identity->configurations[i] =
            (struct kube_mirror){.group = "/apis/admissionregistration.k8s.io/v1",
                                 .resource = configurations[i].resource,
                                 .keep = {"webhooks"}};
        follow(identity, &identity->configurations[i], configurations[i].name);
    }
    on_change(identity);
}

void webhook_identity_stop(struct webhook_identity *identity)
{
    if (!identity->round)
        return;
    kube_mirror_stop(&identity->secrets);
    for (size_t i = 0; i < ARRAY_SIZE(configurations); i++)
        kube_mirror_stop(&identity->configurations[i]);
    event_free(identity->round);
    free(identity->host);
    free(identity->served);
    free(identity->next);
}
