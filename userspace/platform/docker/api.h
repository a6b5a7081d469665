/* Docker's API, and what its description of a container means for a sandbox. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define DOCKER_URL "http://docker"
#define DOCKER_ID_LENGTH 64
#define DOCKER_TIMEOUT_MS 15000

/* The socket that DOCKER_HOST names, or else the usual one. */
int docker_socket(const char **path, struct error *error);

/* Whether the text is a container's whole id. Takes NULL. */
bool docker_is_id(const char *text);

/* `details` is what the API says of one container. These are 0 and "" where it does not say. */
pid_t docker_running_pid(const json_t *details);
const char *docker_start_time(const json_t *details);

/* Points a spec at the running container. */
int docker_locate(const json_t *details, json_t *spec, struct error *error);

/* Asks the engine for the container with this name or id, and fills in a spec. Blocks. */
int docker_resolve(const char *container, json_t *spec, struct error *error);
