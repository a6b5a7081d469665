/* The labels that a pod's sandbox gets from the pod and its namespace. */
#pragma once

#include "api/messages.h"

/* Marks a sandbox that is there only for a lockdown, in a namespace that has not opted in. */
#define KUBE_LOCKDOWN_ONLY "egressctl/lockdown-only"

/* Whether this pod or namespace has the lockdown label, with any value that is not a plain no. */
bool kube_asks_for_lockdown(const json_t *object);

/* Which of the two asks for it, in words, or NULL. The caller frees it. */
char *kube_lockdown_cause(const json_t *namespace, const json_t *pod);

/*
 * egressctl's own labels come first, then the namespace's, then the pod's. No label of a pod passes
 * for one of the first two, or takes its place. Those that do not fit are in `omitted_labels`.
 */
struct api_relabel kube_labels_make(const json_t *namespace, const json_t *pod,
                                    bool is_lockdown_only);

void kube_labels_clear(struct api_relabel *labels);

/* Whether the sandbox with this summary has them. */
bool kube_labels_are_set(const struct api_relabel *labels, const json_t *summary);

/* Whether it has that one of egressctl's own. */
bool kube_labels_have(const json_t *summary, const char *key);
