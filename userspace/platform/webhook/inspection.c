#include "platform/webhook/inspection.h"

#include "base/alloc.h"
#include "base/placeholder.h"
#include "events/text.h"
#include "platform/git_credentials.h"
#include "platform/kube/node.h"
#include "platform/kube/secrets.h"
#include "platform/placeholders.h"
#include "platform/webhook/trust.h"
#include "platform/webhook/variables.h"
#include "policy/request.h"
#include "policy/secrets.h"

struct choosing {
    const struct webhook_admission *admission;
    const json_t *secrets;
    json_t *origins; /* the name of each one's Secret */
    struct strings absent;
};

static void choosing_clear(struct choosing *choosing)
{
    json_decref(choosing->origins);
    strings_clear(&choosing->absent);
}

static int read_value(void *context, const char *name, char **placeholder, struct error *error)
{
    struct choosing *choosing = context;
    CLEANUP(kube_value_clear) struct kube_value value = {0};
    const int result = kube_secrets_find(
        choosing->secrets, kube_meta(choosing->admission->namespace, "name"), name, &value, error);

    if (result < 0)
        return result;
    *placeholder = placeholder_make(name, value.text);
    json_object_set_new(choosing->origins, name, json_string(value.secret));
    return 0;
}

static void leave_out(void *context, const char *name, int code, const struct error *error)
{
    struct choosing *choosing = context;
    AUTO_FREE char *warning = xasprintf("%s; it is optional, and is left out", error->text);

    if (code != -ENOENT)
        json_array_append_new(choosing->admission->warnings, text_to_json(warning));
    strings_add(&choosing->absent, name);
}

static void give_placeholders(const struct webhook_admission *admission, const json_t *note)
{
    json_t *container;
    size_t index;

    json_array_foreach(admission->containers, index, container) {
        const json_t *git = webhook_variable(container, GIT_CREDENTIALS_VARIABLE);
        CLEANUP(strings_clear) struct strings environment = {0};

        if (json_text(note, "git") && json_text(git, "value"))
            strings_addf(&environment, GIT_CREDENTIALS_VARIABLE "=%s", json_text(git, "value"));
        placeholders_set(&environment, note);
        webhook_set_variables(container, &environment);
    }
}

/* It replaces any that the pod came with. */
static void write_note(json_t *pod, const json_t *note)
{
    json_t *metadata = json_object_get(pod, "metadata");

    if (!json_object_size(json_object_get(note, "placeholders"))) {
        json_object_del(json_object_get(metadata, "annotations"), KUBE_PLACEHOLDERS);
        return;
    }

    AUTO_FREE char *text = json_dumps(note, JSON_COMPACT);

    if (!json_is_object(json_object_get(metadata, "annotations")))
        json_object_set_new(metadata, "annotations", json_object());
    json_object_set_new(json_object_get(metadata, "annotations"), KUBE_PLACEHOLDERS,
                        json_string(text));
}

static bool asks_for_trust(const struct webhook_admission *admission)
{
    return string_equal(kube_annotation(admission->pod, KUBE_TRUST), "true") ||
           string_equal(kube_label(admission->namespace, KUBE_TRUST), "true");
}

int webhook_inspect_under(const struct webhook_admission *admission, const struct policy *policy,
                          const json_t *secrets, struct error *error)
{
    CLEANUP(choosing_clear) struct choosing choosing = {admission, secrets, json_object(), {0}};
    const struct placeholders_source source = {read_value, leave_out, &choosing};
    AUTO_JSON json_t *note = NULL;

    if (policy_check_signing(policy, false, error) < 0)
        return error_set(error, -ENOTSUP,
                         "the pod's policy has a 'sign', and pods have no key to sign with");

    const int result = placeholders_choose(policy, &source, &note, error);
    if (result < 0)
        return result;
    json_object_set(note, "secrets", choosing.origins);
    write_note(admission->pod, note);
    give_placeholders(admission, note);

    CLEANUP(policy_freep) struct policy *rest = policy_without_secrets(policy, &choosing.absent);

    if (policy_relay_needs(rest).decrypts || asks_for_trust(admission) ||
        kube_pod_trusts(admission->pod))
        webhook_trust(admission);
    return 0;
}

static int list_secrets(const struct webhook_admission *admission, json_t **list,
                        struct error *error)
{
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s/secrets?labelSelector=%s",
                                     admission->home, KUBE_SECRET_SELECTOR);

    return kube_api_call(admission->api, &(struct kube_request){.path = path}, list, error);
}

/* An ephemeral container gets what the pod got, whatever the policy says by now. */
static void follow_pod(const struct webhook_admission *admission)
{
    AUTO_JSON json_t *note = kube_pod_placeholders(admission->pod);

    give_placeholders(admission, note);
    if (kube_pod_trusts(admission->pod))
        webhook_trust_ephemeral(admission);
}

int webhook_inspect(const struct webhook_admission *admission, struct error *error)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    struct policy_secret wanted[POLICY_MAX_SECRETS];
    AUTO_JSON json_t *list = NULL;
    struct kube_choice choice;

    if (admission->is_update) {
        follow_pod(admission);
        return 0;
    }

    int result = kube_pod_choose(admission->namespace, admission->pod, &choice, error) < 0
                     ? -EINVAL
                     : kube_bundle_fetch(admission->api, admission->home, &choice, &policy, error);

    /* The policy may be on its way. The node holds the pod until then. */
    if (result == -EINVAL) {
        json_array_append_new(admission->warnings, text_to_json(error->text));
        write_note(admission->pod, NULL);
        if (asks_for_trust(admission))
            webhook_trust(admission);
        return 0;
    }
    if (result == 0 && policy_list_secrets(policy, wanted))
        result = list_secrets(admission, &list, error);
    return result
               ?: webhook_inspect_under(admission, policy, json_object_get(list, "items"), error);
}
