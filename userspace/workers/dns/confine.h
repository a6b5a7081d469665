/* Takes from the worker everything but its sockets and its memory. */
#pragma once

#include "base/error.h"

/* The last id that Debian reserves and never assigns. Not `nobody`, which workloads run as. */
#define DNS_WORKER_ID 65533

/* Cannot be undone. Afterwards the process must leave by _exit(). */
int dns_confine(struct error *error);
