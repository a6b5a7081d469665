/* One sandbox's status, printed for people. */
#pragma once

#include "base/json.h"

void status_view_print(const json_t *status);
