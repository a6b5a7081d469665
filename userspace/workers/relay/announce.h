/* What an approver is shown of a request. */
#pragma once

#include "base/message.h"
#include "workers/relay/asks.h"

/* A RELAY_MESSAGE_ASK, unlike any other. The caller clears it. */
struct message announce(const struct ask_subject *subject);
