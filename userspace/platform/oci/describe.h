/* What a container's bundle and its engine mean for its sandbox. */
#pragma once

#include "platform/oci/facts.h"
#include "policy/policy.h"

/* Each `spec` is the bundle's config.json, or NULL for a container that has no bundle yet. */

/* Fails if the engine's word on the container cannot be had. */
int oci_read_facts(const char *id, const char *bundle, const json_t *spec,
                   struct container_facts *facts, struct error *error);

/* Gives the config its names, its labels and its engine. Its own name becomes a prefix. */
void oci_describe(const char *id, const char *bundle, const json_t *spec,
                  const struct container_facts *facts, struct sandbox_config *config);

void oci_describe_hosts(const char *id, const json_t *spec, const struct policy *policy,
                        struct sandbox_config *config);

/* After oci_describe(), for the verb `run`. */
void oci_describe_step(const char *bundle, struct sandbox_config *config);
