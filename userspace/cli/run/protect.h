/*
 * The files that root or an auditor will trust after the run, and that the workload's user may own:
 * this program and its siblings, when they run from a checkout, and the file of --events.
 */
#pragma once

#include <sys/stat.h>

#include "cli/run/job.h"

/* Starts zeroed. A path is NULL if the workload has no way to that file. */
struct protected
{
    struct protected_file {
        char *path;
        struct stat status; /* at the start; zero if it was missing */
    } events, *programs;
    size_t program_count;

    /* For the sources of secrets. Neither these nor the links on the way can be renamed. */
    struct strings read_only, anchored;
};

void protect_find(const struct job *job, struct protected *protected);
void protect_clear(struct protected *protected);

/* For init: makes them read-only, and the directories above them impossible to rename. */
int protect_mount(const struct job *job, const struct protected *protected, struct error *error);

/*
 * Whether another file has taken its place. A mount does not stop a process outside the sandbox, or
 * one that has left the mount behind in a namespace of its own.
 */
bool protect_was_replaced(const struct protected_file *file);
