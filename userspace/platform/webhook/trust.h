/*
 * Has a pod's containers trust its sandbox's authority. What an image trusts is not known at
 * admission. So each container gets an init container with its image, variables and mounts, which
 * runs egressctl-trust and leaves the files that the container's variables and mounts then name.
 */
#pragma once

#include "platform/webhook/admission.h"

void webhook_trust(const struct webhook_admission *admission);

/* Nothing can run ahead of an ephemeral container, so it gets the agent's own files. */
void webhook_trust_ephemeral(const struct webhook_admission *admission);
