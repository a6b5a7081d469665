/* Finds what leaves a rule that allows or asks with no effect at all. */
#pragma once

#include "policy/internal.h"

/* Starts with no `steps`. After too many, over all its rules, it finds no more vetoes. */
struct veto_search {
    const struct policy *policy;
    struct host_test host;
    size_t steps;
};

struct veto {
    bool is_found;
    size_t denial; /* a deny rule that takes part, or POLICY_NO_RULE when a ceiling is the cause */
};

/* The rule need not be in the policy. `is_local` says that its name may have a private address. */
struct veto veto_find(struct veto_search *search, const struct rule *rule, bool is_local);
