/* What would let a denied attempt through. Events, `run`, `why` and `explain` all get it here. */
#pragma once

#include "policy/conditions.h"
#include "policy/policy.h"

struct attempt {
    struct policy_target target; /* with a name only if the program looks that up */
    uint8_t protocol;            /* 0 for a lookup, whose address is one that was withheld */
    uint16_t port;
    enum wire wire;
    bool is_checked;         /* the kernel has read the name from the wire */
    bool needs_address_rule; /* as a raw socket does */
    uint64_t zone;           /* that the sandbox has entered, or 0 */
};

/* Why no allow rule can help. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_DENY_RULE,
    OBSTACLE_CEILING,
    OBSTACLE_ASK_RULE,
    OBSTACLE_ZONE,
    OBSTACLE_CAPS,      /* the port would be under more than MAX_CAPS */
    OBSTACLE_METADATA,  /* a name's rule never opens such an address */
    OBSTACLE_NO_LOOKUP, /* a name on the wire that no lookup put at the address */
    OBSTACLE_PROXY,     /* a rule for a proxy would open all that the proxy reaches */
    OBSTACLE_COUNT,
};

/* It has neither a suggestion nor an obstacle where no rule has a say, or one allows it already. */
struct hint {
    char *suggestion; /* the text after "allow" of a rule with which the attempt passes */
    enum obstacle obstacle;
    size_t rule; /* the obstacle, if that is one rule, or else POLICY_NO_RULE */
};

struct hint hint_for(const struct policy *policy, const struct attempt *given);
void hint_clear(struct hint *hint);

/* As events spell it. NULL for OBSTACLE_NONE. */
const char *hint_obstacle_name(enum obstacle obstacle);

/*
 * The workload picks the name, and the user may paste the rule. So the name must not read as
 * anything but itself: not as a wildcard, an address, an option or a verb. It may be NULL.
 */
bool hint_is_plain_name(const char *name);

/* Whether this TCP port, of a name that may be NULL, is usually a proxy's. */
bool hint_is_proxy(const char *name, uint16_t port);
