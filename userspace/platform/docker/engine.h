/* A copy of one engine's containers, which the engine's events keep up to date. */
#pragma once

#include "base/http/http.h"
#include "platform/docker/container.h"

struct docker_engine;

struct docker_engine_owner {
    void *context;

    /* The engine has described a container. `container` is NULL for one that it does not have. */
    void (*changed)(void *context, struct docker_engine *engine, const char *id,
                    const struct docker_container *container);

    /* Each container has been described, for the first time since the engine was reached. */
    void (*listed)(void *context, struct docker_engine *engine);

    /* It has stopped catching up. */
    void (*caught_up)(void *context);
};

/* It lasts as long as the process, and connects again whenever it must. */
struct docker_engine *docker_engine_open(struct event_base *loop, struct http_client *client,
                                         const char *socket,
                                         const struct docker_engine_owner *owner);

const char *docker_engine_socket(const struct docker_engine *engine);

/* Asks for a container's details, at once or within a second. */
void docker_engine_refresh(struct docker_engine *engine, const char *id);
void docker_engine_refresh_later(struct docker_engine *engine, const char *id);

/* Asks for the containers whose start may have had no event yet. An engine that fails has none. */
void docker_engine_catch_up(struct docker_engine *engine);
bool docker_engine_is_catching_up(const struct docker_engine *engine);

/* NULL if there is none. */
const struct docker_container *docker_engine_find_named(const struct docker_engine *engine,
                                                        const char *name);

/* The ids of those that run. */
struct strings docker_engine_running(const struct docker_engine *engine);
