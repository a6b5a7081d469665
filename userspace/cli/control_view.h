/* The replies to changes, printed for people. */
#pragma once

#include "base/json.h"

void control_view_lock(const json_t *sandbox);
void control_view_grant(const json_t *result);
void control_view_answer(const json_t *result);

/* Of an array of any of them, on standard error. */
void control_view_warnings(const json_t *replies);
