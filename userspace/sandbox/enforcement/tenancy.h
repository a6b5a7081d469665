/*
 * The daemon's descriptor and listeners would keep a network namespace and its veth alive for good.
 * This lets go of one that nothing else uses, and joins it again if the workload turns up there.
 */
#pragma once

#include "sandbox/sandbox.h"

/* Starts the periodic check. It stops by itself when every sandbox is in the host's namespace. */
void tenancy_watch(struct sandboxes *all);
