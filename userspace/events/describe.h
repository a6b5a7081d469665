/* Events as text for people. What a workload chose is escaped. The caller frees each `char *`. */
#pragma once

#include "base/json.h"
#include "policy/hint.h"

/* One line with no time, sandbox or newline: "denied curl (pid 42): tcp 203.0.113.9:443, ...". */
char *describe_event(const json_t *event);

/* The same with another command for "egressctl", or with NULL as describe_ended_event(). */
char *describe_event_with(const json_t *event, const char *egressctl);

/* The same for someone who is not root: its command begins with describe_egressctl_for(). */
char *describe_event_to_user(const json_t *event);

/* What calls this program and instance from any terminal, with sudo unless it is a member's event.
 */
char *describe_egressctl_for(const json_t *event);

/* The line for a sandbox that has ended, in which nothing waits and nothing can be approved. */
char *describe_ended_event(const json_t *event);

/* That part of a decision's line: "tcp 203.0.113.9:443 (example.net)", or a method and URL. It
 * takes a traffic event too, and an entry of a sandbox's traffic. */
char *describe_destination(const json_t *event);

/* Of a traffic event or of totals: "2 connections, sent 15.0 MB, received 3.20 kB". */
char *describe_amounts(const json_t *traffic);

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

/*
 * Of a change, or of a grant in a status. The first is the account that made it, and the second its
 * own word: "; name: N; note: T". Either may be empty. Neither is escaped. The caller frees them.
 */
char *describe_account(const json_t *change);
char *describe_claims(const json_t *change);
