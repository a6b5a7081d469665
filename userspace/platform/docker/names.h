/*
 * The names by which containers on a user-defined network know each other. Pure functions.
 * `containers` has the API's details of each container, by its id.
 */
#pragma once

#include "api/dns_messages.h"
#include "base/json.h"

/* Whether the container is on a network that has names. */
bool docker_names_apply(json_t *containers, const char *id);

/* Adds the addresses that `name`, in lower case, has for the container `id`. */
void docker_names_find(json_t *containers, const char *id, const char *name,
                       struct dns_neighbours *found);

/* Adds the addresses of the container `other` on the networks that it shares with `id`. */
void docker_names_addresses(json_t *containers, const char *id, const char *other,
                            struct dns_neighbours *found);
