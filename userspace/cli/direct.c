#include "cli/direct.h"

#include "api/client.h"
#include "api/direct_notes.h"
#include "api/member.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/paths.h"
#include "datapath/hooks.h"
#include "datapath/leftovers.h"
#include "model/name_search.h"
#include "model/store.h"

/* What this writes is in use once it ends, so it is never released. */
static struct tables tables;
static struct generation next;

void direct_result_clear(struct direct_result *result)
{
    for (size_t i = 0; i < result->count; i++) {
        free(result->items[i].name);
        free(result->items[i].id);
    }
    free(result->items);
    strings_clear(&result->left_out);
    *result = (struct direct_result){0};
}

/* As the daemon would, this obeys no one inside a sandbox. */
static int open_instance(struct stored_sandboxes *stored, struct error *error)
{
    if (hooks_cover_process(getpid()) != 0)
        return error_set(error, -EACCES, "this cannot be done from inside a sandbox");

    const int result = kernel_open_maps(&tables.kernel, paths_get()->pins, error);
    return result < 0 ? result : store_load(stored, error);
}

/* Turns a word into the id of the sandbox that the daemon would take it for, if there is one. */
static int resolve(const struct stored_sandboxes *stored, const char **word, struct error *error)
{
    if (!*word)
        return 0;

    AUTO_FREE char *numeric = member_numeric_name(*word);
    struct name_search search = {.word = numeric};
    void *found;

    for (size_t i = 0; i < stored->count; i++) {
        struct stored_sandbox *each = &stored->items[i];

        name_search_offer(&search,
                          (struct name_candidate){each, each->id, &each->config, each->is_stopped});
    }

    const int result = name_search_end(&search, &found, error);
    if (found)
        *word = ((const struct stored_sandbox *)found)->id;
    return result;
}

static bool is_chosen(const struct stored_sandbox *sandbox, const char *id,
                      const struct api_control *selection)
{
    if (id || !selection)
        return string_equal(sandbox->id, id);
    return selection->labels.count
               ? sandbox_config_may_have_labels(&sandbox->config, &selection->labels)
               : selection->is_for_all;
}

/* False for a stopped sandbox, and after the loss of the pins. */
static bool find_slot(const struct stored_sandbox *sandbox, struct slot *slot)
{
    return !sandbox->is_stopped &&
           slot_find(&tables, sandbox->placement.target_id, sandbox->slot, slot);
}

static void note(const struct stored_sandbox *sandbox, const struct slot *slot, const char *rule,
                 bool changed, struct direct_result *result)
{
    if (changed) {
        direct_notes_add(sandbox->id, rule);
        slot->pinned->direct_uid = getuid();
        __atomic_store_n(&slot->pinned->direct_pid, (uint32_t)getpid(), __ATOMIC_SEQ_CST);
    }
    APPEND(result->items, result->count,
           (struct direct_sandbox){xstrdup(sandbox->config.name), xstrdup(sandbox->id), changed});
}

int direct_lockdown(const char *name, const struct api_control *selection,
                    struct direct_result *result, struct error *error)
{
    CLEANUP(stored_sandboxes_clear) struct stored_sandboxes stored = {0};
    int status = open_instance(&stored, error);
    struct slot slot;

    if (resolve(&stored, &name, error) < 0)
        return -EEXIST;
    for (size_t i = 0; i < stored.count; i++) {
        const struct stored_sandbox *sandbox = &stored.items[i];

        if (!is_chosen(sandbox, name, selection))
            continue;
        if (find_slot(sandbox, &slot)) {
            slot.pinned->direct_lockdown_ns = clock_ns(CLOCK_BOOTTIME);
            note(sandbox, &slot, NULL, slot_lock_down(&slot) || sandbox->state.label_locked_ns,
                 result);
        } else if (!name && !sandbox->state.is_locked) {
            strings_add(&result->left_out, sandbox->config.name);
        }
    }
    if (status < 0 || !result->count)
        return status ?: error_set(error, -ENOENT, "no such sandbox is running");
    api_nudge();
    return 0;
}

/* Builds what the daemon would: a generation with the grants that are left. */
static int rebuild(const struct stored_sandbox *sandbox, const struct slot *slot,
                   const struct policy *base, struct error *error)
{
    CLEANUP(grants_clear) struct grants grants = grants_copy(&sandbox->state.grants);
    union active_policy active = {
        .word = __atomic_load_n(&slot->pinned->active.word, __ATOMIC_SEQ_CST)};
    struct leftovers *live = leftovers_read(&tables);

    for (size_t i = grants.count; i-- > 0;)
        if (slot_is_revoked(slot, grants.items[i].rule))
            grants_remove(&grants, &grants.items[i]);

    int result = generation_prepare(slot, base, active.table, &grants, active.audit, &next, error);
    if (result == 0)
        result = generation_add_hosts(slot, &next, &sandbox->state.hosts, error)
                     ?: leftovers_inherit(live, slot, &next, error);
    leftovers_free(live, false);
    if (result == 0 && !generation_publish(slot, &next, &active))
        return error_set(error, -EAGAIN, "the daemon is at work on that sandbox");
    return result;
}

static int revoke_in_kernel(const struct stored_sandbox *sandbox, const struct slot *slot,
                            const char *rule, struct error *error)
{
    static struct policy *base;
    AUTO_FREE char *packed = NULL;
    int result = slot_mark_revoked(slot, rule);

    if (result < 0)
        return error_errno(error, result, "cannot mark the grant as revoked");
    result = store_load_policy(sandbox->policy_key, &packed, error);
    if (result == 0)
        result = policy_unpack(packed, &base, error);
    return result < 0 ? result : rebuild(sandbox, slot, base, error);
}

int direct_revoke(const char *name, const char *rule, struct direct_result *result,
                  struct error *error)
{
    CLEANUP(stored_sandboxes_clear) struct stored_sandboxes stored = {0};
    int status = open_instance(&stored, error);
    struct slot slot;

    if (resolve(&stored, &name, error) < 0)
        return -EEXIST;
    for (size_t i = 0; i < stored.count && status == 0; i++) {
        const struct stored_sandbox *sandbox = &stored.items[i];

        if (!is_chosen(sandbox, name, NULL) || !find_slot(sandbox, &slot) ||
            !grants_find(&sandbox->state.grants, rule))
            continue;
        slot.pinned->direct_revoke_ns = clock_ns(CLOCK_BOOTTIME);
        status = revoke_in_kernel(sandbox, &slot, rule, error);
        note(sandbox, &slot, rule, true, result);
        api_nudge();
        return status;
    }
    return status < 0 ? status : error_set(error, -ENOENT, "no running sandbox has that grant");
}
