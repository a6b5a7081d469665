/* What the broker knows of its sandbox. None of it changes while the broker runs. */
#pragma once

#include "cli/run/exposed.h"
#include "cli/run/hidden.h"

struct broker_context {
    const char *sandbox_id;
    const struct user *user;
    int cgroup;
    int why; /* the file of the socket that answers `egressctl why` */
    const struct exposed *exposed;
    const struct hidden *hidden;
};
