/* The daemon's sandboxes that name an engine, and what a change of their containers means. */
#pragma once

#include "platform/docker/engine.h"

struct docker_sandbox {
    char *id, *name, *kind;
    char *container, *container_name, *workload_path;
    char *socket, *docker_name, *started;
    bool is_stopped;
    bool is_new;    /* it was not in the last list, or has stopped since */
    char *reported; /* the last way out that its container was found to have */
};

struct docker_sandboxes {
    struct docker_sandbox *items;
    size_t count;
    struct strings podman_networks; /* of the others, which are Podman's */
};

/* Replaces the list. */
int docker_sandboxes_fetch(struct docker_sandboxes *sandboxes, struct error *error);

/*
 * Acts on the engine's latest word of a container, which is NULL if it is gone. Returns false if
 * that should be done again soon, with a new list.
 */
bool docker_sandbox_follow(struct docker_sandbox *sandbox, const struct docker_engine *engine,
                           const char *id, const struct docker_container *container);
