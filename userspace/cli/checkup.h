/* The checks behind `doctor`. None changes anything. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum checkup_outcome {
    CHECKUP_OK,
    CHECKUP_WARNING, /* sandboxes are enforced, but something works less well */
    CHECKUP_FAILED,
    CHECKUP_UNKNOWN, /* the check needs a privilege that the caller lacks */
};

struct checkup_finding {
    const char *name;
    enum checkup_outcome outcome;
    struct error detail; /* what was found, or what is wrong and the fix */
};

/* Runs the check with this number, from 0. False when there is no such check. */
bool checkup_run(size_t number, struct checkup_finding *finding);
