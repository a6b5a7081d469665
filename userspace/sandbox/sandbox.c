/* The parts of a sandbox's life that attaching, restoring and detaching share. */
#include "sandbox/sandbox.h"

#include <sys/random.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "events/archive.h"
#include "sandbox/controls/halt.h"
#include "sandbox/enforcement/target.h"
#include "sandbox/enforcement/watch.h"
#include "sandbox/intake/decisions.h"
#include "sandbox/maps/traces.h"
#include "sandbox/state.h"

/* For each sandbox: 10 a second, after a burst of 1,000. */
static const struct budget flow_budget = {.interval_ns = 100 * NS_PER_MS, .burst = 1000};

struct sandbox *sandbox_new(struct sandboxes *all, const struct target *target)
{
    struct sandbox *sandbox = xcalloc(1, sizeof(*sandbox));
    unsigned long long random = clock_ns(CLOCK_REALTIME);

    if (getrandom(&random, sizeof(random), GRND_INSECURE) < 0)
        log_message("no random numbers: the sandbox's id comes from the clock");
    snprintf(sandbox->id, sizeof(sandbox->id), "%016llx", random);
    sandbox->all = all;
    sandbox->created = time(NULL);
    sandbox->target = target;
    sandbox->cgroup = -1;
    sandbox->network.netns = -1;
    sandbox->learned.tables = &all->tables;
    sandbox->parent_watch = -1;
    DL_APPEND(all->list, sandbox);
    return sandbox;
}

/* In turn, so that a freed slot goes on serving its last connections for as long as can be. */
int sandbox_claim_slot(struct sandbox *sandbox, struct error *error)
{
    struct sandboxes *all = sandbox->all;

    for (uint32_t tried = 0; tried < MAX_SANDBOXES; tried++) {
        const uint32_t index = all->next_slot++ % MAX_SANDBOXES;
        struct sandbox_slot *slot = &all->kernel.slots[index];

        if (all->by_slot[index] || slot->target_id)
            continue;
        __atomic_store_n(&slot->id, 0, __ATOMIC_SEQ_CST);
        *slot = (struct sandbox_slot){.flow_budget = flow_budget};
        slot->id = kernel_new_id(&all->kernel);
        sandbox->ref = (struct sandbox_ref){index, slot->id};
        sandbox->slot = slot;
        all->by_slot[index] = sandbox;
        return 0;
    }
    return error_set(error, -ENOSPC, "there are %d sandboxes already, which is the limit",
                     MAX_SANDBOXES);
}

void sandbox_apply_limits(struct sandbox *sandbox)
{
    const struct sandbox_limits *limits = &sandbox->all->limits;
    struct budget *budgets[] = {&sandbox->slot->denial_budget, &sandbox->slot->allow_budget};

    sandbox->slot->address_floor_ns = limits->address_floor_ns;
    for (size_t i = 0; i < ARRAY_SIZE(budgets); i++) {
        *budgets[i] = (struct budget){.interval_ns = (uint32_t)(NS_PER_SECOND / limits->event_rate),
                                      .burst = (uint32_t)limits->event_burst};
    }
    sandbox->slot->named_until_ns = sandbox->slot->repeat_until_ns = sandbox->slot->peer_until_ns =
        0;

    /* A renewal that was timed for a longer floor would come too late. */
    if (sandbox->renewal)
        event_active(sandbox->renewal, EV_TIMEOUT, 0);
}

int sandbox_enforce(struct sandbox *sandbox, struct error *error)
{
    sandbox_apply_limits(sandbox);
    sandbox->slot->target_id = sandbox->target_id;
    halt_restore(sandbox);
    if (controls_are_in_use(sandbox))
        controls_wake(sandbox);
    return sandbox->target->enforce(sandbox, error);
}

void sandbox_free(struct sandbox *sandbox)
{
    struct sandboxes *all = sandbox->all;

    watch_stop(sandbox);
    sandbox->target->close(sandbox);
    if (sandbox->renewal)
        event_free(sandbox->renewal);
    if (sandbox->controls_timer)
        event_free(sandbox->controls_timer);
    if (sandbox->reaper)
        event_free(sandbox->reaper);
    learned_clear(&sandbox->learned);
    ruleset_release(&all->tables, sandbox->ruleset);
    decisions_forget(sandbox);
    if (sandbox->slot)
        all->by_slot[sandbox->ref.slot] = NULL;
    DL_DELETE(all->list, sandbox);
    closep(&sandbox->cgroup);
    sandbox_spec_clear(&sandbox->spec);
    free(sandbox->doomed);
    free(sandbox->damage);
    free(sandbox);
}

/*
 * The slot keeps its id and generation. Data that a process wrote just before it exited is still
 * on its way out, and the verdicts cached on those sockets let it arrive.
 */
void sandbox_remove(struct sandbox *sandbox)
{
    if (sandbox->slot) {
        usage_retire(sandbox);
        sandbox->slot->target_id = 0;
    }
    state_remove(sandbox);
    traces_sweep_later(sandbox->all);
    sandbox_free(sandbox);
}

bool sandbox_is_host_address(const struct sandbox *sandbox, const struct address *address)
{
    if (address_is_loopback(address))
        return sandbox->slot->host_network;
    return locals_contain(sandbox->all->host_addresses, address);
}

bool sandbox_is_local_address(const struct sandbox *sandbox, const struct address *address)
{
    const struct locals *locals =
        sandbox->slot->host_network ? sandbox->all->host_addresses : sandbox->network.addresses;

    return address_is_loopback(address) || (locals && locals_contain(locals, address));
}

void sandbox_log(const struct sandbox *sandbox, struct record *record)
{
    record->sandbox = sandbox->spec.name;
    record->sandbox_id = sandbox->id;
    record->labels = sandbox->spec.labels;
    record->container = record->container ? record->container : sandbox->spec.container;
    record->pod = sandbox->spec.pod;
    record->pod_namespace = sandbox->spec.pod_namespace;
    record->policy = policy_digest(sandbox->ruleset->policy);
    eventlog_append(sandbox->all->log, record);

    /* The file with the attach may be deleted before this one. */
    if (eventlog_is_first_mention(sandbox->all->log, record->policy) &&
        archive_touch(record->policy) < 0 && !json_object_get(record->details, "policy_text")) {
        AUTO_FREE char *text = policy_normal_form(sandbox->ruleset->policy);

        archive_store(record->policy, text);
    }
}

void sandbox_log_change(const struct sandbox *sandbox, enum record_type type, const json_t *by,
                        json_t *details)
{
    AUTO_JSON json_t *owned = details;
    struct record record = {.type = type, .details = owned};

    if (by)
        json_object_set_new(owned, "by", json_deep_copy(by));
    if (type == RECORD_ATTACH || type == RECORD_RELOAD) {
        AUTO_FREE char *text = policy_normal_form(sandbox->ruleset->policy);

        archive_policy(owned, policy_digest(sandbox->ruleset->policy), text);
    }
    sandbox_log(sandbox, &record);
    eventlog_flush(sandbox->all->log);
    if (sandbox->all->observer)
        sandbox->all->observer->changed(sandbox->all->observer->context, sandbox, type, by);
}
