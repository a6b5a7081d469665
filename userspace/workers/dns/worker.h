/* The process that parses all DNS messages. */
#pragma once

#include "base/error.h"

/* Gives up every privilege, then serves the daemon on the descriptors of protocol.h until it goes.
 */
int dns_worker_run(struct error *error);
