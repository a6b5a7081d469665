/*
 * The directories in which a program looks for its background server. Each sandbox gets empty ones,
 * so that the program starts a server of its own, and leaves the files of the user's alone.
 */
#pragma once

#include "base/path.h"
#include "cli/run/job.h"

#define CODEX_CONTROL "app-server-control"

/* If it is private, the user needs a new directory in it. */
#define USERS_RUNTIME "/run/user"

/* Creates those that are missing, because a server may start outside later. */
void private_find(const struct job *job, struct pathlist *list);
