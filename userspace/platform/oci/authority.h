/*
 * A container's side of the relay: it trusts its sandbox's authority, and sees no proxy's password.
 *
 * `create` fixes a container's variables, but the authority exists only once `start` has attached
 * it. So `create` points them at an empty directory, and `start` fills that while the entrypoint is
 * still held. Nothing is kept on the host, and all of it ends with the container's mounts.
 */
#pragma once

#include "base/strings.h"
#include "platform/oci/call.h"

/* `proxies` are the URLs of those in use. Each returns 0 or a negative errno. */

/* Changes the bundle's config.json, if it needs to. */
int oci_authority_create(const char *bundle, bool trusts, const struct strings *proxies,
                         struct error *error);

/*
 * `config` is the bundle's. `authority` and `upstream` are PEM, and either may be NULL. A build's
 * step gets only the variables: what it wrote to a copy of the image's store would be lost to the
 * image.
 */
int oci_authority_start(const json_t *config, pid_t pid, bool is_build_step, const char *authority,
                        const char *upstream, struct error *error);

/* Changes the file that describes the new process, whose variables are the engine's own again. */
int oci_authority_exec(const json_t *config, const char *path, const struct strings *proxies,
                       struct error *error);
