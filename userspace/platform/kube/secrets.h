/* What the webhook and the node's agent agree on, for pods whose requests are inspected. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Values are in Secrets beside the policies, which have this label as "true", and the annotation.
 */
#define KUBE_SECRET "egressctl/secret"
#define KUBE_SECRET_NAMESPACES "egressctl/namespaces"
#define KUBE_SECRET_SELECTOR "egressctl%2Fsecret%3Dtrue"

/*
 * A pod's annotation: the note of platform/placeholders.h, with "secrets": {NAME: SECRET}. The
 * pod's owner can change it, so it gives no right to a value.
 */
#define KUBE_PLACEHOLDERS "egressctl/placeholders"

/* A pod that has this volume trusts its sandbox's authority. */
#define KUBE_TRUST_VOLUME "egressctl-trust"
#define KUBE_TRUST_PROGRAM "egressctl-trust"

/* As "true" on a pod or its namespace, it asks for that whatever the policy is. */
#define KUBE_TRUST "egressctl/trust"

bool kube_pod_trusts(const json_t *pod);

/* NULL if it has none that can be read. */
json_t *kube_pod_placeholders(const json_t *pod);

/* Its metadata is enough. */
bool kube_secret_is_bound(const json_t *secret, const char *namespace);

struct kube_value {
    char *text;
    char *secret; /* the name of the Secret that has it */
};

/*
 * The key `name` in the one of `secrets`, an array, that has it and is bound to `namespace`. Fails
 * as secret_take() does, and says nothing of the Secrets of other namespaces.
 */
int kube_secrets_find(const json_t *secrets, const char *namespace, const char *name,
                      struct kube_value *value, struct error *error);
void kube_value_clear(struct kube_value *value);
