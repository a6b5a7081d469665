#include "daemon/plan.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/audit.h"
#include "daemon/controls/controls.h"
#include "daemon/controls/halt.h"
#include "daemon/hosts.h"
#include "daemon/intake/decisions.h"
#include "daemon/lifecycle.h"
#include "daemon/members/bounds.h"
#include "daemon/members/group.h"
#include "daemon/members/refit.h"
#include "daemon/persist.h"
#include "daemon/relay/proxy.h"
#include "daemon/relay/relay.h"
#include "daemon/relay/supply.h"
#include "daemon/swap.h"
#include "model/workload.h"

void plan_clear(struct plan *plan)
{
    sandbox_config_clear(&plan->config);
    sandbox_state_clear(&plan->state);
    policies_release(plan->policy);
    prefetch_clear(&plan->prefetch);
    supply_free(plan->supply);
}

static int enforce(struct sandbox *sandbox, struct generation *first, const struct plan *plan,
                   struct error *error)
{
    struct backend *backend = sandbox->backend;
    int result = backend->ops->adopt(backend, error);

    if (result < 0)
        return result;

    const struct stored_sandbox view = persist_view(sandbox);
    result = persist_ahead(sandbox, &view, error);
    if (result < 0 && !plan->must_hold)
        return result;
    sandbox->is_unsaved = result < 0;
    sandbox->slot.pinned->workload_hash = workload_hash(sandbox->config.workload);
    /* The filters name the slot, so from here on the next daemon must find the same one. */
    sandbox->slot.pinned->old_listeners = !sandbox->config.owner;
    sandbox->slot.pinned->target_id = sandbox->placement.target_id;
    result = backend->ops->open(backend, error);
    if (result < 0)
        return result;
    result = relay_prepare(sandbox, first->policy, error);
    if (result < 0 && !plan->must_hold)
        return result;
    result = generation_add_hosts(&sandbox->slot, first, &sandbox->state.hosts, error);
    if (result < 0 && !plan->must_hold)
        return result;
    result = prefetch_learn(&plan->prefetch, &sandbox->slot, first);
    if (result < 0)
        return error_errno(error, result, "cannot write the addresses of the allowed names");
    swap_publish(sandbox, sandbox->policy, first);
    result = backend->ops->enforce(backend, error);
    if (result < 0)
        backend->ops->release(backend, &(struct error){0});
    return result;
}

static int start(struct sandbox *sandbox, struct plan *plan, struct strings *warnings,
                 struct error *error)
{
    CLEANUP(generation_clear) struct generation first = {0};
    int result = slot_claim(sandbox->slot.tables, NULL, &sandbox->slot, error);

    if (result < 0)
        return result;
    halt_apply(sandbox);
    lifecycle_equip(sandbox, sandbox->config.interface ? &interface_backend : &cgroup_backend);
    result = slot_restore_usage(&sandbox->slot, &sandbox->state);
    if (result < 0)
        return error_errno(error, result, "cannot carry over the upload counts");
    result = generation_prepare(&sandbox->slot, sandbox->policy->policy, sandbox->policy->table.id,
                                sandbox->damage ? &(struct grants){0} : &sandbox->state.grants,
                                sandbox->config.audit, &first, error);
    if (result < 0)
        return result;
    hosts_take(sandbox, warnings);
    proxy_open(sandbox, relay_send_setup, warnings);
    supply_open(sandbox, TAKE_PTR(plan->supply), relay_send_secrets);
    task_lock(&lifecycle_targets);
    result = enforce(sandbox, &first, plan, error);
    task_unlock(&lifecycle_targets);
    return result;
}

/* Deals with the sockets from before the attach. `run` has made its cgroup just now. */
static int settle_old_sockets(struct sandbox *sandbox, struct strings *warnings)
{
    CLEANUP(socket_list_clear) struct socket_list sockets = {0};
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    if (sandbox->config.owner || sandbox->config.interface)
        return sandbox->config.owner ? 0 : -1;

    int result = sandbox->backend->ops->list(sandbox->backend, now, &sockets);
    if (result == 0 && sockets.count == 0)
        sandbox->slot.pinned->old_listeners = false;
    else if (result == 0)
        result = decisions_cut_connections(sandbox, now);
    if (result >= 0)
        return result;
    strings_addf(warnings, "open connections cannot be listed (%s): the denied ones will time out",
                 strerror(-result));
    return 0;
}

static void settle(struct sandbox *sandbox, bool has_inherited, struct attached *attached)
{
    CLEANUP(labels_clear) struct labels gaps = {0};

    sandbox->backend->ops->list_gaps(sandbox->backend, false, &gaps);
    for (size_t i = 0; i < gaps.count; i++)
        strings_addf(&attached->warnings, "not covered: %s: %s", gaps.items[i].key,
                     gaps.items[i].value);
    if (has_inherited)
        strings_addf(
            &attached->warnings,
            "it keeps the controls of its last start; 'egressctl status %s' shows them, and a detach ends them",
            sandbox->config.name);
    attached->cut = settle_old_sockets(sandbox, &attached->warnings);
}

