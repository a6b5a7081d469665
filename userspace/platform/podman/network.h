#pragma once

#include "base/json.h"

/*
 * The container whose network the one with this id and OCI `config` uses: itself, another, or its
 * pod's. NULL unless it is Podman's, on netavark. The caller frees it.
 */
char *podman_network_owner(const json_t *config, const char *id);
