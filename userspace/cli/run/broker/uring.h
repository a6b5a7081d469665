/*
 * io_uring_setup(). A ring creates sockets with no system call for seccomp to see, so the broker
 * makes each ring itself, with that one operation ruled out.
 */
#pragma once

#include "cli/run/broker/caller.h"
#include "cli/run/broker/context.h"

int64_t uring_set_up(const struct broker_context *context, const struct caller *caller);
