#include "daemon/lifecycle.h"

#include "base/clock.h"
#include "daemon/addresses.h"
#include "daemon/audit.h"
#include "daemon/backend/cgroup_watch.h"
#include "daemon/controls/approvals.h"
#include "daemon/controls/controls.h"
#include "daemon/controls/halt.h"
#include "daemon/directory.h"
#include "daemon/intake/decisions.h"
#include "daemon/intake/intake.h"
#include "daemon/persist.h"
#include "daemon/relay/proxy.h"
#include "daemon/relay/relay.h"
#include "daemon/relay/supply.h"
#include "daemon/resolver.h"
#include "daemon/swap.h"
#include "daemon/traffic/measure.h"
#include "daemon/traffic/traffic.h"

#define FORGET_INTERVAL_NS (5 * NS_PER_SECOND)

struct task_lock lifecycle_targets;
struct slot_counters lifecycle_past_counters;

static struct slot_limits slot_limits;

void lifecycle_set_limits(const struct sandbox_limits *limits)
{
    slot_limits = limits->slot;
    addresses_set_quota(limits->address_quota);
    for (struct sandbox *sandbox = sandboxes_first(); sandbox; sandbox = sandbox->next) {
        if (!sandbox->backend)
            continue;
        slot_set_limits(&sandbox->slot, &slot_limits);
        /* A renewal that was timed for a longer floor would come too late. */
        if (sandbox->aging.renewal.due_ns)
            timer_start(&sandbox->aging.renewal, 0);
    }
}

static void wake(void *sandbox)
{
    sandbox_defer(sandbox, lifecycle_tend);
}

/* A sandbox that has no rules yet gets its relay with them. */
static int serve(void *context, const struct dns_listeners *listeners, const char *resolv_conf,
                 struct error *error)
{
    struct sandbox *sandbox = context;
    const int result = resolver_serve(sandbox, listeners, resolv_conf, error);
    struct error cause;

    if (result == 0 && sandbox->generation.policy &&
        relay_prepare(sandbox, sandbox->generation.policy, &cause) < 0)
        log_message("%s: %s", sandbox->config.name, cause.text);
    return result;
}

/* It may have a relay and no resolver, which must not outlast the namespace's descriptor either. */
static void stop_serving(void *context)
{
    struct sandbox *sandbox = context;

    relay_close(sandbox);
    if (sandbox->lookups)
        resolver_stop(sandbox);
}

void lifecycle_equip(struct sandbox *sandbox, const struct backend_ops *ops)
{
    sandbox_note_slot(sandbox);
    slot_set_limits(&sandbox->slot, &slot_limits);
    traffic_open(sandbox);
    sandbox->backend = backend_new(&(struct backend){
        .ops = ops,
        .owner = {sandbox, wake, serve, stop_serving},
        .slot = &sandbox->slot,
        .config = &sandbox->config,
        .placement = &sandbox->placement,
    });
}

void lifecycle_run(struct sandbox *sandbox)
{
    sandbox->phase = SANDBOX_RUNNING;
    sandbox->backend->is_enforced = true;
    addresses_keep_renewed(sandbox);
    controls_start(sandbox);
    directory_note_sandbox(&sandbox->config);
}

void lifecycle_dismantle(struct sandbox *sandbox, bool at_once)
{
    backend_stop_serving(sandbox->backend);
    proxy_close(sandbox);
    supply_close(sandbox);

    /* From here on no event is taken in for it, so its counters are final. */
    struct backend *backend = TAKE_PTR(sandbox->backend);
    sandbox->final_counters = slot_read_counters(&sandbox->slot);
    slot_counters_add(&lifecycle_past_counters, &sandbox->final_counters, 1);
    addresses_stop(sandbox);
    decisions_forget(sandbox);
    traffic_close(sandbox);
    backend_free(backend, at_once);
    generation_clear(&sandbox->generation);
}

static void forget_removed_workloads(void *timer)
{
    CLEANUP(selection_clear) struct selection all = selection_of_all();

    for (size_t i = 0; i < all.count; i++, task_yield()) {
        const char *path = all.items[i]->config.workload_path;

        if (all.items[i]->phase != SANDBOX_STOPPED || !path)
            continue;

        CLEANUP(sandbox_unlockp) struct sandbox *sandbox = sandbox_lock(all.items[i]);
        if (sandbox && OFF_LOOP(access(path, F_OK) < 0 && errno == ENOENT))
            persist_forget(sandbox);
        else if (sandbox)
            timer_start(timer, FORGET_INTERVAL_NS);
    }
}

