#include "daemon/api/controls.h"

#include "base/clock.h"
#include "daemon/api/describe.h"
#include "daemon/api/held.h"
#include "daemon/api/scope.h"
#include "daemon/controls/approvals.h"
#include "daemon/controls/controls.h"
#include "daemon/controls/grants.h"
#include "daemon/controls/halt.h"
#include "daemon/controls/held_answers.h"
#include "daemon/controls/requests.h"
#include "daemon/members/bounds.h"
#include "model/workload_labels.h"
#include "policy/grant.h"

#define IMAGES_LABEL "its image may have set the label, so only 'egressctl unlock NAME' unlocks it"

/* A request that has waited, as in a frozen daemon, must not undo a later one that did not. */
static int refuse_overtaken(struct call *call, const struct sandbox *sandbox, const char *by)
{
    return error_set(&call->error, -EEXIST,
                     "a %s of %s came while this request waited; ask again if it still stands", by,
                     sandbox->config.name);
}

static int check_not_revoked_since(struct call *call, const struct sandbox *sandbox)
{
    const struct sandbox_slot *slot = sandbox->slot.pinned;

    return slot && slot->direct_revoke_ns > call->sent_ns
               ? refuse_overtaken(call, sandbox, "revoke")
               : 0;
}

/* A change outlasts the daemon in the store, or else in the kernel. */
static int check_kept(struct call *call, const struct sandbox *sandbox, bool is_in_kernel)
{
    if (sandbox->is_going_free)
        return error_set(&call->error, -EEXIST, "%s is being detached, so this does not hold",
                         sandbox->config.name);
    if (!sandbox->is_unsaved || is_in_kernel)
        return 0;
    return error_set(&call->error, -ENOSPC,
                     "the state of %s cannot be saved, so this holds only while the daemon runs",
                     sandbox->config.name);
}

/* Why the sandbox denies everything whatever its rules say, or NULL. */
static const char *halt_warning(const struct sandbox *sandbox)
{
    if (halt_is_held_by_label(sandbox))
        return "it denies everything while its pod or namespace has the label " WORKLOAD_LABEL_LOCKDOWN;
    if (sandbox_is_locked_down(sandbox))
        return "it is locked down, and denies everything until 'egressctl unlock'";
    if (sandbox->state.lease_end_ns && !clock_seconds_until(sandbox->state.lease_end_ns))
        return "its lease has ended, and it denies everything until 'egressctl renew'";
    return NULL;
}

static void add_warning(json_t *reply, const char *warning)
{
    if (warning)
        json_object_set_new(reply, "warning", json_string(warning));
}

int api_grant(struct call *call)
{
    const struct api_control *control = call->body;
    const uint64_t seconds = control->seconds;
    AUTO_FREE char *rule = NULL;
    const int result = grant_normalize(control->rule, &rule, &call->error)
                           ?: check_not_revoked_since(call, call->sandbox);

    if (result < 0)
        return result;
    controls_catch_up(call->sandbox);

    struct record record = {
        .type = RECORD_GRANT,
        .change = {.by = &call->by, .grant = rule, .expires_in = seconds ? &seconds : NULL}};

    requests_make_id(call->sandbox, record.request_id);
    call->reply = json_pack("{s:s, s:s, s:s, s:o*}", "name", call->sandbox->config.name, "rule",
                            rule, "request_id", record.request_id, "expires_in",
                            seconds ? json_integer(control->seconds) : NULL);
    add_warning(call->reply, halt_warning(call->sandbox));
    return grants_add(call->sandbox, &record, &call->error);
}

int api_revoke(struct call *call)
{
    const struct api_control *control = call->body;
    AUTO_FREE char *rule = NULL;
    int result = grant_normalize(control->rule, &rule, &call->error);

    if (result == 0)
        result = grants_revoke(call->sandbox, rule, &call->by, &call->error);
    if (result < 0 && result != -ENOENT)
        return result;
    call->reply = json_pack("{s:s, s:s, s:b, s:i}", "name", call->sandbox->config.name, "rule",
                            rule, "revoked", result >= 0, "cut", result > 0 ? result : 0);

    const struct slot *slot = &call->sandbox->slot;
    return check_kept(call, call->sandbox,
                      slot->pinned && (result == -ENOENT || slot_is_revoked(slot, rule)));
}

int api_renew(struct call *call)
{
    const struct api_control *control = call->body;
    const uint64_t end_ns = call->sandbox->state.lease_end_ns;
    const int result = halt_renew(call->sandbox, control->seconds, &call->by, &call->error);

    call->reply = describe_summary(call->sandbox);
    if (call->sandbox->state.lease_end_ns == end_ns)
        add_warning(call->reply, "its lease lasts longer already, and is never shortened");
    add_warning(call->reply, halt_warning(call->sandbox));
    return result;
}

