#include "daemon/persist.h"

#include "base/clock.h"
#include "datapath/map_gc.h"

struct stored_sandbox persist_view(struct sandbox *sandbox)
{
    return (struct stored_sandbox){
        .id = sandbox->id,
        .created = sandbox->created,
        .slot = sandbox->slot.ref.slot,
        .kernel_id = sandbox->slot.ref.id,
        .placement = sandbox->placement,
        .is_stopped = sandbox->phase == SANDBOX_STOPPED,
        .policy_key = sandbox->damaged_policy_key ?: sandbox->policy->key,
        .config = sandbox->config,
        .state = sandbox->state,
    };
}

static void release_slot(struct sandbox *sandbox)
{
    if (!sandbox->slot.pinned)
        return;
    slot_release(&sandbox->slot);
    map_gc_schedule(sandbox->slot.tables);
}

/* Until the store has it, the kernel is what keeps a revocation, or a stopped workload's state. */
int persist_ahead(struct sandbox *sandbox, const struct stored_sandbox *view, struct error *error)
{
    const int result = store_save(view, error);
    if (result < 0)
        return result;
    sandbox->is_unsaved = false;
    for (size_t i = 0; i < sandbox->revoked.count; i++)
        slot_unmark_revoked(&sandbox->slot, sandbox->revoked.items[i]);
    strings_clear(&sandbox->revoked);
    if (view->is_stopped)
        release_slot(sandbox);
    return 0;
}

static int save(struct sandbox *sandbox, struct error *error)
{
    const struct stored_sandbox view = persist_view(sandbox);
    const int result = persist_ahead(sandbox, &view, error);

    if (result == 0 || sandbox->slot.pinned || !store_overwrite(&view))
        return result;
    sandbox->is_unsaved = false;
    return 0;
}

static void try_again(void *timer)
{
    struct error error;

    for (struct sandbox *sandbox = sandboxes_first(); sandbox; sandbox = sandbox->next) {
        if (!sandbox->is_unsaved)
            continue;
        /* One at a time, since there may be thousands. */
        timer_start(timer, save(sandbox, &error) == 0 ? 0 : NS_PER_SECOND);
        return;
    }
}

void persist(struct sandbox *sandbox)
{
    static struct timer retry = {.run = try_again, .context = &retry};
    struct error error;

    if (sandbox->phase == SANDBOX_ENDED || save(sandbox, &error) == 0)
        return;
    if (!TAKE(sandbox->is_unsaved, true))
        log_message("%s: %s; the change is in force", sandbox->config.name, error.text);
    timer_start(&retry, NS_PER_SECOND);
}

void persist_forget(struct sandbox *sandbox)
{
    release_slot(sandbox);
    store_remove(sandbox->id);
    sandbox_delist(sandbox);
}
