/* The calls that create sockets, where the filter could not pass them by itself. */
#pragma once

#include "cli/run/broker/caller.h"
#include "cli/run/broker/context.h"

/* Answers a socket() or a socketpair(). */
int64_t families_answer(const struct broker_context *context, const struct caller *caller);
