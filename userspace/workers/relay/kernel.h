/* The relay's questions to the kernel programs. */
#pragma once

#include "base/error.h"
#include "relay_abi.h"
#include "workers/relay/gate.h"

int relay_kernel_open(struct error *error);

/* Where the client at `peer` meant to connect. False if the connect hook did not send it here. */
bool relay_kernel_origin(const struct destination *peer, struct origin *origin);

/* A query with all that the site says, and no verdict of the relay's. */
struct relay_query relay_kernel_query(const struct site *site, enum relay_counting counting);

/* Returns an enum reason and bits of enum relay_answer. `fd` is for RELAY_LEND, and else -1. */
unsigned relay_kernel_ask(int fd, enum relay_option option, struct relay_query *query);
