/* Lets a reader of the audit trail recover the policy behind a digest. */
#pragma once

#include "util/json.h"

/*
 * Adds "policy_text" to an event's members. Text that would make the line too long for log
 * collectors is stored beside the events file instead, and "policy_file" names it.
 */
void archive_policy(json_t *details, const char *digest, const char *text);
