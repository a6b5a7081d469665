/* Hands faults and warnings to a reporter, made safe to show. */
#pragma once

#include "policy/policy.h"

struct location {
    const char *file; /* already escaped */
    size_t line;      /* 0 for the whole file */
    const char *text; /* the line as it was read */
    const char *at;   /* the place in `text` */
};

void diagnostic_error(const struct policy_reporter *reporter, const struct location *location,
                      const char *message);
