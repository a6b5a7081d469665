/* The `env` of a pod's container. */
#pragma once

#include "base/json.h"
#include "base/strings.h"

/* The entry that counts for that name, or NULL. */
const json_t *webhook_variable(const json_t *container, const char *name);

/* Replaces any entries of these names. They come first, so that the others can refer to them. */
void webhook_set_variables(json_t *container, const struct strings *environment);
