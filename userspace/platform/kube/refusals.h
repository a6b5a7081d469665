/*
 * The pods that no policy could hold. The chart's admission.yaml refuses the same ones at the API
 * server, but a cluster may lack it, and a pod may be older than it.
 */
#pragma once

#include "platform/kube/api.h"

/* A namespace's label. With "true", an init container that runs to its end may have NET_ADMIN. */
#define KUBE_MESH "egressctl/mesh"

/* Lists the handlers of the RuntimeClasses that can be enforced, with spaces between them. */
#define KUBE_HANDLERS_VARIABLE "EGRESSCTL_RUNTIME_HANDLERS"

/* -EPERM, with the cause and the remedy, if a container could leave the pod's sandbox. */
int kube_refusals_check(const json_t *namespace, const json_t *pod, struct error *error);

/* The pod's RuntimeClass, or NULL. */
const char *kube_runtime_class(const json_t *pod);

/* Blocks. The caller frees `handler`. */
int kube_runtime_fetch(const struct kube_api *api, const char *class, char **handler,
                       struct error *error);

/* -EPERM unless KUBE_HANDLERS_VARIABLE lists the handler. */
int kube_runtime_check(const char *class, const char *handler, struct error *error);

/* Whether the first init container has the wait container's name. */
bool kube_has_wait_container(const json_t *pod);
