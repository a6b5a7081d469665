/*
 * Containers that were created and not started. No engine calls a runtime for those, so a command
 * that means one asks the engine, and has the container's runtime entry register a sandbox.
 */
#pragma once

#include "api/client.h"

/* Podman tells of no rename. This takes `word` from the sandboxes whose containers have lost it. */
void created_check_name(const char *word);

/* As api_call(), and a path of a sandbox may also name such a container. */
int created_call(const struct api_call *call, json_t **reply, struct error *error);

/* Registers those that have the labels, which may be none. Returns how many it has asked for. */
size_t created_register_labelled(const struct labels *labels);
