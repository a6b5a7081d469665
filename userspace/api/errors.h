/* The API's errors. Inside a program each is a negative errno; docs/api.md lists the codes. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* {"error": {"code", "message"}} */
json_t *api_error_to_json(int code, const struct error *error);
int api_error_status(int code);

/* Returns the negative errno that stands for the reply's code. */
int api_error_from_json(const json_t *reply, struct error *error);
