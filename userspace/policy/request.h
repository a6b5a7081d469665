/* What a policy says about one HTTP request. The relay and `explain` both ask here. */
#pragma once

#include "policy/content.h"
#include "policy/hint.h"
#include "policy/policy.h"
#include "policy/verbs.h"

struct policy_request {
    struct policy_target target; /* the name is in lower case, with no trailing dot */
    const char *method;
    const char *path; /* with its query, as the client spelled it and as the server will get it */
    const struct request_content *content; /* NULL while its body has not been read */
    uint16_t port;
    bool is_tls;

    bool has_body;
    bool is_upgrade;
    bool has_override;      /* a header that tells the server to use another method */
    bool has_path_override; /* or another path */
    bool is_approved;       /* a person has said yes to it, so an `ask` allows it */
};

struct request_decision {
    /* REASON_MALFORMED: the verdict depends on which way the server reads the path. */
    struct policy_decision decision;
    const char *why;  /* a static text, where the reason and the rule do not tell the cause */
    bool is_in_doubt; /* a denial, a cap or a zone might apply, so no further allow would help */

    /*
     * With no `content`: the BODY_BIT() of each format that the body must be tried for, because the
     * verdict depends on it, or because the client should be refused in that protocol. The request
     * is then not allowed yet.
     */
    unsigned needs;
    const char *verb; /* static: "fetch", "push", "query" or "call", if the request is that */
    bool hides_tools; /* it is allowed at an MCP endpoint where some tool is not */

    /* Of the request rules that allow it. The kernel applies those of every other rule. */
    uint64_t zone; /* 0 for none, and perhaps ZONE_CONFLICT */
    struct cap caps[MAX_CAPS];
};

/* How the verbs of a rule see it. */
struct method policy_request_method(const struct policy_request *request);

/* Its cost does not depend on the number of rules. */
struct request_decision policy_decide_request(const struct policy *policy,
                                              const struct policy_request *request);

/*
 * For a request that is not allowed. `zone` is the one that the sandbox has entered, or 0. Beside
 * OBSTACLE_ASK_RULE there is a suggestion too, which helps only as a grant.
 */
struct hint hint_for_request(const struct policy *policy, const struct policy_request *request,
                             uint64_t zone);

/*
 * The TCP ports on which a request rule, `inspect`, `secret` or `sign`, of the policy, its grants
 * or its ceilings, covers the target's name, whether or not any rule opens them. The caller clears
 * the map.
 */
struct portmap policy_inspected_ports(const struct policy *policy,
                                      const struct policy_target *target);

/* The same for one port. */
bool policy_inspects(const struct policy *policy, const struct policy_target *target,
                     uint16_t port);

/* What a policy, with its grants and ceilings, needs of a relay. Takes constant time. */
struct policy_relay_needs {
    bool checks_http;  /* a name rule may admit plain HTTP by its `Host` */
    bool inspects;     /* it has a request rule or an `inspect` */
    bool inspects_all; /* `inspect *` */
    bool decrypts;     /* and one of those may cover TLS, so the workload must trust an authority */
};

struct policy_relay_needs policy_relay_needs(const struct policy *policy);
