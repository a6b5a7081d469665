#include "daemon/audit.h"

#include "daemon/members/quota.h"
#include "events/archive.h"

static struct eventlog *trail;

void audit_open(struct eventlog *log)
{
    trail = log;
}

static void archive_and_release(void *shared)
{
    policies_archive(shared);
    policies_release(shared);
}

bool audit_archive(const struct shared_policy *shared, uint32_t member_uid)
{
    const int written = shared->short_text ? -1 : policies_archive(shared);

    if (written > 0)
        quota_note_logged(member_uid, (size_t)written);
    return written >= 0;
}

/* The other events can wait, or come of a change that the member's quota has let through. */
static bool has_room(uint32_t member_uid, const struct record *record)
{
    const struct change *change = &record->change;

    if (record->type == RECORD_DECISION)
        return quota_may_log(member_uid,
                             record->verdict == VERDICT_DENY ? LOG_FOR_DENIALS : LOG_FOR_ACTIVITY);
    if (string_equal(change->expired, "request") || (change->approved && !*change->approved))
        return quota_may_log(member_uid, LOG_FOR_ACTIVITY);
    return true;
}

/* `sender` is the start of the id of the pod's container that the event is about, or NULL. */
static const char *container_name_of(const struct sandbox_config *config, const char *sender)
{
    for (size_t i = 0; sender && i < config->pod_containers.count; i++)
        if (string_abbreviates_id(sender, config->pod_containers.items[i].key))
            return config->pod_containers.items[i].value;
    return config->container_name;
}

void audit_log(const struct sandbox *sandbox, struct record *record)
{
    const struct sandbox_config *config = &sandbox->config;
    const bool is_roots = record->change.by && record->change.by->uid == 0;

    if (sandbox->backend && !is_roots && !has_room(config->member_uid, record)) {
        __atomic_fetch_add(&sandbox->slot.pinned->lost, record->count ?: 1, __ATOMIC_RELAXED);
        return;
    }
    record->sandbox = config->name;
    record->sandbox_id = sandbox->id;
    record->member_uid = config->member_uid;
    record->labels = &config->labels;
    record->workload_labels = &config->workload_labels;
    record->container_name = container_name_of(config, record->container);
    record->container = record->container ?: config->container;
    record->pod = config->pod;
    record->pod_namespace = config->pod_namespace;
    record->policy = policy_digest(sandbox->policy->policy);
    quota_note_logged(config->member_uid, eventlog_append(trail, record));

    /* The file with the attach may be deleted before this one. */
    if (!eventlog_is_first_mention(trail, record->policy) || archive_touch(record->policy) == 0 ||
        record->change.policy_text)
        return;
    if (sandbox->policy->short_text)
        policies_archive(sandbox->policy);
    else if (task_start(archive_and_release, sandbox->policy) == 0)
        policies_hold(sandbox->policy);
}

void audit_change(const struct sandbox *sandbox, enum record_type type, struct change change)
{
    const struct sandbox_config *config = &sandbox->config;
    struct actor member;

    /* The root half of a member's `run` acts for the member, whom it names as sudo would. */
    if (change.by && config->member_uid && change.by->uid == 0 && change.by->pid == config->owner) {
        member = *change.by;
        member.uid = config->member_uid;
        member.user = TAKE_PTR(member.sudo_user);
        change.by = &member;
    }
    audit_log(sandbox, &(struct record){.type = type, .change = change});
    audit_flush();
}

void audit_policy_change(const struct sandbox *sandbox, enum record_type type, struct change change,
                         bool is_archived)
{
    AUTO_FREE char *path = archive_path(policy_digest(sandbox->policy->policy));

    change.mode = sandbox_mode_name(sandbox->config.audit);
    change.policy_text = sandbox->policy->short_text;
    change.policy_file = is_archived ? path : NULL;
    audit_change(sandbox, type, change);
}

uint64_t audit_next_seq(void)
{
    return eventlog_next_seq(trail);
}

uint64_t audit_resumed_seq(void)
{
    return eventlog_resumed_seq(trail);
}

int audit_flush(void)
{
    eventlog_flush(trail);
    return eventlog_failure(trail);
}
