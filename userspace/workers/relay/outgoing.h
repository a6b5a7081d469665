/* What the relay changes in a request that it lets out. */
#pragma once

#include "policy/request.h"
#include "workers/relay/gate.h"
#include "workers/relay/secrets/credentials.h"

/* Starts zeroed. */
struct outgoing {
    struct credentials credentials; /* with why the request must not go, if so */
    struct head_edits edits;
    bool hides_tools;
};

/* Replaces what it held. A request that cannot go yet is only examined. */
void outgoing_prepare(struct outgoing *outgoing, const struct policy *policy,
                      const struct gate_request *request, const struct request_decision *decision,
                      bool goes);

/* Whether the two put the same secrets' values in. */
bool outgoing_has_same_values(const struct outgoing *a, const struct outgoing *b);

void outgoing_clear(struct outgoing *outgoing);
