/* The sockets of container engines that a workload has among its mounts. */
#pragma once

#include <sys/types.h>

#include "base/strings.h"

/*
 * Adds a gap for each engine whose socket the process can find, under any name. It connects to
 * none. It may wait for the workload's file systems, so it is not for the loop.
 */
void engine_sockets_list_gaps(pid_t pid, struct labels *gaps);
