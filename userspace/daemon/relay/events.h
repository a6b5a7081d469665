/* Takes in a relay's events. The kernel has counted each, so one that never comes is known as lost.
 */
#pragma once

#include "api/relay_messages.h"
#include "daemon/sandbox.h"

/* As the `spent_until_ns` of a struct budget. Requests that pass must not crowd out refusals. */
struct relay_budgets {
    __u64 allowed, denied;
};

/* Returns 0 or -EBADMSG. */
int relay_events_take(struct sandbox *sandbox, struct relay_budgets *budgets,
                      const struct message *message);

/* The relay says that so many of its decisions are behind it. */
void relay_events_expect(struct sandbox *sandbox, uint64_t sent);

/* It is gone, and the next counts from zero. */
void relay_events_end(struct sandbox *sandbox);
