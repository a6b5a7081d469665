/* JSON Patch, of RFC 6902. */
#pragma once

#include "base/json.h"

/* The operations that turn one object into the other. */
json_t *webhook_patch(const json_t *from, const json_t *to);
