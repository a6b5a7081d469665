/*
 * A container's variables hold placeholders for its secrets. `create` fixes the variables, so it
 * reads each source once, for the shape of its value, and notes the placeholders in the bundle.
 * `start` tells the daemon of them, and `exec` sets them again.
 */
#pragma once

#include "model/config.h"
#include "platform/oci/call.h"
#include "policy/policy.h"

/*
 * Changes the bundle's config.json, if it needs to. `sources` are those of --secret-from. `absent`
 * gets the names of the optional secrets that the container goes without.
 */
int oci_placeholders_create(const struct oci_call *call, const struct policy *policy,
                            const struct secret_bindings *sources, struct strings *absent,
                            struct error *error);

/* Turns the sources of --secret-from into the secrets that `create` gave the container. */
void oci_placeholders_bind(const json_t *config, struct secret_bindings *bindings);

/* `config` is the bundle's, and `process` the file that describes the new process. */
int oci_placeholders_exec(const json_t *config, const char *process, struct error *error);
