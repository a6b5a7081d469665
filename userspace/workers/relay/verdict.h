/* What the gate keeps about a request, from gate_admit() until gate_finish(). */
#pragma once

#include "workers/relay/asks.h"
#include "workers/relay/hold.h"
#include "workers/relay/notice.h"
#include "workers/relay/outgoing.h"
#include "workers/relay/ruling.h"
#include "workers/relay/secrets/store.h"

enum verdict_phase {
    PHASE_HOLDING, /* more of its body must come before it can be judged */
    PHASE_ASKING,
    PHASE_DRAINING, /* it is refused, and its client listens only once it has sent all */
    PHASE_OPEN,
    PHASE_REFUSED,
};

struct gate_verdict {
    struct gate_request *request;
    enum verdict_phase phase;
    struct gate_verdict *prev, *next;

    size_t head_bytes;
    unsigned formats; /* in which its body is read */
    struct hold hold;
    uint64_t heard_ns; /* when its client last sent any of a body that is held */
    struct ruling_facts facts;
    struct outgoing outgoing;

    bool is_for_person; /* so all of its body is wanted */
    struct ask *ask;
    char *ask_id, *ask_refusal;

    const char *refusal_reason;
    struct own_reply own_reply;

    /* Once it has been let out. */
    bool is_admitted;
    struct notice notice;
    struct cap caps[MAX_CAPS];
    struct policy_request judged;

    bool cannot_repeat; /* it may go only once, or `hold` no longer has all that was sent */
    struct secrets_refresh *refresh;
    struct event *repeat_timer;
    gate_reconsidered *reconsidered;
};

/* Lends a notice what the request's event says beside its verdict. */
static inline void verdict_describe(const struct gate_verdict *verdict, struct notice *notice)
{
    notice->content = verdict->facts.content;
    notice->request_id = verdict->ask_id;
    notice->secrets = verdict->is_admitted ? verdict->outgoing.credentials.names : NULL;
}
