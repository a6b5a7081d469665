#include "daemon/controls/halt.h"

#include "base/clock.h"
#include "daemon/audit.h"
#include "daemon/intake/decisions.h"
#include "daemon/persist.h"
#include "model/workload_labels.h"

void halt_apply(const struct sandbox *sandbox)
{
    if (sandbox->state.is_locked)
        halt_lock_down(sandbox);
    else if (sandbox->slot.pinned)
        slot_set_lease(&sandbox->slot, sandbox->state.lease_end_ns);
}

void halt_lock_down(const struct sandbox *sandbox)
{
    if (sandbox->slot.pinned)
        slot_lock_down(&sandbox->slot);
}

bool halt_record_lockdown(struct sandbox *sandbox, const struct actor *by)
{
    if (sandbox->state.is_locked || sandbox->phase == SANDBOX_ENDED)
        return false;
    /* An unlock may have come between the two steps. */
    halt_lock_down(sandbox);
    sandbox->state.is_locked = true;
    sandbox->cut_wanted_ns = clock_ns(CLOCK_BOOTTIME);
    if (sandbox->phase != SANDBOX_STARTING)
        persist(sandbox);
    audit_change(sandbox, RECORD_LOCKDOWN, (struct change){.by = by});
    if (sandbox->lookups)
        lookups_forget(sandbox->lookups);
    return true;
}

void halt_note_asker(struct sandbox *sandbox, uint32_t uid)
{
    struct sandbox_state *state = &sandbox->state;

    if (uid != 0 && !sandbox_is_locked_down(sandbox))
        state->member_locked_ns = clock_ns(CLOCK_BOOTTIME);
    else if (uid == 0 && TAKE(state->member_locked_ns, 0))
        state->is_locked = false;
    if (TAKE(state->label_locked_ns, 0))
        state->is_locked = false;
}

void halt_note_direct(struct sandbox *sandbox)
{
    const struct sandbox_slot *slot = sandbox->slot.pinned;

    if (slot && slot->direct_lockdown_ns >= sandbox->state.label_locked_ns &&
        TAKE(sandbox->state.label_locked_ns, 0))
        sandbox->state.is_locked = false;
}

bool halt_is_held_by_label(const struct sandbox *sandbox)
{
    return sandbox->config.kind == KIND_POD &&
           string_equal(labels_get(&sandbox->config.workload_labels, WORKLOAD_LABEL_LOCKDOWN),
                        "true");
}

bool halt_is_roots(const struct sandbox *sandbox)
{
    const uint64_t direct_ns = sandbox->slot.pinned ? sandbox->slot.pinned->direct_lockdown_ns : 0;

    return sandbox_is_locked_down(sandbox) && sandbox->state.member_locked_ns <= direct_ns;
}

int halt_unlock(struct sandbox *sandbox, const struct actor *by, struct error *error)
{
    struct stored_sandbox view = persist_view(sandbox);

    if (!sandbox_is_locked_down(sandbox))
        return false;
    view.state.is_locked = false;
    view.state.member_locked_ns = view.state.label_locked_ns = 0;

    const int result = persist_ahead(sandbox, &view, error);
    if (result < 0)
        return result;
    sandbox->state.is_locked = false;
    sandbox->state.member_locked_ns = sandbox->state.label_locked_ns = 0;
    if (sandbox->slot.pinned)
        slot_unlock(&sandbox->slot, sandbox->state.lease_end_ns);
    audit_change(sandbox, RECORD_UNLOCK, (struct change){.by = by});
    return true;
}

int halt_follow_label(struct sandbox *sandbox, const struct actor *by, struct error *error)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    halt_note_direct(sandbox);
    if (!halt_is_held_by_label(sandbox))
        return sandbox->state.label_locked_ns ? halt_unlock(sandbox, by, error) : 0;
    if (sandbox_is_locked_down(sandbox))
        return 0;
    sandbox->state.label_locked_ns = now;
    halt_record_lockdown(sandbox, by);
    sandbox_wake_controls(sandbox);
    return 0;
}

static void note_lease_end(struct sandbox *sandbox)
{
    struct sandbox_state *state = &sandbox->state;

    if (!state->lease_end_ns || clock_seconds_until(state->lease_end_ns) ||
        TAKE(state->lease_end_is_logged, true))
        return;
    sandbox->cut_wanted_ns = clock_ns(CLOCK_BOOTTIME);
    persist(sandbox);
    audit_change(sandbox, RECORD_EXPIRY, (struct change){.expired = "lease"});
    if (sandbox->lookups)
        lookups_forget(sandbox->lookups);
}

int halt_renew(struct sandbox *sandbox, uint32_t seconds, const struct actor *by,
               struct error *error)
{
    const uint64_t end_ns = clock_deadline(seconds), lease = seconds;

    if (!sandbox->state.lease_end_ns)
        return error_set(error, -EINVAL, "%s has no lease: it was created without --for",
                         sandbox->config.name);
    if (end_ns <= sandbox->state.lease_end_ns)
        return 0;
    note_lease_end(sandbox);

    struct stored_sandbox view = persist_view(sandbox);
    view.state.lease_end_ns = end_ns;
    view.state.lease_end_is_logged = false;

    const int result = persist_ahead(sandbox, &view, error);
    if (result < 0)
        return result;
    sandbox->state = view.state;
    halt_apply(sandbox);
    audit_change(sandbox, RECORD_GRANT, (struct change){.by = by, .lease = &lease});
    sandbox_wake_controls(sandbox);
    return 0;
}

uint64_t halt_tidy(struct sandbox *sandbox)
{
    note_lease_end(sandbox);

    const uint64_t wanted_ns = TAKE(sandbox->cut_wanted_ns, 0);
    if (wanted_ns && slot_halt_reason(&sandbox->slot) != REASON_OK)
        decisions_cut_connections(sandbox, wanted_ns);
    return sandbox->state.lease_end_is_logged ? 0 : sandbox->state.lease_end_ns;
}
