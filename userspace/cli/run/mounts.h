/* The command's view of the file system: the host's, less what run/hidden.h lists. */
#pragma once

#include "cli/run/authority.h"
#include "cli/run/hidden.h"
#include "cli/run/protect.h"
#include "cli/run/secrets/secrets.h"

struct mount_plan {
    struct hidden hidden;
    struct protected protected;
    struct authority_plan authority;
    struct run_secrets secrets;
    char *cgroup; /* the sandbox's */
};

/* For init, as root in its new mount and PID namespaces. */
int mounts_prepare(const struct job *job, const struct mount_plan *plan, struct error *error);
