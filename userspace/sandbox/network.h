/* Joins a sandbox to its network namespace: its resolver, and the addresses that are local. */
#pragma once

#include "sandbox/sandbox.h"

/*
 * Needs the spec and the slot. When `netns_inode` is set already, it accepts no other namespace.
 * What it has set up by the time of a failure stays until network_close().
 */
int network_open(struct sandbox *sandbox, struct error *error);

/* Lets go of the namespace. Enforcement goes on, and lookups fail. */
void network_close(struct sandbox *sandbox);
