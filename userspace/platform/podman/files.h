/*
 * A container's facts, from Podman's files. A bundle has no labels, and a runtime cannot run
 * `podman inspect`, which would wait for the lock that the start holds.
 */
#pragma once

#include "platform/oci/facts.h"

/* Whether it is ROOT/DRIVER-containers/ID/userdata, as Podman's and CRI-O's are. */
bool podman_files_has_bundle(const char *id, const char *bundle);

/* What the container is called now, or NULL. The caller frees it. */
char *podman_files_name(const char *id, const char *bundle);

/* `config` is that of the bundle, or NULL before the first start. -ENOENT if it has no record. */
int podman_files_read(const char *id, const char *bundle, const json_t *config,
                      struct container_facts *facts, struct error *error);
