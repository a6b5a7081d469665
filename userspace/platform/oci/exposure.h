/* Keeps a container from the sources of secrets: its own, and those of other containers. */
#pragma once

#include "model/config.h"

/*
 * Fails if the bundle's `config` mounts a file of the secrets' directory, or one that `sources`
 * name, or anything on the way to it. Hiding it would not last: a rename over a mount point, which
 * is how a file is rotated, takes the mount away.
 */
int oci_exposure_check(const json_t *config, const struct secret_bindings *sources,
                       struct error *error);

/* The same for the private key that an option names. `path` may be NULL. */
int oci_exposure_check_key(const json_t *config, const char *option, const char *path,
                           struct error *error);
