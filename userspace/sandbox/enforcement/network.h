/* Joins a sandbox to its network namespace: its resolver, and the addresses that are local. */
#pragma once

#include "sandbox/sandbox.h"

/* For a `netns_inode` that was lost: the namespace is the one that the sandbox's guards lead to. */
#define NETNS_INODE_UNKNOWN UINT64_MAX

/*
 * Opens the namespace and changes nothing in it. Needs the spec and the slot. When `netns_inode` is
 * set already, it accepts no other namespace.
 */
int network_find(struct sandbox *sandbox, struct error *error);

/* Finds it first if need be. What is set up by the time of a failure stays until network_close().
 */
int network_open(struct sandbox *sandbox, struct error *error);

/* Lets go of the namespace. Enforcement goes on, and lookups fail. */
void network_close(struct sandbox *sandbox);

/* Starts the resolver on the listeners in `sandbox->network`. Closes them if it fails. */
int network_serve_lookups(struct sandbox *sandbox, struct error *error);
