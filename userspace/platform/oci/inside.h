/* Work among the mounts of a container that has not started. */
#pragma once

#include <sys/types.h>

#include "platform/trust/trust.h"

/* trust_install(), in a child that has the root of the process `pid`, and is in `directory`. */
int inside_install_trust(pid_t pid, const char *directory, const struct trust *trust,
                         struct error *error);
