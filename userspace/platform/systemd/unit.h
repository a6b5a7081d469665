/* systemd's units as targets. */
#pragma once

#include "model/config.h"

/* The hidden command that a drop-in runs. */
#define UNIT_HOOK_COMMAND "unit-hook"
#define UNIT_RELAY_OPTION "relay-file"

/* Asks systemd for the unit. One that is not running gets no cgroup, and only a service a workload.
 */
int unit_resolve(const char *name, struct sandbox_config *config, struct error *error);

/* The service that a workload names, or NULL. Takes NULL. */
const char *unit_of_workload(const char *workload);

/* Whether the cgroup of a resolved, running unit is in a sandbox. */
bool unit_is_enforced(const struct sandbox_config *config);

/*
 * Writes the drop-in that enforces the service at each start, and has systemd read it. `arguments`
 * are the sandbox's options. Anyone may read a unit, so the config of its relay goes into a file of
 * root's beside it, which the hook gets as UNIT_RELAY_OPTION. The caller frees `path`.
 */
int unit_persist(const struct sandbox_config *config, const struct strings *arguments, char **path,
                 struct error *error);

int unit_read_relay(const char *path, struct relay_config *relay, struct error *error);

/*
 * Without that drop-in, a service could get out by exiting. These write and remove one under /run,
 * which resumes its sandbox at each start.
 */
int unit_hold(const char *service, struct error *error);
void unit_release(const char *workload); /* any, or NULL */
