#include "daemon/audit.h"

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

void audit_log(const struct sandbox *sandbox, struct record *record)
{
    const struct sandbox_config *config = &sandbox->config;

    record->sandbox = config->name;
    record->sandbox_id = sandbox->id;
    record->labels = &config->labels;
    record->container = record->container ?: config->container;
    record->pod = config->pod;
    record->pod_namespace = config->pod_namespace;
    record->policy = policy_digest(sandbox->policy->policy);
    eventlog_append(trail, record);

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

int audit_flush(void)
{
    eventlog_flush(trail);
    return eventlog_failure(trail);
}
