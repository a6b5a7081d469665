/* Giving up every privilege, for good. */
#pragma once

#include "cli/run/job.h"

/* Takes on the job's limits and user, with no capability and no way to gain one. */
int privileges_drop(const struct job *job, struct error *error);
