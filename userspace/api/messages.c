#include "api/messages.h"

#include "base/secret_read.h"
#include "model/workload_labels.h"

static const struct field policy_fields[] = {
    FIELD("policy", field_text, struct api_policy, text),
    FIELD("ceiling", field_text, struct api_policy, ceiling),
    FIELD("packed_policy", field_text, struct api_policy, packed),
    {0},
};

static void wipe_text(void *member)
{
    secret_free(TAKE_PTR(*(char **)member));
}

static int read_secret(const json_t *json, void *member, struct error *error)
{
    return field_text.read(json, member, error);
}

static json_t *write_secret(const void *member)
{
    return field_text.write(member);
}

static void own_secret(void *member)
{
    field_text.own(member);
}

static const struct field_type field_secret = {"a string", read_secret, write_secret, own_secret,
                                               wipe_text};

static const struct field secret_fields[] = {
    FIELD("name", field_text, struct api_secret, name, .is_required = true),
    FIELD("value", field_secret, struct api_secret, value),
    FIELD("fault", field_text, struct api_secret, fault),
    FIELD("answered", field_bits, struct api_secret, answered),
    {0},
};

const struct field api_secrets_fields[] = {
    {"secret_values", &field_list, .fields = secret_fields, .item_size = sizeof(struct api_secret)},
    {0},
};

const struct field api_attach_fields[] = {
    FIELD(NULL, field_struct, struct api_attach, values, .fields = api_secrets_fields),
    FIELD(NULL, field_struct, struct api_attach, config, .fields = sandbox_config_fields),
    FIELD(NULL, field_struct, struct api_attach, policy, .fields = policy_fields),
    {0},
};

const struct field api_reload_fields[] = {
    FIELD(NULL, field_struct, struct api_reload, policy, .fields = policy_fields),
    FIELD("replace_ceiling", field_flag, struct api_reload, replaces_ceiling),
    FIELD("keep_rules", field_flag, struct api_reload, keeps_rules),
    FIELD("sources", field_struct, struct api_reload, sources, .fields = sandbox_sources_fields),
    FIELD("mode", field_text, struct api_reload, mode),
    {0},
};

const struct field api_move_fields[] = {
    FIELD("netns", field_text, struct api_move, netns, .is_required = true),
    FIELD("labels", field_labels, struct api_move, labels, .is_required = true),
    {0},
};

const struct field api_relabel_fields[] = {
    FIELD("container_name", field_text, struct api_relabel, container_name),
    FIELD("workload_labels", field_workload_labels, struct api_relabel, workload_labels),
    FIELD("image_labels", field_text, struct api_relabel, image_labels),
    FIELD("omitted_labels", field_text, struct api_relabel, omitted_labels),
    FIELD("pod_containers", field_workload_labels, struct api_relabel, pod_containers),
    {0},
};

const struct field api_resume_fields[] = {
    FIELD(NULL, field_struct, struct api_resume, identity, .fields = api_relabel_fields),
    FIELD("cgroup", field_text, struct api_resume, cgroup, .is_required = true),
    FIELD("netns", field_text, struct api_resume, netns),
    FIELD("workload", field_text, struct api_resume, workload),
    FIELD("container", field_text, struct api_resume, container),
    FIELD("docker_started", field_text, struct api_resume, docker_started),
    FIELD("docker_name", field_text, struct api_resume, docker_name),
    HOSTS_FIELD(struct api_resume, hosts),
    FIELD("gap_ms", field_count, struct api_resume, gap_ms),
    {0},
};

const struct field api_gap_fields[] = {
    FIELD("docker_started", field_text, struct api_gap, docker_started, .is_required = true),
    FIELD("why", field_text, struct api_gap, why, .is_required = true),
    {0},
};

const struct field api_refusal_fields[] = {
    FIELD("reason", field_text, struct api_refusal, reason, .is_required = true),
    FIELD("socket", field_text, struct api_refusal, socket),
    FIELD("comm", field_text, struct api_refusal, comm),
    FIELD("exe", field_text, struct api_refusal, exe),
    FIELD("pid", field_count, struct api_refusal, pid),
    FIELD("uid", field_count, struct api_refusal, uid),
    FIELD("count", field_count, struct api_refusal, count, .is_required = true),
    FIELD("incidental", field_flag, struct api_refusal, is_incidental),
    {0},
};

#define RULE FIELD("rule", field_text, struct api_control, rule, .is_required = true)
#define FOR(...) FIELD("for", field_seconds, struct api_control, seconds, __VA_ARGS__)

const struct field api_grant_fields[] = {RULE, FOR(), {0}};
const struct field api_revoke_fields[] = {RULE, {0}};
const struct field api_renew_fields[] = {FOR(.is_required = true), {0}};
const struct field api_approve_fields[] = {
    FOR(),
    FIELD("grant", field_flag, struct api_control, grants),
    FIELD("dry_run", field_flag, struct api_control, is_dry_run),
    {0},
};
const struct field api_selection_fields[] = {
    FIELD("labels", field_labels, struct api_control, labels),
    FIELD("all", field_flag, struct api_control, is_for_all),
    {0},
};
