/*
 * A container's facts, from Docker's files. A runtime cannot ask the API: Docker holds the
 * container's lock while it starts, and at its own start it restarts containers before it listens.
 */
#pragma once

#include "platform/oci/facts.h"

bool docker_files_has_record(const char *id, const char *bundle, const json_t *config);

/* `config` is that of the container's `bundle`. With none, `bundle` is its directory in Docker. */
int docker_files_read(const char *id, const char *bundle, const json_t *config,
                      struct container_facts *facts, struct error *error);
