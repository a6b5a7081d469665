#include "daemon/controls/controls.h"

#include <sys/param.h>

#include "api/direct_notes.h"
#include "base/clock.h"
#include "daemon/controls/approvals.h"
#include "daemon/controls/grants.h"
#include "daemon/controls/halt.h"

#define LOOK_DELAY_NS (250 * NS_PER_MS)

/* Returns when the next grant ends, or 0. */
static uint64_t catch_up(struct sandbox *sandbox)
{
    struct sandbox_slot *slot = sandbox->slot.pinned;
    const struct actor by = {.pid = __atomic_exchange_n(&slot->direct_pid, 0, __ATOMIC_SEQ_CST),
                             .uid = slot->direct_uid};
    AUTO_JSON json_t *notes = by.pid ? direct_notes_take(sandbox->id) : NULL;
    CLEANUP(actor_clear) struct actor locker = direct_notes_actor(notes, NULL, &by);

    halt_note_direct(sandbox);
    if (slot_is_locked_down(&sandbox->slot) &&
        halt_record_lockdown(sandbox, by.pid ? &locker : NULL))
        sandbox_wake_controls(sandbox);
    return grants_tidy(sandbox, by.pid ? &by : NULL, notes);
}

void controls_catch_up(struct sandbox *sandbox)
{
    if (sandbox->phase == SANDBOX_RUNNING && sandbox->slot.pinned->direct_pid)
        catch_up(sandbox);
}

static void tidy(struct sandbox *sandbox)
{
    uint64_t next = catch_up(sandbox);

    next = clock_earlier(next, halt_tidy(sandbox));
    next = clock_earlier(next, approvals_tidy(sandbox));
    if (next)
        timer_start(&sandbox->controls, next - MIN(next, clock_ns(CLOCK_BOOTTIME)));
}

static void on_due(void *sandbox)
{
    sandbox_defer(sandbox, tidy);
}

void controls_init(struct sandbox *sandbox)
{
    sandbox->controls = (struct timer){.run = on_due, .context = sandbox};
}

static void look(void *context)
{
    (void)context;
    for (struct sandbox *sandbox = sandboxes_first(); sandbox; sandbox = sandbox->next)
        if (sandbox->phase == SANDBOX_RUNNING && sandbox->slot.pinned->direct_pid)
            sandbox_defer(sandbox, tidy);
}

void controls_look_soon(void)
{
    static struct timer timer = {.run = look};

    timer_start(&timer, LOOK_DELAY_NS);
}

void controls_start(struct sandbox *sandbox)
{
    const struct sandbox_state *state = &sandbox->state;

    if (slot_halt_reason(&sandbox->slot) != REASON_OK)
        sandbox->cut_wanted_ns = clock_ns(CLOCK_BOOTTIME);
    if (sandbox->slot.pinned->direct_pid)
        timer_start(&sandbox->controls, LOOK_DELAY_NS);
    else if (sandbox->slot.pinned->halt_ns || state->grants.count || state->requests.count)
        sandbox_wake_controls(sandbox);
}
