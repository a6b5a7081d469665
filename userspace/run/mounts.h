/* The command's view of the file system: the host's, less what run/hidden.h lists. */
#pragma once

#include "run/job.h"

/* For init, as root in its new mount and PID namespaces. */
int mounts_prepare(const struct job *job, struct error *error);
