#include "platform/kube/supply.h"

#include <sys/prctl.h>

#include "api/client.h"
#include "api/instance.h"
#include "base/alloc.h"
#include "base/secret_read.h"
#include "platform/kube/call.h"
#include "platform/kube/node.h"
#include "platform/kube/secrets.h"

#define RETRY_TICKS 3

/*
 * A delivery is {"secrets": the daemon's list, "version": of the Secrets that it came from}. The
 * names are the daemon's, since a pod's owner could edit its annotation to keep a value.
 */

struct round {
    struct kube_node *node;
    json_t *fetched; /* whole Secrets by name, and null for one that is gone */
    bool is_cut_off; /* so that the node waits for the API server only once */
};

static void round_clear(struct round *round)
{
    json_decref(round->fetched);
}

static void follow_secrets(struct kube_node *node)
{
    struct kube_mirror *secrets = &node->supply.secrets;
    const struct kube_mirror *model = &node->configmaps;

    if (secrets->api)
        return;
    prctl(PR_SET_DUMPABLE, 0);
    *secrets = (struct kube_mirror){.api = model->api,
                                    .group = model->group,
                                    .resource = "secrets",
                                    .namespace = model->namespace,
                                    .labels = KUBE_SECRET_SELECTOR,
                                    .is_metadata_only = true,
                                    .changed = model->changed,
                                    .context = model->context};
    kube_mirror_start(secrets);
}

/* {NAME: its resourceVersion} of those that are bound to the namespace, or null if not known. */
static json_t *bound_versions(const struct kube_mirror *secrets, const char *namespace)
{
    json_t *versions = secrets->objects || !namespace ? json_object() : json_null(), *secret;
    const char *key;

    json_object_foreach(secrets->objects, key, secret)
        if (kube_secret_is_bound(secret, namespace))
            json_object_set_new(versions, kube_meta(secret, "name"),
                                json_string(kube_meta(secret, "resourceVersion")));
    return versions;
}

static bool fetch(struct round *round, const char *name, json_t *secrets)
{
    const struct kube_mirror *mirror = &round->node->supply.secrets;

    if (!json_object_get(round->fetched, name) && !round->is_cut_off) {
        AUTO_FREE char *path =
            xasprintf("/api/v1/namespaces/%s/secrets/%s", mirror->namespace, name);
        AUTO_JSON json_t *secret = NULL;
        struct error error;
        const int result =
            kube_api_call(mirror->api, &(struct kube_request){.path = path}, &secret, &error);

        round->is_cut_off = result < 0 && result != -ENOENT;
        if (!round->is_cut_off)
            json_object_set(round->fetched, name, result == 0 ? secret : json_null());
    }
    return json_array_append(secrets, json_object_get(round->fetched, name)) == 0;
}

static const char *origin_of(const json_t *binding)
{
    const char *source = json_text(binding, "source") ?: "";
    const size_t length = strlen(SECRET_FROM_KUBERNETES);

    return strncmp(source, SECRET_FROM_KUBERNETES, length) == 0 && kube_is_name(source + length)
               ? source + length
               : NULL;
}

/*
 * From the Secret that had it at admission, or else from any that is bound, as after a rename.
 * -EAGAIN if the API server does not answer and nothing says that the last value must go.
 */
static int look_up(struct round *round, const char *namespace, json_t *versions,
                   const json_t *binding, struct kube_value *value, struct error *error)
{
    const char *name = json_text(binding, "name"), *origin = origin_of(binding), *other;
    AUTO_JSON json_t *secrets = json_array();
    json_t *version;

    if (origin && (json_is_null(versions) || json_object_get(versions, origin))) {
        if (!fetch(round, origin, secrets))
            return -EAGAIN;

        const int result = kube_secrets_find(secrets, namespace, name, value, error);
        if (value->secret)
            return result;
        json_array_clear(secrets);
    }
    json_object_foreach(versions, other, version)
        if (!fetch(round, other, secrets))
            return error_set(error, -EIO,
                             "the secret %s: the API server does not give the Secret %s", name,
                             other);
    return kube_secrets_find(secrets, namespace, name, value, error);
}

static void readings_clear(struct api_secrets *readings)
{
    for (size_t i = 0; i < readings->count; i++)
        secret_free(TAKE_PTR(readings->items[i].value));
    fields_clear(api_secrets_fields, readings);
}

static int send_readings(const char *uid, const struct api_secrets *readings, json_t *delivery,
                         struct error *error)
{
    AUTO_JSON json_t *reply = NULL;
    const int result = DAEMON_CALL(&reply, error, "PUT", "sandboxes/%s/secrets", uid,
                                   api_secrets_fields, readings);

    if (result == 0)
        json_object_set(delivery, "secrets", json_object_get(reply, "secrets"));
    return result;
}

