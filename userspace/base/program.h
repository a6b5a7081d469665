/* The files of egressctl and of the programs that it starts. */
#pragma once

#include "base/error.h"

#define PROGRAM_COPY "/var/lib/egressctl/egressctl"

/*
 * A path for root to run later, as from a unit: its own if only root can change that, or else that
 * of a copy which this makes. The caller frees it.
 */
int program_trusted_path(char **path, struct error *error);

/*
 * The path of a program such as "egressctl-dns": beside this one if it is there, as in a build
 * directory, or else in ../libexec/egressctl/. Never NULL, though the file may be missing. The
 * caller frees it.
 */
char *program_sibling(const char *name);
