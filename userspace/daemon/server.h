/* The daemon's life, from taking the lock to the signal that ends it. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* With `launched`, a command is waiting to hear how the start went: see daemon/launch.h. */
int server_run(bool launched, struct error *error);
