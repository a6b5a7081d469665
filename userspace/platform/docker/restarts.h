/*
 * A sandbox ends with its container's cgroup, at each stop. For `attach --docker` its spec and
 * policy are kept, until the container is removed or the user detaches it, to enforce them again.
 *
 * `kept` has {"spec", "policy"} by container id, and each is stored as `docker/ID.json`.
 */
#pragma once

#include "sandbox/sandbox.h"

/* What an earlier daemon kept. */
json_t *docker_restarts_load(void);

void docker_restarts_keep(json_t *kept, const struct sandbox *sandbox);
void docker_restarts_forget(json_t *kept, const char *id);

/*
 * Acts on the engine's latest word of a container: enforces it if it is kept and has started again,
 * and logs the gap. Returns a negative errno if it runs and is not enforced.
 */
int docker_restarts_check(json_t *kept, struct sandboxes *all, const char *id,
                          const json_t *details);
