/* The verb `run`, which BuildKit uses, as `create`, `start`, a wait and `delete`. */
#pragma once

#include "platform/oci/call.h"

/* Enforces the created container of `call`. Returns 0 or a negative errno. */
typedef int oci_enforcer(void *context, const struct oci_call *call, struct error *error);

/*
 * The container starts only if `enforce` succeeds. It gets our standard streams, and the signals
 * that we get. Returns the exit status that the runtime would have had, or a negative errno.
 */
int oci_run(const struct oci_call *call, oci_enforcer *enforce, void *context, struct error *error);
