#include "sandbox/controls/halt.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "sandbox/enforcement/target.h"
#include "sandbox/state.h"

static bool is_locked(const struct sandbox *sandbox)
{
    return json_object_get(sandbox->spec.json, "locked");
}

static uint64_t lease_end(const struct sandbox *sandbox)
{
    return controls_until(sandbox->spec.json, "lease_end");
}

static void tell_kernel(const struct sandbox *sandbox)
{
    const uint64_t end = lease_end(sandbox) == FOREVER ? 0 : lease_end(sandbox);

    __atomic_store_n(&sandbox->slot->halt_ns, is_locked(sandbox) ? LOCKED_DOWN : end,
                     __ATOMIC_SEQ_CST);
}

void halt_start_lease(struct sandbox *sandbox)
{
    const uint64_t end = controls_deadline(sandbox->spec.json);

    if (end != FOREVER)
        json_object_set_new(sandbox->spec.json, "lease_end", controls_until_json(end));
}

void halt_restore(struct sandbox *sandbox)
{
    json_t *spec = sandbox->spec.json;
    const uint64_t known = sandbox->slot->halt_ns;

    if (known == LOCKED_DOWN)
        json_object_set_new(spec, "locked", json_true());
    else if (known && lease_end(sandbox) == FOREVER)
        json_object_set_new(spec, "lease_end", controls_until_json(known));
    tell_kernel(sandbox);
}

enum reason halt_reason(const struct sandbox *sandbox)
{
    const uint64_t halt_ns = sandbox->slot->halt_ns;

    if (!halt_ns || clock_ns(CLOCK_BOOTTIME) < halt_ns)
        return REASON_OK;
    return halt_ns == LOCKED_DOWN ? REASON_LOCKDOWN : REASON_LEASE_ENDED;
}

void halt_describe(const struct sandbox *sandbox, json_t *summary)
{
    json_object_update_new(summary, json_pack("{s:b, s:o*}", "locked", is_locked(sandbox), "lease",
                                              controls_seconds_left(lease_end(sandbox))));
}

uint64_t halt_expire(struct sandbox *sandbox, uint64_t now)
{
    const uint64_t end = lease_end(sandbox);
    const bool halted = halt_reason(sandbox) != REASON_OK;

    if (end <= now && !json_object_get(sandbox->spec.json, "lease_ended")) {
        json_object_set_new(sandbox->spec.json, "lease_ended", json_true());
        state_save_or_log(sandbox);
        sandbox_log_change(sandbox, RECORD_EXPIRY, NULL, json_pack("{s:s}", "expired", "lease"));
    }
    if (halted && !sandbox->is_cut_off) {
        if (sandbox->network.lookups)
            lookups_forget(sandbox->network.lookups);
        sandbox->target->cut(sandbox);
    }
    sandbox->is_cut_off = halted;
    return end > now ? end : FOREVER;
}

int halt_answer_renew(const struct control_call *call)
{
    struct sandbox *sandbox = controls_sandbox(call);
    const uint64_t end = controls_deadline(call->request);

    if (!sandbox)
        return -ENOENT;
    if (end == FOREVER || lease_end(sandbox) == FOREVER)
        return error_set(call->error, -EINVAL, "%s has no lease: it was created without --for",
                         sandbox->spec.name);

    if (end > lease_end(sandbox)) {
        AUTO_JSON json_t *before = json_copy(sandbox->spec.json);

        halt_expire(sandbox, clock_ns(CLOCK_BOOTTIME));
        json_object_set_new(sandbox->spec.json, "lease_end", controls_until_json(end));
        json_object_del(sandbox->spec.json, "lease_ended");

        const int result = state_save_again(sandbox, call->error);
        if (result < 0) {
            json_object_update(sandbox->spec.json, before);
            return result;
        }
        tell_kernel(sandbox);
        sandbox->is_cut_off = false;
        sandbox_log_change(sandbox, RECORD_GRANT, call->by,
                           json_pack("{s:o}", "lease", controls_seconds_left(end)));
        controls_wake(sandbox);
    }
    json_object_update_new(call->result, sandbox_summary(sandbox));
    return 0;
}

static bool has_labels(const struct sandbox *sandbox, json_t *labels)
{
    const char *key;
    json_t *value;

    json_object_foreach(labels, key, value)
        if (!json_equal(value, json_object_get(sandbox->spec.labels, key)))
            return false;
    return true;
}

struct selection {
    struct sandbox **items;
    size_t count;
};

static void selection_clear(struct selection *selection)
{
    free((void *)selection->items);
}

/* The sandbox of "name", or those with every one of "labels". None is an error. */
static int select_sandboxes(const struct control_call *call, struct selection *selection)
{
    json_t *labels = json_object_get(call->request, "labels");

    if (json_object_size(labels) == 0) {
        struct sandbox *named = controls_sandbox(call);

        if (named)
            APPEND(selection->items, selection->count, named);
        return named ? 0 : -ENOENT;
    }
    for (struct sandbox *sandbox = call->all->list; sandbox; sandbox = sandbox->next)
        if (has_labels(sandbox, labels))
            APPEND(selection->items, selection->count, sandbox);
    return selection->count ? 0 : error_set(call->error, -ENOENT, "no sandbox has those labels");
}

static void add_to_result(const struct control_call *call, const struct sandbox *sandbox,
                          bool changed)
{
    if (!json_object_get(call->result, "sandboxes"))
        json_object_set_new(call->result, "sandboxes", json_array());
    json_array_append_new(json_object_get(call->result, "sandboxes"),
                          json_pack("{s:s, s:s, s:b, s:b}", "name", sandbox->spec.name, "id",
                                    sandbox->id, "locked", is_locked(sandbox), "changed", changed));
}

/* The kernel comes first, for all of them, and a state that cannot be saved stops nothing. */
int halt_answer_lockdown(const struct control_call *call)
{
    CLEANUP(selection_clear) struct selection chosen = {0};
    const int result = select_sandboxes(call, &chosen);

    for (size_t i = 0; i < chosen.count; i++)
        __atomic_store_n(&chosen.items[i]->slot->halt_ns, LOCKED_DOWN, __ATOMIC_SEQ_CST);
    for (size_t i = 0; i < chosen.count; i++) {
        struct sandbox *sandbox = chosen.items[i];
        const bool changes = !is_locked(sandbox);

        if (changes) {
            json_object_set_new(sandbox->spec.json, "locked", json_true());
            state_save_or_log(sandbox);
            sandbox_log_change(sandbox, RECORD_LOCKDOWN, call->by, json_object());
        }
        add_to_result(call, sandbox, changes);
    }
    for (size_t i = 0; i < chosen.count; i++)
        controls_wake(chosen.items[i]);
    return result;
}

int halt_answer_unlock(const struct control_call *call)
{
    CLEANUP(selection_clear) struct selection chosen = {0};
    int result = select_sandboxes(call, &chosen);

    for (size_t i = 0; i < chosen.count; i++) {
        struct sandbox *sandbox = chosen.items[i];
        const bool changes = is_locked(sandbox);

        if (changes) {
            json_object_del(sandbox->spec.json, "locked");
            result = state_save_again(sandbox, call->error);
            if (result < 0) {
                json_object_set_new(sandbox->spec.json, "locked", json_true());
                return result;
            }
            tell_kernel(sandbox);
            sandbox->is_cut_off = false;
            sandbox_log_change(sandbox, RECORD_UNLOCK, call->by, json_object());
        }
        add_to_result(call, sandbox, changes);
    }
    return result;
}
