/*
 * Puts the plugin into the node's pod network. A copy of the network's file, with the plugin added,
 * sorts before it, so nothing is lost when its owner writes it again. Meshes' installers edit the
 * first file that they find, which is then the copy: conflist.h keeps their work.
 */
#pragma once

#include <stdbool.h>
#include <time.h>

#include "base/error.h"

#define KUBE_NETWORKS "/etc/cni/net.d"

struct kube_chain {
    const char *directory;

    bool is_written; /* the copy has been in place */
    bool was_unreadable;
    bool has_yielded; /* to a program that keeps removing the copy */
    unsigned repairs; /* since `first_repair` */
    time_t first_repair;
};

/* Copies the plugin from beside this program to the node. */
int kube_chain_install_plugin(struct error *error);

/*
 * Writes the copy unless it is current, or another program keeps undoing it. -ENOENT while the node
 * has no network. `now` is in seconds, on a monotonic clock.
 */
int kube_chain_update(struct kube_chain *chain, time_t now, struct error *error);

/*
 * First gives the network's own file what others have done to the copy. The plugin's program stays,
 * since a runtime may call it to delete the pods that it added.
 */
int kube_chain_remove(const char *directory, struct error *error);
