/* One decision: the kernel's on the site, and for an inspected name the policy's on the request. */
#pragma once

#include "policy/request.h"
#include "relay_abi.h"
#include "workers/relay/notice.h"
#include "workers/relay/outgoing.h"

/* What is known of a request beside its head. */
struct ruling_facts {
    const struct request_content *content; /* NULL until its body has been read */
    bool is_approved;
    const char *ask_refusal;   /* why no one will approve it, or NULL */
    struct outgoing *outgoing; /* to prepare anew; NULL for one that has gone out */
};

struct ruling {
    unsigned answer; /* an enum reason, and bits of enum relay_answer */
    bool by_policy;
    struct policy_request request;
    struct request_decision decision;
    const char *why; /* or NULL. It lasts as long as the facts. */

    /* The policy needs its body, or a person's answer. Nothing was charged or counted. */
    bool is_provisional;
    bool by_credentials; /* the reason is theirs, and `decision` has their statement as its rule */
};

/* A connection has no request and no facts. Waits for the daemon if the policy is out of date. */
struct ruling ruling_reach(const struct site *site, const struct gate_request *request,
                           const struct ruling_facts *facts, size_t bytes,
                           enum relay_counting counting);

/* Charges more bytes to MAX_CAPS caps. A denial is counted. */
struct ruling ruling_charge(const struct cap *caps, size_t bytes);

/* Counts a denial that was reached without that, or that holds in any mode. */
void ruling_count(enum reason reason, bool is_firm);

/* Counts one that holds in any mode, for a cause that no rule names. The caller clears it. */
struct notice ruling_reject(const struct site *site, enum reason reason, unsigned status,
                            const char *why);

bool ruling_is_audit_mode(void);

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
