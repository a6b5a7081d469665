/* What a running pod lacks for its policy. kube/inspection.h has the declarations. */
#include "base/alloc.h"
#include "platform/kube/node.h"
#include "platform/kube/secrets.h"
#include "policy/request.h"
#include "policy/secrets.h"

/* {"digest", "lack"}. It leaves out the same secrets as the daemon. */
static json_t *review(const struct kube_policy *given, bool trusts, const json_t *held)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    CLEANUP(strings_clear) struct strings absent = {0};
    struct policy_secret secrets[POLICY_MAX_SECRETS];
    struct error error;
    const char *missing = NULL;

    if (policy_unpack(given->packed, &policy, &error) < 0)
        return json_pack("{s:s}", "digest", given->digest);
    for (size_t i = policy_list_secrets(policy, secrets); i-- > 0;) {
        const bool has_it = json_object_get(held, secrets[i].name);

        if (!secrets[i].is_optional)
            missing = has_it ? missing : secrets[i].name;
        else if (!has_it || policy_check_secret_ceiling(policy, secrets[i].name, &error) < 0)
            strings_add(&absent, secrets[i].name);
    }

    CLEANUP(policy_freep) struct policy *rest = policy_without_secrets(policy, &absent);
    json_t *lack = NULL;

    if (policy_check_signing(rest, false, &error) < 0)
        lack =
            json_string("the policy has a 'sign', and pods have no key to sign with; requests to "
                        "those hosts fail until it is removed and the pod is created again");
    else if (!trusts && policy_relay_needs(rest).decrypts)
        lack = json_string("the policy inspects TLS, and the pod was given no authority to trust; "
                           "it cannot reach those names until it is created again");
    else if (missing)
        lack = json_sprintf("the pod has no placeholder for the secret %s, and cannot use it until "
                            "it is created again",
                            missing);
    return json_pack("{s:s, s:o*}", "digest", policy_digest(rest), "lack", lack);
}

const char *kube_inspection_review(struct kube_node *node, const json_t *pod,
                                   const struct kube_policy *policy)
{
    struct kube_reviews *reviews = &node->reviews;
    AUTO_JSON json_t *held = kube_supply_names(&node->supply, kube_meta(pod, "uid"));
    AUTO_FREE char *names = json_dumps(held, JSON_SORT_KEYS);
    AUTO_FREE char *key = xasprintf("%s %d %s", policy->digest, kube_pod_trusts(pod), names);
    json_t *found = json_object_get(reviews->current, key) ?: json_object_get(reviews->last, key);

    reviews->current = reviews->current ?: json_object();
    found = json_incref(found) ?: review(policy, kube_pod_trusts(pod), held);
    json_object_set_new(reviews->current, key, found);
    if (json_text(found, "lack"))
        kube_notices_raise(&node->notices, KUBE_RESTART_NEEDED, pod, json_text(found, "lack"));
    return json_text(found, "digest");
}

void kube_reviews_end_round(struct kube_reviews *reviews)
{
    json_decref(reviews->last);
    reviews->last = TAKE_PTR(reviews->current);
}

void kube_reviews_clear(struct kube_reviews *reviews)
{
    json_decref(reviews->last);
    json_decref(reviews->current);
}
