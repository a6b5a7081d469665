/* A sandbox's certificate authority. The relay's program does the work, off the loop. */
#pragma once

#include "model/config.h"
#include "policy/policy.h"

/* For a new sandbox: checks the certificates that it was given, and makes what `policy` needs. */
int authority_provide(struct sandbox_config *config, const struct policy *policy,
                      struct error *error);

/* Makes one, for a config that has none. */
int authority_make(struct relay_config *config, struct error *error);

/* Whether a sandbox that is under way can take `policy`. */
int authority_check_policy(const struct sandbox_config *config, const struct policy *policy,
                           struct error *error);

/* Whether egressctl itself has its workload trust the authority, which it can do only at its start.
 */
static inline bool authority_is_installed_for(const struct sandbox_config *config)
{
    return config->owner || config->kind == KIND_CONTAINER;
}

/*
 * Whether it is a pod that the node's agent enforces. Its rules follow the cluster's even where the
 * pod lacks the trust, a placeholder or a key for them: those requests fail, where keeping the old
 * rules would leave more open than the operator wrote.
 */
static inline bool authority_is_agents(const struct sandbox_config *config)
{
    return config->kind == KIND_POD && labels_get(&config->labels, "pod_uid");
}
