/* Creates a sandbox, and ends one. */
#include "base/alloc.h"
#include "sandbox/controls/approvals.h"
#include "sandbox/controls/halt.h"
#include "sandbox/enforcement/guards.h"
#include "sandbox/enforcement/target.h"
#include "sandbox/generation.h"
#include "sandbox/intake/intake.h"
#include "sandbox/state.h"

static int adopt_spec(struct sandbox *sandbox, const struct sandbox_spec *spec, struct error *error)
{
    if (!spec->name)
        json_object_set_new(spec->json, "name", json_sprintf("%s-%.8s", spec->kind, sandbox->id));
    return sandbox_spec_parse(spec->json, &sandbox->spec, error);
}

static int start(struct sandbox *sandbox, const char *packed, struct error *error)
{
    CLEANUP(generation_clear) struct generation first = {0};
    const struct target *target = sandbox->target;
    int result = sandbox_claim_slot(sandbox, error);

    halt_start_lease(sandbox);
    if (result == 0)
        result = target->adopt(sandbox, error);
    if (result == 0)
        result = target->watch(sandbox, error);
    if (result == 0)
        result = generation_prepare(sandbox, packed, &first, error);
    if (result == 0)
        result = state_save(sandbox, &sandbox->spec, first.ruleset, packed, error);
    if (result < 0)
        return result;

    /* The guards name the slot, so from here on the next daemon must find the same one. */
    sandbox->slot->old_listeners = !sandbox->spec.owner;
    sandbox->slot->target_id = sandbox->target_id;
    result = target->open(sandbox, error);
    if (result < 0)
        return result;

    generation_commit(&first);
    result = sandbox_enforce(sandbox, error);
    if (result < 0)
        target->release(sandbox, &(struct error){0});
    return result;
}

int sandbox_attach(struct sandboxes *all, const json_t *json, const char *packed, const json_t *by,
                   json_t **summary, struct error *error)
{
    CLEANUP(sandbox_spec_clear) struct sandbox_spec spec = {0};
    int result = sandbox_spec_parse(json, &spec, error);

    if (result < 0)
        return result;
    if (spec.name && sandboxes_find(all, spec.name))
        return error_set(error, -EEXIST, "a sandbox named %s exists already", spec.name);

    struct sandbox *sandbox = sandbox_new(all, spec.interface ? &target_interface : &target_cgroup);
    result = adopt_spec(sandbox, &spec, error);
    if (result == 0)
        result = start(sandbox, packed, error);
    if (result < 0) {
        sandbox_remove(sandbox);
        return result;
    }
    sandbox_log_change(
        sandbox, RECORD_ATTACH, by,
        json_pack("{s:s, s:s}", "target", spec.target, "mode", spec.audit ? "audit" : "enforce"));

    AUTO_JSON json_t *settled = json_object();
    sandbox->target->settle(sandbox, settled);
    *summary = sandbox_summary(sandbox);
    json_object_update(*summary, settled);
    eventlog_flush(all->log);
    return 0;
}

int sandbox_detach(struct sandbox *sandbox, const json_t *by, json_t **summary, struct error *error)
{
    const bool veths_unknown = sandbox->network.netns < 0;
    AUTO_FREE uint32_t *veths = NULL;
    size_t veth_count = 0;
    const int result = sandbox->target->release(sandbox, error);

    if (result < 0)
        return result;
    for (size_t i = 0; i < sandbox->network.veth_count; i++)
        APPEND(veths, veth_count, sandbox->network.veths[i]);
    intake_drain(sandbox);
    approvals_abandon(sandbox);
    sandbox->target->close(sandbox);
    *summary = sandbox_summary(sandbox);
    sandbox_log_change(sandbox, RECORD_DETACH, by,
                       json_pack("{s:O}", "totals", json_object_get(*summary, "totals")));

    struct sandboxes *all = sandbox->all;
    sandbox_remove(sandbox);
    if (by && veths_unknown)
        guards_collect(all);
    else if (by)
        guards_collect_from(all, veths, veth_count);
    return 0;
}
