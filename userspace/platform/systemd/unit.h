/* systemd units as targets. Each function works on a sandbox's spec: see sandbox/spec.h. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* The hidden command that a drop-in runs. */
#define UNIT_HOOK_COMMAND "unit-hook"

/*
 * Asks systemd for the unit's full name and its cgroup. A unit that is not running is an error,
 * unless the spec has "persist": it then gets no "cgroup".
 */
int unit_resolve(const char *name, json_t *spec, struct error *error);

/* Whether the cgroup of a resolved, running unit is in a sandbox. */
bool unit_is_enforced(const json_t *spec);

/*
 * Writes the drop-in that enforces the unit at each start, and has systemd read it. `arguments` is
 * an array of the sandbox's options. The caller frees `path`.
 */
int unit_persist(const json_t *spec, const json_t *arguments, char **path, struct error *error);
