/* What one policy and its grants say about a request, leaving the ceilings aside. */
#pragma once

#include "policy/request_subject.h"

/* What the rules that were met have to add, in the policy and its ceilings. Starts zeroed. */
struct findings {
    struct conditions limits; /* the zone and the caps */
    bool has_too_many_caps;
    unsigned endpoints; /* VERB_QUERY and VERB_CALL, if such a rule has this path */
    bool has_tools;     /* and one of those has `tool` */
    bool denies_tool;
    bool has_branches; /* a rule with `branch` was met, so each ref needs a hearing */
};

/* The start of a request_decision. It is filled in place, because copies are slow. */
struct outcome {
    struct policy_decision decision;
    const char *why;
    bool is_in_doubt;
};

/* No approval passes a ceiling. */
void hearing_decide(const struct policy *policy, struct subject *subject, bool is_ceiling,
                    struct findings *findings, struct outcome *outcome);

/* The BODY_BIT() of each format that the request looks like, by its path and the rules met so far.
 */
unsigned hearing_formats(struct subject *subject, const struct findings *findings);