void lifecycle_note_stopped(struct sandbox *sandbox)
{
    static struct timer timer = {
        .run = forget_removed_workloads, .context = &timer, .in_task = true};

    sandbox->phase = SANDBOX_STOPPED;
    if (sandbox->config.workload_path)
        timer_start(&timer, NS_PER_SECOND);
    directory_note_sandbox(&sandbox->config);
}

static void stop(struct sandbox *sandbox)
{
    struct sandbox_state *state = &sandbox->state;
    const struct grants unrevoked = swap_unrevoked(sandbox, &state->grants);

    if (slot_save_usage(&sandbox->slot, state) < 0) {
        log_message("%s: its upload counts cannot be read, so its next start is locked down",
                    sandbox->config.name);
        state->is_locked = true;
        state->label_locked_ns = 0;
    }
    halt_note_direct(sandbox);
    state->is_locked = sandbox_is_locked_down(sandbox);
    grants_clear(&state->grants);
    state->grants = unrevoked;
    lifecycle_note_stopped(sandbox);
    persist(sandbox);
}

static int release_target(struct backend *backend, struct error *error)
{
    /* Emptying a cgroup is slow, and leaves nothing to attach to. */
    const bool frees_target = !backend->config->owner && !backend->is_gone;

    if (frees_target)
        task_lock(&lifecycle_targets);

    const int result = backend->ops->release(backend, error);
    if (frees_target)
        task_unlock(&lifecycle_targets);
    return result;
}

int lifecycle_detach(struct sandbox *sandbox, const struct actor *by, struct error *error)
{
    if (sandbox->phase == SANDBOX_STOPPED) {
        persist_forget(sandbox);
        return 0;
    }
    controls_catch_up(sandbox);
    /* Without an owner the workload lives on, and would be free. */
    if (by && by->uid != 0 && !sandbox->config.owner && halt_is_roots(sandbox))
        return error_set(error, -EPERM, "root has locked %s down, so only root can detach it",
                         sandbox->config.name);
    /* Once the hooks are gone, a connection that closes takes its counters with it. */
    if (!sandbox->config.owner)
        traffic_measure(sandbox);

    const int result = release_target(sandbox->backend, error);
    if (result < 0)
        return result;
    backend_stop_serving(sandbox->backend);
    traffic_measure_last(sandbox);
    intake_drain(sandbox);
    approvals_abandon(sandbox);
    intake_report_loss(sandbox);
    lifecycle_dismantle(sandbox, by);

    const struct slot_counters *final = &sandbox->final_counters;
    const struct totals totals = {final->allowed, final->denied, final->incidental,
                                  final->audited, final->lost,   sandbox->final_traffic};
    audit_change(sandbox, RECORD_DETACH, (struct change){.by = by, .totals = &totals});
    if (!by && sandbox->config.workload)
        stop(sandbox);
    else
        persist_forget(sandbox);
    return 0;
}

void lifecycle_tend(struct sandbox *sandbox)
{
    struct error error;

    if (sandbox->phase != SANDBOX_RUNNING || sandbox->backend->ops->tend(sandbox->backend) ||
        lifecycle_detach(sandbox, NULL, &error) == 0)
        return;
    /* One of its processes is slow to die. It stays enforced meanwhile. */
    log_message("%s", error.text);
    timer_start(&sandbox->backend->later, NS_PER_SECOND);
}

void lifecycle_notice_removals(void)
{
    CLEANUP(selection_clear) struct selection gone = {0};

    cgroup_watches_poll();
    for (struct sandbox *sandbox = sandboxes_first(); sandbox; sandbox = sandbox->next)
        if (sandbox->phase == SANDBOX_RUNNING && (!sandbox->backend || sandbox->backend->is_gone))
            selection_add(&gone, sandbox);
    for (size_t i = 0; i < gone.count; i++) {
        CLEANUP(sandbox_unlockp) struct sandbox *sandbox = sandbox_lock(gone.items[i]);

        if (sandbox)
            lifecycle_tend(sandbox);
    }
}
