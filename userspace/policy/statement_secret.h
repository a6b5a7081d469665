/* The syntax of `secret` and `sign`. Each host of a statement becomes a rule of its own. */
#pragma once

#include "policy/internal.h"

/*
 * These read what follows the keyword, and add rules with the place that `origin` has. No fault in
 * a `secret` quotes the line from there on, since a value may have been pasted into it.
 */
int statement_parse_secret(struct scanner *scanner, const struct rule *origin,
                           struct policy *policy);
int statement_parse_sign(struct scanner *scanner, const struct rule *origin, struct policy *policy);
