/*
 * Denying everything: a lockdown, or the end of a lease. The spec has "locked", "lease_end" (on the
 * boot-time clock) and, once that end is logged, "lease_ended".
 */
#pragma once

#include "sandbox/controls/controls.h"

/* Turns the "for" of a new sandbox's spec into its lease. */
void halt_start_lease(struct sandbox *sandbox);

/* Tells the kernel what the spec says. A lockdown that only the kernel knows of stays. */
void halt_restore(struct sandbox *sandbox);

/* Why the sandbox is halted now, or REASON_OK. */
enum reason halt_reason(const struct sandbox *sandbox);

/* Adds "locked" and "lease" to a summary. */
void halt_describe(const struct sandbox *sandbox, json_t *summary);

/* Returns when to call it again, or FOREVER. */
uint64_t halt_expire(struct sandbox *sandbox, uint64_t now);

int halt_answer_renew(const struct control_call *call);
int halt_answer_lockdown(const struct control_call *call);
int halt_answer_unlock(const struct control_call *call);
