/* This program's own file. */
#pragma once

#include "base/error.h"

#define PROGRAM_COPY "/var/lib/egressctl/egressctl"

/*
 * A path for root to run later, as from a unit: its own if only root can change that, or else that
 * of a copy which this makes. The caller frees it.
 */
int program_trusted_path(char **path, struct error *error);
