/* The daemon's messages to a relay. */
#pragma once

#include "api/relay_messages.h"
#include "daemon/sandbox.h"

void relay_order_setup(struct message_channel *channel, const struct sandbox *sandbox);

void relay_order_secrets(struct message_channel *channel, const struct sandbox *sandbox);

/* With the stand-ins that the generation has learned. */
void relay_order_policy(struct message_channel *channel, const struct sandbox *sandbox,
                        const struct shared_policy *shared, const struct generation *generation);

void relay_order_stand_in(struct message_channel *channel, const struct address *address,
                          const char *name);