static json_t *describe_lock(const struct sandbox *sandbox, bool is_locked, bool has_changed)
{
    return json_pack("{s:s, s:s, s:s*, s:o*, s:b, s:b}", "name", sandbox->config.name, "id",
                     sandbox->id, "container_name", sandbox->config.container_name, "member_uid",
                     describe_member(sandbox), "locked", is_locked, "changed", has_changed);
}

static void lock_down(const struct call *call, struct sandbox *sandbox)
{
    halt_note_asker(sandbox, call->by.uid);
    halt_lock_down(sandbox);
    /* A member could otherwise make root's unlock of many stop at this one. */
    if (call->by.uid == 0)
        sandbox->lockdown_asked_ns = call->arrived_ns;
}

int api_lockdown(struct call *call)
{
    lock_down(call, call->sandbox);
    call->reply =
        describe_lock(call->sandbox, true, halt_record_lockdown(call->sandbox, &call->by));
    sandbox_wake_controls(call->sandbox);
    return check_kept(call, call->sandbox, call->sandbox->slot.pinned);
}

static int unlock(struct call *call, struct sandbox *sandbox, json_t **reply)
{
    const struct sandbox_slot *slot = sandbox->slot.pinned;

    if (bounds_check_unlock(sandbox, &call->error) < 0)
        return -EPERM;
    if (halt_is_held_by_label(sandbox))
        return error_set(&call->error, -EPERM,
                         "the label " WORKLOAD_LABEL_LOCKDOWN
                         " holds %s/%s locked down; remove it from the pod and its namespace",
                         sandbox->config.pod_namespace ?: "",
                         sandbox->config.pod ?: sandbox->config.name);
    controls_catch_up(sandbox);
    if (call->by.uid != 0 && halt_is_roots(sandbox))
        return error_set(&call->error, -EPERM,
                         "root has locked %s down, so only root can unlock it",
                         sandbox->config.name);
    if (sandbox->lockdown_asked_ns > call->arrived_ns ||
        (slot && slot->direct_lockdown_ns > call->sent_ns))
        return refuse_overtaken(call, sandbox, "lockdown");

    const int result = halt_unlock(sandbox, &call->by, &call->error);
    *reply = describe_lock(sandbox, false, result);
    add_warning(*reply, halt_warning(sandbox));
    return result < 0 ? result : 0;
}

int api_unlock(struct call *call)
{
    return unlock(call, call->sandbox, &call->reply);
}

/* An image that copies the operator's label must not slip a lockdown, nor gain an unlock by it. */
static int select_labelled(struct call *call, bool counts_images, struct selection *chosen)
{
    const struct api_control *control = call->body;
    CLEANUP(selection_clear) struct selection all = {0};
    const char *left_locked = NULL;

    /* Labels that a client has left empty by mistake must not stand for all. */
    if (control->is_for_all == (control->labels.count > 0))
        return error_set(&call->error, -EINVAL, "give at least one label, or else 'all'");
    call->reply = json_array();

    const int result = scope_select(call, NULL, &all);

    for (size_t i = 0; i < all.count; i++) {
        struct sandbox *each = all.items[i];

        if (!sandbox_config_may_have_labels(&each->config, &control->labels))
            continue;
        if (counts_images || sandbox_config_has_labels(&each->config, &control->labels))
            selection_add(chosen, each);
        else if (sandbox_is_locked_down(each))
            left_locked = each->config.name;
    }
    if (result < 0 || chosen->count)
        return result;
    if (left_locked)
        return error_set(&call->error, -ENOENT,
                         "no sandbox has those labels for certain; for %s, " IMAGES_LABEL,
                         left_locked);
    return error_set(&call->error, -ENOENT,
                     control->is_for_all ? "there is no sandbox" : "no sandbox has those labels");
}

static json_t *describe_labelled_lock(const struct call *call, const struct sandbox *sandbox,
                                      bool has_changed)
{
    const struct api_control *control = call->body;
    json_t *reply = describe_lock(sandbox, true, has_changed);

    if (!sandbox_config_has_labels(&sandbox->config, &control->labels))
        add_warning(reply, IMAGES_LABEL);
    return reply;
}

int api_lockdown_labelled(struct call *call)
{
    CLEANUP(selection_clear) struct selection chosen = {0};
    int result = select_labelled(call, true, &chosen);

    for (size_t i = 0; i < chosen.count; i++)
        lock_down(call, chosen.items[i]);
    /* A stopped one has no slot to hold it meanwhile, so none of those waits for a later turn. */
    for (size_t i = 0; i < chosen.count; i++)
        json_array_append_new(
            call->reply,
            describe_labelled_lock(call, chosen.items[i],
                                   !chosen.items[i]->slot.pinned &&
                                       halt_record_lockdown(chosen.items[i], &call->by)));
    for (size_t i = 0; i < chosen.count; i++, task_yield())
        if (chosen.items[i]->slot.pinned && halt_record_lockdown(chosen.items[i], &call->by))
            json_object_set_new(json_array_get(call->reply, i), "changed", json_true());
    for (size_t i = 0; i < chosen.count; i++) {
        sandbox_wake_controls(chosen.items[i]);
        result = result ?: check_kept(call, chosen.items[i], chosen.items[i]->slot.pinned);
    }
    return result;
}

