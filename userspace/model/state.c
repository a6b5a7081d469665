#include "model/state.h"

#include "base/alloc.h"

const struct field grantor_fields[] = {
    FIELD("uid", field_count, struct grantor, uid, .is_always_written = true),
    FIELD("user", field_text, struct grantor, user),
    FIELD("sudo_user", field_text, struct grantor, sudo_user),
    FIELD("kubernetes_user", field_text, struct grantor, kubernetes_user),
    FIELD("name", field_text, struct grantor, name),
    {0},
};

static const struct field grant_fields[] = {
    FIELD("rule", field_text, struct grant, rule, .is_required = true),
    FIELD("until", field_bits, struct grant, until_ns),
    FIELD("request_id", field_text, struct grant, request_id),
    FIELD("by", field_struct, struct grant, by, .fields = grantor_fields),
    FIELD("note", field_text, struct grant, note),
    {0},
};

static const struct field request_fields[] = {
    FIELD("id", field_text, struct request, id, .is_required = true),
    FIELD("name", field_text, struct request, name, .is_required = true),
    FIELD("rule", field_text, struct request, rule, .is_required = true),
    FIELD("origin", field_text, struct request, origin, .is_required = true),
    FIELD("created", field_bits, struct request, created),
    FIELD("until", field_bits, struct request, until_ns),
    FIELD("rejected", field_flag, struct request, is_rejected),
    FIELD("protocol", field_count, struct request, protocol),
    FIELD("port", field_count, struct request, port),
    {0},
};

static const struct field upload_fields[] = {
    FIELD("meter", field_bits, struct upload, meter),
    FIELD("sent", field_bits, struct upload, sent),
    {0},
};

#define STATE(key, type, ...) FIELD(key, type, struct sandbox_state, __VA_ARGS__)

const struct field sandbox_state_fields[] = {
    /* So that a lockdown never makes the file longer. */
    STATE("locked", field_flag, is_locked, .is_always_written = true),
    STATE("member_locked", field_bits, member_locked_ns),
    STATE("label_locked", field_bits, label_locked_ns),
    STATE("lease_end", field_bits, lease_end_ns),
    STATE("lease_ended", field_flag, lease_end_is_logged),
    STATE("grants", field_list, grants, .fields = grant_fields, .item_size = sizeof(struct grant)),
    STATE("requests", field_list, requests, .fields = request_fields,
          .item_size = sizeof(struct request)),
    STATE("has_ceiling", field_flag, has_ceiling),
    HOSTS_FIELD(struct sandbox_state, hosts),
    STATE("has_hosts", field_flag, has_hosts),
    STATE("zone", field_bits, zone),
    STATE("uploads", field_list, uploads, .fields = upload_fields,
          .item_size = sizeof(struct upload)),
    STATE("started_rules", field_text, started_rules),
    STATE("started_in_audit", field_flag, started_in_audit),
    STATE("other_rules", field_flag, has_other_rules),
    {0},
};

struct sandbox_state sandbox_state_copy(const struct sandbox_state *state)
{
    struct sandbox_state copy = *state;

    fields_own(sandbox_state_fields, &copy);
    return copy;
}

void sandbox_state_clear(struct sandbox_state *state)
{
    fields_clear(sandbox_state_fields, state);
    *state = (struct sandbox_state){0};
}

struct grant *grants_find(const struct grants *grants, const char *rule)
{
    for (size_t i = 0; i < grants->count; i++)
        if (strcmp(grants->items[i].rule, rule) == 0)
            return &grants->items[i];
    return NULL;
}

struct grant *grants_find_approval(const struct grants *grants, const char *request_id)
{
    for (size_t i = 0; i < grants->count; i++)
        if (string_equal(grants->items[i].request_id, request_id))
            return &grants->items[i];
    return NULL;
}

void grants_put(struct grants *grants, const struct grant *grant)
{
    struct grant copy = *grant, *earlier = grants_find(grants, grant->rule);

    fields_own(grant_fields, &copy);
    if (earlier)
        grants_remove(grants, earlier);
    APPEND(grants->items, grants->count, copy);
}

void grants_remove(struct grants *grants, struct grant *grant)
{
    fields_clear(grant_fields, grant);
    memmove(grant, grant + 1, (size_t)(grants->items + --grants->count - grant) * sizeof(*grant));
}

struct grants grants_copy(const struct grants *grants)
{
    return sandbox_state_copy(&(struct sandbox_state){.grants = *grants}).grants;
}

void grants_clear(struct grants *grants)
{
    sandbox_state_clear(&(struct sandbox_state){.grants = TAKE(*grants, (struct grants){0})});
}

struct request *requests_find(const struct requests *requests, const char *id)
{
    for (size_t i = 0; i < requests->count; i++)
        if (strcmp(requests->items[i].id, id) == 0)
            return &requests->items[i];
    return NULL;
}

void requests_add(struct requests *requests, const struct request *request)
{
    APPEND(requests->items, requests->count, *request);
    fields_own(request_fields, &requests->items[requests->count - 1]);
}

void requests_remove(struct requests *requests, struct request *request)
{
    fields_clear(request_fields, request);
    memmove(request, request + 1,
            (size_t)(requests->items + --requests->count - request) * sizeof(*request));
}
