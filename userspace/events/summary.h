/* Events added up by destination, for `events --summary`. */
#pragma once

#include "base/json.h"

/* `groups` starts as an empty object. Changes are ignored. */
void summary_add(json_t *groups, const json_t *event);

/*
 * An array, highest "count" first. Each entry has "sandbox" and "verdict" (or "lost"), and where
 * they apply "destination" (for people), "name", "address", "protocol", "port", "reason",
 * "socket", "incidental", and "allow", the rule that would permit it, or else "remedy", what would.
 */
json_t *summary_rows(json_t *groups);
