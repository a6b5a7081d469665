/* Format 1 of the state, in which one object, "spec", held both a config and a state. */
#pragma once

#include "base/json.h"

/* Rewrites what a sandbox's file held in today's form. */
void format1_convert(json_t *sandbox);
