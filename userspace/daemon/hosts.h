/*
 * Which entries of a hosts file count for a sandbox: only those that its workload cannot have
 * written. They are kept in its state. For a task that has locked the sandbox.
 */
#pragma once

#include "daemon/sandbox.h"

/* For a new sandbox, before its first process if it has none yet. */
void hosts_take(struct sandbox *sandbox, struct strings *warnings);

/* Reads the host's file again, if the workload is one that can never write it. */
void hosts_refresh(struct sandbox *sandbox, const struct policy *policy);

/* What the sandbox's policy is asked about a name at an address. `name` may be NULL. */
struct policy_target hosts_target(const struct sandbox *sandbox, const char *name,
                                  const struct address *address);

/* The name that a denied program most likely meant by the address, or NULL. */
const char *hosts_name_of(const struct sandbox *sandbox, const struct address *address,
                          uint8_t protocol, uint16_t port);
