/* The daemon's answers to the requests that daemon/client.h lists. */
#pragma once

#include "platform/docker/docker.h"
#include "sandbox/sandboxes.h"

/* What the requests act on. */
struct services {
    struct sandboxes *sandboxes;
    struct eventlog *log;
    struct docker_service *docker;
};

/* Takes any object, and always returns a reply. `peer` is who sent them: {"uid", "pid", "comm"}. */
json_t *requests_answer(const struct services *services, const json_t *request, const json_t *peer);

/* The reply for a failure. */
json_t *requests_refusal(int code, const struct error *error);
