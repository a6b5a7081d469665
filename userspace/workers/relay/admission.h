/* Takes a request from its head to a final verdict: through its body, and past a person. */
#pragma once

#include "workers/relay/verdict.h"

/* Judges it by what is known now. */
enum gate_step admission_advance(struct gate_verdict *verdict, struct refusal *refusal);

/* The same from the loop, for one that waits. */
void admission_review(struct gate_verdict *verdict);

enum gate_step admission_take_body(struct gate_verdict *verdict, struct span bytes, bool is_last,
                                   struct refusal *refusal);

/* Reports a refusal that has been counted, and clears `notice`. `refusal` may be NULL. */
void admission_refuse(struct gate_verdict *verdict, struct notice *notice, struct refusal *refusal);

/* Gives one in PHASE_DRAINING its refusal now, since the rest of its body will not come. */
void admission_end_draining(struct gate_verdict *verdict, struct refusal *refusal);
