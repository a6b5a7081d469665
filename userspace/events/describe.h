/* Events as text for people. What a workload chose is escaped. The caller frees each `char *`. */
#pragma once

#include "base/json.h"
#include "policy/hint.h"

/* One line with no time, sandbox or newline: "denied curl (pid 42): tcp 203.0.113.9:443, ...". */
char *describe_event(const json_t *event);

/* The same for someone who is not root: its command begins with describe_sudo_egressctl(). */
char *describe_event_to_user(const json_t *event);

/* What calls this program and instance as root, from any terminal of the user's. */
char *describe_sudo_egressctl(void);

/* The line for a sandbox that has ended, in which nothing waits and nothing can be approved. */
char *describe_ended_event(const json_t *event);

/* That part of a decision's line: "tcp 203.0.113.9:443 (example.net)", or a method and URL. */
char *describe_destination(const json_t *event);

/* Whether a decision has raised a request, which `approve` could then answer. */
bool describe_has_open_request(const json_t *event);

/* Another part: "no rule allows it". */
char *describe_reason(const json_t *event);

/*
 * What would permit a denial: an option that is safe to paste into a shell, such as
 * "--allow 'x tcp 22'", or else "'inbound from 192.0.2.7' in a policy". NULL where nothing would.
 */
char *describe_remedy(const json_t *event);

/* The text after "allow" of the rule that would permit a denial, or NULL where no rule would. */
const char *describe_allowing_rule(const json_t *event);

/* What would lift a denial that no allow rule can, or NULL. Both give a constant. */
const char *describe_advice(const json_t *event);
const char *describe_obstacle(enum obstacle obstacle);
