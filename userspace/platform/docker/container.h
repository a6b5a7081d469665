/* What Docker says of a container, and what that means for a sandbox. */
#pragma once

#include <sys/types.h>

#include "api/directory_messages.h"
#include "platform/oci/facts.h"

#define DOCKER_ID_LENGTH 64
#define DOCKER_TIMEOUT_MS 15000

/* Starts zeroed. */
struct docker_container {
    char *id, *name;
    char *status, *runtime;
    pid_t pid;     /* 0 unless it runs */
    char *started; /* the time of its last start, as text that sorts; "" if it never ran */
    bool is_privileged, has_restart_policy;
    bool has_host_network, has_default_bridge;
    struct strings extra_hosts; /* NAME:ADDRESS, from --add-host */
    json_t *labels;             /* with those of its image */
    char *image;
    struct api_container networks;
};

/* The socket that DOCKER_HOST names, or else the usual one. */
int docker_socket(const char **path, struct error *error);

/* Whether the text is a container's whole id. Takes NULL. */
bool docker_is_id(const char *text);

/* Reads the answer to GET /containers/ID/json. Returns false if it is no such thing. */
bool docker_container_read(const char *socket, const json_t *details,
                           struct docker_container *container);
void docker_container_clear(struct docker_container *container);

/*
 * Sets `is_internal`, which routes cannot tell: older engines give such a container a default
 * route, and drop its packets. May ask the engine, and then blocks. A failure leaves it set.
 */
int docker_container_find_internal(const struct docker_container *container, bool *is_internal);

/* Fails if the container has a way out of its sandbox. May ask the engine, and then blocks. */
int docker_container_check(const struct docker_container *container, struct error *error);

/*
 * Adds what the engine put in the container's hosts file, which the container itself can rewrite.
 * May ask the engine, and then blocks. What cannot be found out is left out.
 */
void docker_container_hosts(const struct docker_container *container, struct hosts *hosts);

/* Its name and labels, as far as the engine tells them. May ask the engine, and then blocks. */
int docker_container_facts(const struct docker_container *container, struct container_facts *facts,
                           struct error *error);

/* One request to the engine, which blocks. -ENXIO for what it does not have. */
int docker_get(const char *socket, const char *path, json_t **reply, struct error *error);

/* Whether the text can be a container's name or id. */
bool docker_is_name(const char *text);

/* Points a config at the running container with this name or id. Blocks. */
int docker_resolve(const char *name, struct sandbox_config *config, struct error *error);
