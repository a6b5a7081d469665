#include "daemon/controls/grants.h"

#include "api/direct_notes.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/audit.h"
#include "daemon/intake/decisions.h"
#include "daemon/intake/under_grant.h"
#include "daemon/swap.h"
#include "events/text.h"
#include "policy/grant.h"

#define MAX_GRANTS 1024

static bool is_host(const void *slot, const struct address *address)
{
    return slot_is_host_address(slot, address);
}

int grants_check(const struct sandbox *sandbox, const char *rule, struct error *error)
{
    if (sandbox->damage)
        return error_set(error, -EINVAL, "%s has lost its policy; reload it with --policy first",
                         sandbox->config.name);
    return grant_check(sandbox_policy(sandbox), rule, (struct host_test){is_host, &sandbox->slot},
                       sandbox_zone(sandbox), error);
}

/* The store is JSON, and an account's name may be any bytes. */
static char *if_utf8(char *text)
{
    return text && text_is_utf8(text) ? text : NULL;
}

static struct grant grant_of(struct record *record)
{
    const struct change *change = &record->change;
    const struct actor *by = change->by;

    return (struct grant){
        .rule = (char *)change->grant,
        .until_ns = change->expires_in ? clock_deadline((uint32_t)*change->expires_in) : 0,
        .request_id = record->request_id,
        .by = {by->uid, if_utf8(by->user), if_utf8(by->sudo_user), by->kubernetes_user, by->name},
        .note = by->note};
}

int grants_add(struct sandbox *sandbox, struct record *record, struct error *error)
{
    const struct grant grant = grant_of(record);
    int result = grants_check(sandbox, grant.rule, error);

    if (result < 0)
        return result;

    CLEANUP(grants_clear) struct grants before = grants_copy(&sandbox->state.grants);
    CLEANUP(grants_clear) struct grants grants = grants_copy(&before);
    const struct grant *replaced = grants_find(&before, grant.rule);
    struct swap swap = {.grants = &grants};

    grants_put(&grants, &grant);
    if (grants.count > MAX_GRANTS)
        return error_set(error, -ENOSPC, "%s has %d grants, which is the limit; revoke some",
                         sandbox->config.name, MAX_GRANTS);
    under_grant_report_again(sandbox);
    result = swap_apply(sandbox, &swap, error);
    if (result < 0)
        return result;
    audit_log(sandbox, record);
    audit_flush();
    /* Its destinations stayed open meanwhile, so they may have been reported once more. */
    if (replaced) {
        under_grant_note_end(sandbox, replaced);
        under_grant_report_again(sandbox);
    }
    swap_finish(sandbox, &swap);
    return 0;
}

/* The mark keeps a new daemon from finding the grant in a file that could not be replaced. */
static void mark_revoked(struct sandbox *sandbox, const char *rule)
{
    if (sandbox->slot.pinned && slot_mark_revoked(&sandbox->slot, rule) == 0)
        strings_add(&sandbox->revoked, rule);
}

/* An expiry if its time is up, and else a revocation. */
static void log_end(struct sandbox *sandbox, const struct grant *grant, uint64_t now,
                    const struct actor *by, const json_t *notes)
{
    CLEANUP(actor_clear)
    struct actor noted = notes ? direct_notes_actor(notes, grant->rule, by) : (struct actor){0};
    struct record record = {.type = RECORD_REVOKE,
                            .change = {.by = notes ? &noted : by, .grant = grant->rule}};

    if (grant->until_ns && grant->until_ns <= now)
        record = (struct record){.type = RECORD_EXPIRY,
                                 .change = {.expired = "grant", .grant = grant->rule}};
    snprintf(record.request_id, sizeof(record.request_id), "%s", grant->request_id ?: "");
    audit_log(sandbox, &record);
    under_grant_note_end(sandbox, grant);
}

static int keep_only(struct sandbox *sandbox, const struct grants *kept, uint64_t now,
                     const struct actor *by, const json_t *notes, struct error *error)
{
    CLEANUP(grants_clear) struct grants before = grants_copy(&sandbox->state.grants);
    struct swap swap = {.grants = kept, .must_hold = true};
    int result = swap_apply(sandbox, &swap, error);

    if (result < 0)
        return result;
    for (size_t i = 0; i < before.count; i++)
        if (!grants_find(kept, before.items[i].rule))
            log_end(sandbox, &before.items[i], now, by, notes);
    audit_flush();
    result = decisions_cut_connections(sandbox, swap.applied_ns);
    swap_finish(sandbox, &swap);
    if (kept->count)
        under_grant_report_again(sandbox);
    return result > 0 ? result : 0;
}

int grants_revoke(struct sandbox *sandbox, const char *rule, const struct actor *by,
                  struct error *error)
{
    CLEANUP(grants_clear) struct grants kept = grants_copy(&sandbox->state.grants);
    struct grant *grant = grants_find(&kept, rule);
    AUTO_FREE char *line = xasprintf("allow %s", rule);

    if (!grant && policy_find_rule(sandbox->policy->policy, line) != POLICY_NO_RULE)
        return error_set(
            error, -EINVAL,
            "'%s' is a rule of the policy, and no grant; 'egressctl reload' changes those", rule);
    if (!grant)
        return -ENOENT;
    grants_remove(&kept, grant);
    mark_revoked(sandbox, rule);
    return keep_only(sandbox, &kept, 0, by, NULL, error);
}

uint64_t grants_tidy(struct sandbox *sandbox, const struct actor *by, const json_t *notes)
{
    CLEANUP(grants_clear) struct grants kept = grants_copy(&sandbox->state.grants);
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    uint64_t next = 0;
    struct error error;

    for (size_t i = kept.count; i-- > 0;) {
        struct grant *grant = &kept.items[i];
        const bool is_revoked = slot_is_revoked(&sandbox->slot, grant->rule);

        if (is_revoked)
            strings_add(&sandbox->revoked, grant->rule);
        if (is_revoked || (grant->until_ns && grant->until_ns <= now))
            grants_remove(&kept, grant);
        else
            next = clock_earlier(next, grant->until_ns);
    }

    const bool is_replaced = sandbox->phase == SANDBOX_RUNNING &&
                             sandbox->slot.pinned->active.word != sandbox->generation.active.word;
    if ((is_replaced || kept.count < sandbox->state.grants.count) &&
        keep_only(sandbox, &kept, now, by, notes, &error) < 0)
        log_message("%s: %s", sandbox->config.name, error.text);
    return next;
}
