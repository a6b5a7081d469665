/* The relay's listeners. */
#pragma once

#include "base/error.h"

/* On the descriptors that the relay was started with. */
int accept_start(struct error *error);

/* Takes the clients that are waiting, and then no more. */
void accept_stop(void);
