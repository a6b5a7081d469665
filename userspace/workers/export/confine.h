/* Leaves the worker its sockets and threads, and the files that anyone may read. */
#pragma once

#include "base/error.h"

/* One that Debian reserves and never assigns. Not 65532, which distroless images run as. */
#define EXPORT_WORKER_ID 65530

/* Cannot be undone. Afterwards the process must leave by _exit(). */
int export_confine(struct error *error);
