/*
 * The names by which containers on a user-defined network know each other. egressctl-docker
 * follows the engines and tells us of each container. It runs while some sandbox names an engine.
 */
#pragma once

#include "api/directory_messages.h"
#include "daemon/lookups/lookups.h"
#include "model/config.h"

void directory_open(struct event_base *loop);
void directory_close(void);

/* After each attach and restore, also of a stopped sandbox. */
void directory_note_sandbox(const struct sandbox_config *config);

/*
 * Adds the addresses that `name` has for the sandbox's container. Until two seconds after
 * `since_ns`, on the monotonic clock, a container that we have not heard of is pending. So is a
 * name that a new neighbour could have, until we know of all that had started by `asked_ns`.
 */
enum neighbourhood directory_find(const struct sandbox_config *config, uint64_t since_ns,
                                  const char *name, uint64_t asked_ns,
                                  struct dns_neighbours *found);

/* Whether the sandbox's container is on internal networks alone. */
bool directory_is_internal(const struct sandbox_config *config);

/* For a task. Keeps a copy, and closes its addresses to the names of their earlier holders. */
void directory_put(const char *id, const struct api_container *container);
void directory_remove(const char *id);

/* Forgets the engine's other containers, and lets lookups go on. */
void directory_complete(const struct api_listing *listing);
