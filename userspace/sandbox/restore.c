#include "sandbox/restore.h"

#include "base/alloc.h"
#include "sandbox/controls/halt.h"
#include "sandbox/enforcement/guards.h"
#include "sandbox/enforcement/network.h"
#include "sandbox/enforcement/target.h"
#include "sandbox/maps/addresses.h"
#include "sandbox/maps/leftovers.h"
#include "sandbox/maps/traces.h"
#include "sandbox/state.h"

static char *empty_policy(void)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;

    if (policy_load(&(struct policy_sources){0}, "/", stderr, &policy) < 0)
        abort();
    return policy_pack(policy);
}

static void mark_damaged(struct sandbox *sandbox, const char *why)
{
    free(sandbox->damage);
    sandbox->damage = xstrdup(why);
    sandbox->spec.audit = false;
    log_message("%s: %s; everything is denied until 'egressctl reload %s --policy POLICY'",
                sandbox->spec.name, why, sandbox->spec.name);
}

/* A sandbox whose target is gone is revived too, and detached afterwards. */
static int revive(struct sandboxes *all, uint64_t id, struct sandbox **sandbox, struct error *error)
{
    *sandbox = sandbox_new(all, id & TARGET_INTERFACE ? &target_interface : &target_cgroup);
    (*sandbox)->target_id = id;

    const int result = (*sandbox)->target->revive(*sandbox, error);
    if (result < 0)
        sandbox_free(TAKE_PTR(*sandbox));
    return result;
}

static void take_slot(struct sandbox *sandbox, uint32_t index)
{
    sandbox->slot = &sandbox->all->kernel.slots[index];
    sandbox->ref = (struct sandbox_ref){index, sandbox->slot->id};
    sandbox->all->by_slot[index] = sandbox;
}

static int find_slot(struct sandbox *sandbox, struct error *error)
{
    const struct sandboxes *all = sandbox->all;

    for (uint32_t i = 0; i < MAX_SANDBOXES; i++) {
        if (all->kernel.slots[i].target_id == sandbox->target_id && !all->by_slot[i]) {
            take_slot(sandbox, i);
            return 0;
        }
    }

    /* The pins were lost, or a daemon died while it was attaching or detaching. */
    const int result = sandbox_claim_slot(sandbox, error);
    if (result == 0)
        sandbox->slot->old_listeners = true;
    return result;
}

static int resume(struct sandbox *sandbox, const char *packed, const struct leftovers *leftovers,
                  struct error *error)
{
    struct generation next = {0};
    const bool exists = sandbox->target->exists(sandbox);

    halt_restore(sandbox);

    /* Also when the cgroup is gone: its namespace may still have our guard on loopback. */
    if (sandbox->target->open(sandbox, error) < 0 && exists)
        log_message("%s: lookups will fail: %s", sandbox->spec.name, error->text);

    int result = generation_prepare(sandbox, packed, &next, error);
    if (result == 0) {
        result = leftovers_carry(leftovers, &next);
        if (result < 0)
            error_errno(error, result, "cannot write the learned addresses");
    }
    if (result == 0)
        generation_commit(&next);

    /* Not generation_clear(): the stored policy must stay for the next attempt. */
    learned_clear(&next.learned);
    ruleset_release(&sandbox->all->tables, next.ruleset);
    if (result < 0 || !exists)
        return result;

    addresses_keep_renewed(sandbox);
    result = sandbox_enforce(sandbox, error);
    if (result == 0)
        result = sandbox->target->watch(sandbox, error);
    return sandbox->target->exists(sandbox) ? result : 0;
}

static int restore_saved(struct sandboxes *all, const struct saved_sandbox *saved,
                         const struct leftovers *leftovers, struct error *error)
{
    CLEANUP(sandbox_spec_clear) struct sandbox_spec spec = {0};
    AUTO_FREE char *packed = NULL;
    struct sandbox *sandbox = NULL;

    if (sandbox_spec_parse(saved->spec, &spec, error) < 0 || !spec.name) {
        log_message("the state of the sandbox %s is damaged", saved->id);
        return 0;
    }

    int result = revive(all, (uint64_t)saved->target_id, &sandbox, error);
    if (!sandbox)
        return result;
    sandbox->spec = TAKE(spec, (struct sandbox_spec){0});
    snprintf(sandbox->id, sizeof(sandbox->id), "%s", saved->id);
    sandbox->created = saved->created;
    sandbox->network.netns_inode = (uint64_t)saved->netns_inode;
    sandbox->owner_started = (uint64_t)saved->owner_started;

    if (state_load_policy(saved->policy_key, &packed, error) < 0) {
        mark_damaged(sandbox, error->text);
        packed = empty_policy();
    }

    /* If it needs a slot, its old one: the guard on loopback is known by that number. */
    all->next_slot = (uint32_t)json_number_at(saved->json, "slot");
    result = find_slot(sandbox, error);
    return result < 0 ? result : resume(sandbox, packed, leftovers, error);
}

/* A slot that is in use with no readable state. */
static int restore_orphan(struct sandboxes *all, uint32_t index, const struct leftovers *leftovers,
                          struct error *error)
{
    struct sandbox *sandbox = NULL;
    int result = revive(all, all->kernel.slots[index].target_id, &sandbox, error);
    if (!sandbox)
        return result;

    AUTO_JSON json_t *spec = sandbox->target->locate(sandbox);
    AUTO_FREE char *packed = empty_policy();

    take_slot(sandbox, index);
    sandbox->network.netns_inode = NETNS_INODE_UNKNOWN;
    json_object_set_new(spec, "name", json_sprintf("recovered-%u", sandbox->ref.id));
    result = sandbox_spec_parse(spec, &sandbox->spec, error);
    if (result < 0)
        return result;
    mark_damaged(sandbox, "its state file is missing or damaged");
    return resume(sandbox, packed, leftovers, error);
}

static void detach_removed(struct sandboxes *all)
{
    for (struct sandbox *sandbox = all->list, *next; sandbox; sandbox = next) {
        AUTO_JSON json_t *summary = NULL;
        struct error error;

        next = sandbox->next;
        if (!sandbox->target->exists(sandbox) &&
            sandbox_detach(sandbox, NULL, &summary, &error) < 0)
            log_message("%s", error.text);
    }
}

int restore_all(struct sandboxes *all, struct error *error)
{
    AUTO_FREE struct saved_sandbox *saved = NULL;
    size_t count = 0;
    int result = state_load(&saved, &count, error);
    struct leftovers *leftovers = leftovers_read(all);

    for (size_t i = 0; i < count; i++) {
        if (result == 0)
            result = restore_saved(all, &saved[i], leftovers, error);
        json_decref(saved[i].json);
    }
    for (uint32_t i = 0; i < MAX_SANDBOXES && result == 0; i++)
        if (all->kernel.slots[i].target_id && !all->by_slot[i])
            result = restore_orphan(all, i, leftovers, error);

    /* After a failure some sandboxes still run on the old entries. */
    all->tables.closing = result < 0;
    leftovers_retire(leftovers);
    if (result < 0)
        return result;

    detach_removed(all);
    guards_collect(all);
    locals_sweep(&all->kernel, all->epoch);
    traces_sweep_later(all);
    state_sweep(all);
    return 0;
}
