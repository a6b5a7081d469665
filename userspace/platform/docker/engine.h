/* The daemon's copy of one engine's containers, which the engine's events keep up to date. */
#pragma once

#include "base/http/http.h"
#include "base/json.h"

struct docker_engine;

struct docker_engine_owner {
    void *context;

    /* The engine has described a container. `details` is NULL for one that it no longer has. */
    void (*changed)(void *context, struct docker_engine *engine, const char *id,
                    const json_t *details);

    /* A connection has failed or ended. Unless this closes the engine, it tries again. */
    void (*lost)(void *context, struct docker_engine *engine);
};

struct docker_engine *docker_engine_open(struct event_base *loop, struct http_client *client,
                                         const char *socket,
                                         const struct docker_engine_owner *owner);
void docker_engine_close(struct docker_engine *engine);

const char *docker_engine_socket(const struct docker_engine *engine);

/* Asks for a container's details, at once or within a second. */
void docker_engine_refresh(struct docker_engine *engine, const char *id);
void docker_engine_refresh_later(struct docker_engine *engine, const char *id);

/* The details of each container, by its id. Of the API's members, only those in use are kept. */
json_t *docker_engine_containers(const struct docker_engine *engine);

/* Whether the first listing or this container's details are on their way, and not overdue. */
bool docker_engine_is_catching_up(const struct docker_engine *engine, const char *id);
