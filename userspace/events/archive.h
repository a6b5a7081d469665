/*
 * Lets a reader of the audit trail recover the policy behind a digest. A stored policy's time of
 * modification is never before the start of the last file that mentions it.
 */
#pragma once

#include <stdint.h>

#include "base/json.h"

/*
 * Adds "policy_text" to an event's members. Text that would make the line too long for log
 * collectors is stored beside the events file instead, and "policy_file" names it.
 */
void archive_policy(json_t *details, const char *digest, const char *text);

/* Stores a policy of any length, for events that may outlast the one that has its text. */
int archive_store(const char *digest, const char *text);

/* Notes that an event has just mentioned the policy. -ENOENT if it is not stored. */
int archive_touch(const char *digest);

/* Deletes those that were last mentioned before this time. Any thread may call it. */
void archive_delete_unused(uint64_t before_ns);