int api_unlock_labelled(struct call *call)
{
    CLEANUP(selection_clear) struct selection chosen = {0};
    int result = select_labelled(call, false, &chosen), refusal = 0;

    for (size_t i = 0; i < chosen.count && result == 0; i++, task_yield()) {
        CLEANUP(sandbox_unlockp) struct sandbox *sandbox = sandbox_lock(chosen.items[i]);
        json_t *item = NULL;

        result = sandbox ? unlock(call, sandbox, &item) : 0;
        json_array_append_new(call->reply, item);
        /* One that a label holds keeps no other locked down. */
        if (result < 0 && halt_is_held_by_label(sandbox))
            refusal = TAKE(result, 0);
    }
    return result ?: refusal;
}

int api_list_requests(struct call *call)
{
    CLEANUP(selection_clear) struct selection all = {0};
    const int result = scope_select(call, NULL, &all);

    call->reply = json_array();
    for (size_t i = 0; i < all.count; i++, task_yield()) {
        const struct requests *requests = &all.items[i]->state.requests;

        for (size_t k = 0; k < requests->count; k++)
            if (!requests->items[k].is_rejected &&
                requests_is_asked(all.items[i], &requests->items[k]))
                json_array_append_new(call->reply,
                                      describe_request(all.items[i], &requests->items[k]));
        api_list_held(all.items[i], call->reply);
    }
    return result;
}

static int refuse_unknown(struct call *call)
{
    return error_set(
        &call->error, -ENOENT,
        "no request has the id '%.40s'; it may have expired, and 'egressctl pending' lists them",
        call->name);
}

static int try_approval(struct call *call, const struct sandbox *sandbox)
{
    const char *id = call->name, *rule = approvals_rule(sandbox, id);

    if (!rule && !held_find(sandbox, id))
        return refuse_unknown(call);

    const int result = rule ? 0 : held_rule(sandbox, id, &rule, &call->error);
    if (result < 0)
        return result;
    call->reply = json_pack("{s:s, s:s, s:s, s:s, s:b}", "id", id, "sandbox", sandbox->config.name,
                            "sandbox_id", sandbox->id, "rule", rule, "approved", false);
    return grants_check(sandbox, rule, &call->error);
}

static int answer(struct call *call, bool approves)
{
    const char *id = call->name;
    struct sandbox *asker = approvals_find_sandbox(id) ?: held_find_sandbox(id);
    CLEANUP(sandbox_unlockp)
    struct sandbox *sandbox = asker && call_sees(call, asker) ? sandbox_lock(asker) : NULL;
    const struct api_control *control = call->body;
    int result = -ENOENT;

    if (sandbox) {
        controls_catch_up(sandbox);
        result = approves ? check_not_revoked_since(call, sandbox) : 0;
    }
    if (result == 0 && approves && control->is_dry_run)
        return try_approval(call, sandbox);
    if (result == 0 && approves && control->grants && !control->seconds)
        result = approvals_drop_end(sandbox, id, &call->by, &call->error);
    /* A relay can choose its ids, given time, and must not get the answer to a name. */
    if (result == 0 && held_find(sandbox, id) && !requests_find(&sandbox->state.requests, id))
        return api_answer_held(call, sandbox, approves ? HELD_APPROVED : HELD_REJECTED,
                               approves && (control->grants || control->seconds) ? &control->seconds
                                                                                 : NULL);
    if (result == 0)
        result = approves
                     ? approvals_approve(sandbox, id, control->seconds, &call->by, &call->error)
                     : approvals_reject(sandbox, id, &call->by, &call->error);
    if (result == -ENOENT)
        return refuse_unknown(call);
    if (result < 0)
        return result;

    const struct grant *grant = grants_find_approval(&sandbox->state.grants, id);
    call->reply = json_pack(
        "{s:s, s:s, s:s, s:b, s:o*}", "id", id, "sandbox", sandbox->config.name, "rule",
        grant ? grant->rule : requests_find(&sandbox->state.requests, id)->rule, "approved",
        approves, "expires_in", grant ? describe_deadline(grant->until_ns) : NULL);
    add_warning(call->reply, approves ? halt_warning(sandbox) : NULL);
    return 0;
}

int api_approve(struct call *call)
{
    return answer(call, true);
}

int api_reject(struct call *call)
{
    return answer(call, false);
}
