/* The sandbox's policy, as the daemon last sent it. */
#pragma once

#include "base/message.h"
#include "policy/policy.h"

/* Takes a RELAY_MESSAGE_POLICY. Returns 0 or -EBADMSG. */
int rules_receive(const struct message *message);

/* With its grants. NULL when it inspects nothing, or could not be read. */
const struct policy *rules_policy(void);

/* The kernel's generation that they belong to, or 0 before the first. */
uint32_t rules_generation(void);

bool rules_inspect(const char *name, uint16_t port);
bool rules_have_host(const char *name, const struct address *address);
