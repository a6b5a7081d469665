/*
 * What the node's agent shares with the CNI plugin. A connection to the agent carries one JSON
 * object each way. A request has "command", and a reply is {"result": {...}} or {"error": MESSAGE}.
 *
 *   add, check   "namespace", "pod", "uid", "netns", "id" (the runtime's, of the pod's sandbox) and
 *                "picks" (whether the runtime saw KUBE_POLICY among the pod's annotations)
 *   ready        succeeds once the plugin is chained and the daemon answers; gives "resolver",
 *                and with "namespace" and "pod", any "hostAliases" of that pod
 *   uninstall    frees the node; see uninstall.h
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define KUBE_SOCKET "/run/egressctl/kubernetes.sock"

/* {NAMESPACE: whether it has opted in}, for the plugin to go by while the agent is down. */
#define KUBE_NAMESPACES_FILE "/var/lib/egressctl/namespaces.json"

#define KUBE_PLUGIN "egressctl-cni"
#define KUBE_ANNOTATIONS_CAPABILITY "io.kubernetes.cri.pod-annotations"

/* The labels of a namespace. The first is also a pod's annotation. */
#define KUBE_POLICY "egressctl/policy"
#define KUBE_CEILING "egressctl/ceiling"
#define KUBE_MODE "egressctl/mode"

/* The annotation by which the webhook marks a pod of a namespace that has opted in. */
#define KUBE_SELECTED "egressctl/selected"

/* Labels of a sandbox. The first marks it as an agent's. */
#define KUBE_UID_LABEL "pod_uid"
#define KUBE_RUNTIME_ID_LABEL "pod_sandbox"

/* Returns -EPERM if the agent refused, and another negative errno if it gave no answer. */
int kube_call(const json_t *request, json_t **result, struct error *error);

/* Write and read one message on a blocking socket. The second returns NULL if there is none. */
int kube_send(int fd, const json_t *message);
json_t *kube_receive(int fd);

/* Whether `name` has only the characters of an object's name, and so is safe in a path. */
bool kube_is_name(const char *name);
