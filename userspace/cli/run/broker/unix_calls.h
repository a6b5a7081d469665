/*
 * The calls that name a Unix socket. The broker makes them itself, on the caller's socket: if it
 * let the kernel go on, the workload could change the path, or what the path leads to, in between.
 */
#pragma once

#include "cli/run/broker/caller.h"
#include "cli/run/broker/context.h"

/* Whether a connect() or a send may have a Unix address. It is quick, as IP's calls come too. */
bool unix_calls_match(const struct call *call);

int64_t unix_calls_make(const struct broker_context *context, const struct caller *caller);
