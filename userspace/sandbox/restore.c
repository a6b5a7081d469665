#include "sandbox/restore.h"

#include "kernel/cgroup.h"
#include "sandbox/addresses.h"
#include "sandbox/guards.h"
#include "sandbox/leftovers.h"
#include "sandbox/network.h"
#include "sandbox/state.h"
#include "sandbox/traces.h"
#include "sandbox/watch.h"
#include "util/alloc.h"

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

/* A cgroup that is gone leaves the sandbox with no descriptor, and it is detached afterwards. */
static int revive(struct sandboxes *all, uint64_t id, struct sandbox **sandbox, struct error *error)
{
    const int cgroup = cgroup_open_id(id);

    if (cgroup < 0 && cgroup != -ESTALE && cgroup != -ENOENT)
        return error_errno(error, cgroup, "cannot open the cgroup of a running sandbox");
    *sandbox = sandbox_new(all, cgroup < 0 ? -1 : cgroup);
    (*sandbox)->cgroup_id = id;
    return 0;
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
        if (all->kernel.slots[i].cgroup_id == sandbox->cgroup_id && !all->by_slot[i]) {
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
    const bool exists = sandbox->cgroup >= 0;

    /* Also when the cgroup is gone: its namespace may still have our guard on loopback. */
    if (network_open(sandbox, error) < 0 && exists)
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
        result = watch_start(sandbox, error);
    return cgroup_exists(sandbox->cgroup) ? result : 0;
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

    int result = revive(all, (uint64_t)saved->cgroup_id, &sandbox, error);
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
    int result = revive(all, all->kernel.slots[index].cgroup_id, &sandbox, error);
    if (!sandbox)
        return result;

    AUTO_FREE char *path = cgroup_path(sandbox->cgroup);
    AUTO_FREE char *packed = empty_policy();

    take_slot(sandbox, index);
    sandbox->network.netns_inode = NETNS_INODE_UNKNOWN;
    AUTO_JSON json_t *spec =
        json_pack("{s:o, s:s}", "name", json_sprintf("recovered-%u", sandbox->ref.id), "cgroup",
                  path ? path : "/");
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
        if (!cgroup_exists(sandbox->cgroup) && sandbox_detach(sandbox, NULL, &summary, &error) < 0)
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
        if (all->kernel.slots[i].cgroup_id && !all->by_slot[i])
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