static struct api_secrets read_all(struct round *round, const char *namespace, json_t *versions,
                                   const json_t *bindings)
{
    struct api_secrets readings = {0};
    const json_t *binding;
    size_t index;

    json_array_foreach(bindings, index, binding) {
        CLEANUP(kube_value_clear) struct kube_value value = {0};
        const char *name = json_text(binding, "name");
        struct error fault;
        int result = namespace
                         ? look_up(round, namespace, versions, binding, &value, &fault)
                         : error_set(&fault, -ENOENT, "the secret %s: the pod is deleted", name);

        if (result == 0 && strstr(json_text(binding, "placeholder"), value.text))
            result =
                error_set(&fault, -EINVAL, "the secret %s: its Secret holds its placeholder", name);
        if (result != -EAGAIN)
            APPEND(readings.items, readings.count,
                   (struct api_secret){.name = xstrdup(name),
                                       .value = result == 0 ? TAKE_PTR(value.text) : NULL,
                                       .fault = result == 0 ? NULL : xstrdup(fault.text)});
    }
    return readings;
}

/* `namespace` is NULL for a pod that the cluster no longer has. */
static int deliver(struct round *round, const char *uid, const char *namespace, json_t *delivery,
                   struct error *error)
{
    struct kube_supply *supply = &round->node->supply;
    int result = json_object_get(delivery, "secrets")
                     ? 0
                     : send_readings(uid, &(struct api_secrets){0}, delivery, error);

    if (result < 0 || !json_array_size(json_object_get(delivery, "secrets")))
        return result;
    follow_secrets(round->node);

    AUTO_JSON json_t *versions = bound_versions(&supply->secrets, namespace);

    if (json_equal(versions, json_object_get(delivery, "version")))
        return 0;
    json_object_del(delivery, "version");

    CLEANUP(readings_clear)
    struct api_secrets readings =
        read_all(round, namespace, versions, json_object_get(delivery, "secrets"));

    result = send_readings(uid, &readings, delivery, error);
    if (result == 0 && round->is_cut_off)
        return error_set(error, -EAGAIN, "the API server does not give the pod's secrets");
    if (result == 0)
        json_object_set(delivery, "version", versions);
    return result;
}

int kube_supply_pod(struct kube_node *node, const json_t *pod, struct error *error)
{
    CLEANUP(round_clear) struct round round = {.node = node, .fetched = json_object()};
    AUTO_JSON json_t *delivery = json_object();
    const char *uid = kube_meta(pod, "uid");

    if (!kube_pod_trusts(pod))
        return 0;
    /* It starts afresh, since the sandbox may be a new one. */
    json_object_set(node->supply.deliveries, uid, delivery);
    return deliver(&round, uid, kube_meta(pod, "namespace"), delivery, error);
}

static const json_t *find_pod(const struct kube_node *node, const char *uid)
{
    const char *key;
    json_t *pod;

    json_object_foreach(node->pods.objects, key, pod)
        if (string_equal(kube_meta(pod, "uid"), uid))
            return pod;
    return NULL;
}

static void tell_faults(struct kube_node *node, const json_t *pod, const json_t *delivery)
{
    const json_t *secret;
    size_t index;

    json_array_foreach(json_object_get(delivery, "secrets"), index, secret)
        if (pod && json_text(secret, "fault"))
            kube_notices_raise(&node->notices, KUBE_SECRET_UNAVAILABLE, pod,
                               json_text(secret, "fault"));
}

void kube_supply_round(struct kube_node *node, const struct kube_sandboxes *sandboxes)
{
    CLEANUP(round_clear) struct round round = {.node = node, .fetched = json_object()};
    struct kube_supply *supply = &node->supply;
    AUTO_JSON json_t *before = TAKE(supply->deliveries, json_object());
    struct error error;
    const pid_t daemon = instance_daemon(&error);

    if (TAKE(supply->daemon, daemon) != daemon)
        json_object_clear(before);
    supply->ticks_to_retry = 0;
    for (size_t i = 0; i < sandboxes->count; i++) {
        if (sandboxes->items[i].is_stopped)
            continue;

        const char *uid = kube_pod_uid(&sandboxes->items[i]);
        const json_t *pod = find_pod(node, uid);
        json_t *delivery = json_incref(json_object_get(before, uid)) ?: json_object();

        json_object_set_new(supply->deliveries, uid, delivery);
        if (deliver(&round, uid, kube_meta(pod, "namespace"), delivery, &error) < 0)
            supply->ticks_to_retry = RETRY_TICKS;
        tell_faults(node, pod, delivery);
    }
}

json_t *kube_supply_names(const struct kube_supply *supply, const char *uid)
{
    json_t *names = json_object();
    const json_t *secret;
    size_t index;

    json_array_foreach(json_object_get(json_object_get(supply->deliveries, uid), "secrets"), index,
                       secret)
        json_object_set_new(names, json_text(secret, "name"), json_true());
    return names;
}

bool kube_supply_tick(struct kube_supply *supply)
{
    if (supply->ticks_to_retry && --supply->ticks_to_retry == 0)
        return true;
    return supply->secrets.api && instance_daemon(&(struct error){0}) != supply->daemon;
}

void kube_supply_clear(struct kube_supply *supply)
{
    kube_mirror_stop(&supply->secrets);
    json_decref(supply->deliveries);
}
