#include "cli/node/protocol.h"

#define ROW(key, type, member) FIELD(key, type, struct node_request, member)

const struct field node_request_fields[] = {
    ROW("pod", field_text, pod),
    ROW("sandbox_id", field_text, sandbox_id),
    ROW("request_id", field_text, request_id),
    ROW("labels", field_labels, labels),
    ROW("pod_uids", field_strings, pod_uids),
    ROW("all", field_flag, is_for_all),
    ROW("sandboxes", field_flag, wants_sandboxes),
    ROW("requests", field_flag, wants_requests),
    ROW("traffic", field_flag, wants_traffic),
    ROW("events", field_flag, wants_events),
    ROW("follow", field_flag, follows),
    ROW("status", field_flag, wants_status),
    ROW("body", field_flag, wants_body),
    ROW("after", field_bits, after),
    ROW("since", field_bits, since_ns),
    ROW("last", field_count, last),
    ROW("rule", field_text, rule),
    ROW("by", field_text, by),
    ROW("reason", field_text, reason),
    ROW("for", field_count, seconds),
    {0},
};
