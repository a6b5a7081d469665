/* A process's variables, as a list of NAME=VALUE. */
#pragma once

#include "base/strings.h"

/* NULL if it is not set. Of several with one name, the last counts. */
const char *environment_get(const struct strings *environment, const char *name);

/* A NULL value removes it. */
void environment_set(struct strings *environment, const char *name, const char *value);
