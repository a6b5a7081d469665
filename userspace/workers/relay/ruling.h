/* One decision: the kernel's on the site, and for an inspected name the policy's on the request. */
#pragma once

#include "policy/request.h"
#include "relay_abi.h"
#include "workers/relay/notice.h"

struct ruling {
    unsigned answer; /* an enum reason, and bits of enum relay_answer */
    bool by_policy;
    struct policy_request request;
    struct request_decision decision;
    const char *why; /* static, or NULL */
};

/* `request` is NULL for a connection. Waits for the daemon if the policy here is out of date. */
struct ruling ruling_reach(const struct site *site, const struct gate_request *request,
                           size_t bytes, enum relay_counting counting);

/* Charges more bytes to MAX_CAPS caps. A denial is counted. */
struct ruling ruling_charge(const struct cap *caps, size_t bytes);

/* Counts a denial that was reached without that, or that holds in any mode. */
void ruling_count(enum reason reason, bool is_firm);

static inline enum reason ruling_reason(const struct ruling *ruling)
{
    return ruling->answer & ANSWER_REASON;
}

static inline bool ruling_passes(const struct ruling *ruling)
{
    return ruling_reason(ruling) == REASON_OK || ruling->answer & ANSWER_AUDITED;
}

/* With its rule and its hint, and so before the policy can change. The caller clears it. */
struct notice ruling_notice(const struct ruling *ruling, const struct site *site);
