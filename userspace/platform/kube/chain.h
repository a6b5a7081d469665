/*
 * Puts the plugin into the node's pod network. The network's own file is never edited: a copy with
 * the plugin at its end sorts before it, so nothing is lost when its owner writes it again.
 */
#pragma once

#include "base/error.h"

/* Copies the plugin from beside this program to the node. */
int kube_chain_install_plugin(struct error *error);

/* Writes the copy unless it is current. -ENOENT while the node has no network. */
int kube_chain_update(struct error *error);

/* The plugin itself stays, since a runtime may call it to delete the pods that it added. */
void kube_chain_remove(void);
