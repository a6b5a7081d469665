/* Edits CNI network configuration lists. Each function that returns one gives a new reference. */
#pragma once

#include "base/json.h"

#define KUBE_CHAINED "00-egressctl.conflist"

/* A file's content as a list, even if it has one plugin alone. NULL if it is no network. */
json_t *kube_conflist_of(const json_t *file);

bool kube_conflist_is_chained(const json_t *list);
void kube_conflist_unchain(json_t *list);

/*
 * Multus delegates to the first file of another name, which may be the copy. Chained as it is, it
 * would call itself without end, so it is given the network at `path` in the copy's place.
 */
bool kube_conflist_delegates_to_copy(const json_t *list);
void kube_conflist_redelegate(json_t *list, const char *path, const json_t *network);

/*
 * The network with the plugin, and with whatever others have added to, changed in or removed from
 * the `present` copy, which may be NULL. Where the network has changed a plugin too, it wins.
 */
json_t *kube_conflist_merge(const json_t *network, const json_t *present);

/* Ignores the order of the plugins, since each installer moves its own to the end. */
bool kube_conflist_is_current(const json_t *present, const json_t *merged);