static int choose_name(struct plan *plan, struct error *error)
{
    const struct sandbox *namesake =
        plan->config.name ? sandboxes_find(plan->config.name, plan->config.member_uid) : NULL;

    if (!namesake || namesake->phase == SANDBOX_STOPPED)
        return 0;
    if (!plan->last)
        return error_set(error, -EEXIST, "a sandbox named %s exists already", plan->config.name);
    /* Another has taken the name meanwhile, and enforcement matters more. */
    string_set(&plan->config.name, NULL);
    return 0;
}

/* A lockdown takes no lock, so one may have reached either of the two since the state was copied.
 */
static void share_lockdown(struct sandbox *from, struct sandbox *to)
{
    const bool is_labels = from->state.label_locked_ns;

    if (!sandbox_is_locked_down(from) ||
        (to->state.is_locked && (is_labels || !to->state.label_locked_ns)))
        return;
    to->state.is_locked = true;
    to->state.label_locked_ns = from->state.label_locked_ns;
    halt_apply(to);
    persist(to);
}

static void inherit_damage(struct sandbox *sandbox, const struct sandbox *last)
{
    string_set(&sandbox->damage, last->damage);
    string_set(&sandbox->damaged_policy_key, last->damaged_policy_key);
    sandbox->state.has_ceiling |= last->state.has_ceiling;
    sandbox->config.audit = false;
}

/* Of two that are made for one workload at once, the later would lose the other's controls. */
static int check_alone(const struct plan *plan, struct error *error)
{
    const struct sandbox *other =
        plan->last ? NULL : sandboxes_find_workload(plan->config.workload);

    return other ? error_set(error, -EEXIST, "%s has got the sandbox %s meanwhile; try again",
                             plan->config.workload, other->config.name)
                 : 0;
}

int plan_keep_for_first_start(struct plan *plan, struct attached *attached, struct error *error)
{
    int result = check_alone(plan, error);

    if (result < 0)
        return result;

    struct sandbox *sandbox = attached->sandbox =
        sandbox_new(plan->tables, TAKE(plan->config, (struct sandbox_config){0}),
                    TAKE(plan->state, (struct sandbox_state){0}));

    attached->cut = -1;
    sandbox->policy = TAKE_PTR(plan->policy);
    sandbox->state.has_ceiling = policy_has_ceiling(sandbox->policy->policy);
    controls_init(sandbox);
    lifecycle_note_stopped(sandbox);

    const struct stored_sandbox view = persist_view(sandbox);

    result = persist_ahead(sandbox, &view, error);
    if (result < 0)
        persist_forget(sandbox);
    return result;
}

int plan_carry_out(struct plan *plan, struct attached *attached, struct error *error)
{
    const bool is_archived = audit_archive(plan->policy, plan->config.member_uid);
    int result = bounds_check_room(&plan->config, error) ?: check_alone(plan, error) ?: choose_name(plan, error);

    if (result < 0)
        return result;

    struct sandbox *sandbox =
        sandbox_new(plan->tables, TAKE(plan->config, (struct sandbox_config){0}),
                    TAKE(plan->state, (struct sandbox_state){0}));
    struct sandbox_config *config = &sandbox->config;

    attached->sandbox = sandbox;
    sandbox->policy = TAKE_PTR(plan->policy);
    sandbox->state.is_locked = plan->last && sandbox_is_locked_down(plan->last);
    sandbox->state.label_locked_ns = plan->last ? plan->last->state.label_locked_ns : 0;
    config->kind = sandbox_config_kind(config);

    const bool starts_locked = !sandbox->state.is_locked && halt_is_held_by_label(sandbox);
    if (starts_locked) {
        sandbox->state.is_locked = true;
        sandbox->state.label_locked_ns = clock_ns(CLOCK_BOOTTIME);
    }
    config->name =
        config->name ?: xasprintf("%s-%.8s", sandbox_kind_name(config->kind), sandbox->id);
    sandbox->state.has_ceiling = policy_has_ceiling(sandbox->policy->policy);
    if (plan->last && plan->last->damage && plan->keeps_rules)
        inherit_damage(sandbox, plan->last);
    controls_init(sandbox);

    result = start(sandbox, plan, &attached->warnings, error);
    if (result < 0) {
        if (sandbox->backend)
            lifecycle_dismantle(sandbox, false);
        if (plan->last)
            share_lockdown(sandbox, plan->last);
        persist_forget(sandbox);
        return result;
    }
    if (plan->last) {
        share_lockdown(plan->last, sandbox);
        persist_forget(plan->last);
    }
    lifecycle_run(sandbox);
    if (config->member_uid) {
        refit_soon();
        /* A group that is not in /etc/group may have been made unseen. */
        group_look_up();
    }
    /* A lockdown may have come while it started, and the last one's file has left room. */
    if (sandbox->state.is_locked || sandbox->is_unsaved)
        persist(sandbox);
    audit_policy_change(sandbox, RECORD_ATTACH,
                        (struct change){.by = plan->by,
                                        .target = sandbox_config_target(config),
                                        .why = config->notice},
                        is_archived);
    if (starts_locked)
        audit_change(sandbox, RECORD_LOCKDOWN, (struct change){.by = plan->by});
    else if (halt_follow_label(sandbox, plan->by, error) < 0)
        strings_addf(&attached->warnings, "it stays locked down: %s", error->text);
    prefetch_learn_neighbours(&plan->prefetch, sandbox);
    settle(sandbox, plan->last && workload_has_history(&plan->last->config, &plan->last->state),
           attached);
    return 0;
}
