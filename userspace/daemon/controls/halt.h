/* Denying everything: a lockdown, or the end of a lease. */
#pragma once

#include "daemon/sandbox.h"

/* Tells the kernel what the state says. A lockdown that only the kernel knows of stays. */
void halt_apply(const struct sandbox *sandbox);

/*
 * A lockdown has two steps, so that the kernel has all of many before the first is stored. Neither
 * waits, fails or needs the lock. The second returns whether it was news. The caller then wakes
 * the controls, which end the connections.
 */
void halt_lock_down(const struct sandbox *sandbox);
bool halt_record_lockdown(struct sandbox *sandbox, const struct actor *by);

/* Comes before those two. Root's lockdown of what a member has locked down is then news again. */
void halt_note_asker(struct sandbox *sandbox, uint32_t uid);

/* Comes before them for one that a command has left in the kernel. */
void halt_note_direct(struct sandbox *sandbox);

/* Whether its pod's label asks for a lockdown, which nobody can then lift. */
bool halt_is_held_by_label(const struct sandbox *sandbox);

/* Whether it is locked down, other than by its member alone. */
bool halt_is_roots(const struct sandbox *sandbox);

/* The rest need the lock. This returns whether it was locked down, or a negative errno. */
int halt_unlock(struct sandbox *sandbox, const struct actor *by, struct error *error);
/* Locks it down as that label asks, or lifts what only the label had locked down. */
int halt_follow_label(struct sandbox *sandbox, const struct actor *by, struct error *error);
int halt_renew(struct sandbox *sandbox, uint32_t seconds, const struct actor *by,
               struct error *error);

/* Logs a lease's end, and ends the connections of a halt. Returns when the lease ends, or 0. */
uint64_t halt_tidy(struct sandbox *sandbox);
