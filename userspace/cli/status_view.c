#include "cli/status_view.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "cli/output.h"
#include "events/describe.h"
#include "model/workload_labels.h"

/* The strings of an array, or the KEY=VALUE pairs of an object, with commas between them. */
static json_t *joined(json_t *collection)
{
    const char *separator = "", *key;
    size_t index;
    json_t *item;
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);

    json_array_foreach(collection, index, item)
        fprintf(out, "%s%s", TAKE(separator, ", "), json_string_value(item));
    json_object_foreach(collection, key, item)
        fprintf(out, "%s%s=%s", TAKE(separator, ", "), key, json_string_value(item));

    AUTO_FREE char *text = text_stream_close(&stream);
    return json_string(*text ? text : "none");
}

static void add_row(json_t *rows, const char *title, json_t *value)
{
    if (value)
        json_array_append_new(rows, json_pack("[s, o]", title, value));
}

static void add_relay(json_t *rows, const json_t *relay)
{
    const long long pid = json_number_at(relay, "pid");
    const char *work =
        json_is_true(json_object_get(relay, "inspects")) ? "inspects requests" : "decrypts nothing";

    if (relay)
        add_row(rows, "Relay:",
                pid ? json_sprintf("%s; process %lld", work, pid)
                    : json_sprintf("%s; not running", work));
    add_row(rows, "Proxy:", json_incref(json_object_get(relay, "proxy")));
}

static void print_overview(const json_t *status)
{
    static const char *const plain[][2] = {
        {"Name:", "name"},
        {"Node:", "node"},
        {"Id:", "id"},
        {"Kind:", "kind"},
        {"Container:", "container_name"},
        {"Target:", "target"},
        {"Mode:", "mode"},
        {"Policy:", "policy"},
    };
    const json_t *totals = json_object_get(status, "totals"), *secret;
    AUTO_FREE char *amounts = describe_amounts(totals);
    size_t index;
    AUTO_JSON json_t *rows = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
        add_row(rows, plain[i][0], json_incref(json_object_get(status, plain[i][1])));
    add_row(rows, "Labels:", joined(json_object_get(status, "labels")));
    add_row(rows, "Notice:", json_incref(json_object_get(status, "notice")));
    add_row(rows, "Layers:", joined(json_object_get(status, "layers")));
    add_row(rows,
            "Resolver:", joined(json_object_get(json_object_get(status, "resolver"), "upstreams")));
    add_relay(rows, json_object_get(status, "relay"));
    add_row(rows, "Totals:",
            json_sprintf("%lld allowed, %lld denied, %lld audited, %lld events lost",
                         json_number_at(totals, "allowed"), json_number_at(totals, "denied"),
                         json_number_at(totals, "audited"), json_number_at(totals, "lost")));
    add_row(rows, "Traffic:", json_string(amounts));
    if (json_is_true(json_object_get(status, "stopped")))
        add_row(rows, "Stopped:", json_string("all this applies again at its next start"));
    if (json_is_true(json_object_get(status, "locked")))
        add_row(
            rows, "Locked:",
            json_string(
                json_has_text(json_object_get(status, "workload_labels"), WORKLOAD_LABEL_LOCKDOWN,
                              "true") &&
                        json_text(status, "pod")
                    ? "everything is denied while the pod or its namespace has the label " WORKLOAD_LABEL_LOCKDOWN
                    : "everything is denied until 'egressctl unlock'"));
    if (json_object_get(status, "lease"))
        add_row(rows, "Lease:",
                json_number_at(status, "lease")
                    ? json_sprintf("%lld seconds left", json_number_at(status, "lease"))
                    : json_string("ended; everything is denied"));
    add_row(rows, "Zone:", json_incref(json_object_get(status, "zone")));
    if (json_text(status, "damage"))
        add_row(rows, "Damaged:",
                json_sprintf("%s; everything is denied until a reload with --policy",
                             json_text(status, "damage")));
    json_array_foreach(json_object_get(status, "secrets"), index, secret)
        add_row(rows, "Failing:", json_incref(json_object_get(secret, "fault")));
    if (json_text(status, "events_error"))
        add_row(rows, "Events:",
                json_sprintf("cannot be written: %s", json_text(status, "events_error")));
    output_table(rows, "");
}

/* An array of objects, as a table with one column for each of `keys`, which ends in NULL. */
static void print_section(const char *title, const json_t *items, const char *const *keys)
{
    AUTO_JSON json_t *rows = json_array();
    const json_t *item;
    size_t index;

    json_array_foreach(items, index, item) {
        json_t *row = json_array();

        for (const char *const *key = keys; *key; key++)
            json_array_append(row, json_object_get(item, *key));
        json_array_append_new(rows, row);
    }
    if (json_array_size(rows) > 0)
        printf("\n%s:\n", title);
    output_table(rows, "  ");
}

static void print_grants(const json_t *grants)
{
    AUTO_JSON json_t *rows = json_deep_copy(grants);
    json_t *row;
    size_t index;

    json_array_foreach(rows, index, row) {
        AUTO_FREE char *account = describe_account(row), *claims = describe_claims(row);

        json_object_update_missing_new(row, json_pack("{s:s, s:s, s:o}", "expires_in", "-",
                                                      "request_id", "-", "author",
                                                      json_sprintf("%s%s", account, claims)));
    }
    print_section("Grants, with seconds left, id and who made each", rows,
                  (const char *[]){"rule", "expires_in", "request_id", "author", NULL});
}

static void print_traffic(const json_t *traffic)
{
    AUTO_JSON json_t *rows = json_array();
    const json_t *one;
    size_t index;

    json_array_foreach(traffic, index, one) {
        AUTO_FREE char *destination = describe_destination(one);

        json_array_append_new(
            rows,
            json_pack("{s:s, s:s, s:I, s:s}", "sent",
                      bytes_format((uint64_t)json_number_at(one, "sent_bytes")).text, "received",
                      bytes_format((uint64_t)json_number_at(one, "received_bytes")).text,
                      "connections", json_number_at(one, "connections"), "to", destination));
    }
    print_section("Traffic: sent, received and connections", rows,
                  (const char *[]){"sent", "received", "connections", "to", NULL});
}

void status_view_print(const json_t *status)
{
    AUTO_JSON json_t *reasons = json_array();
    const char *reason;
    json_t *count;

    json_object_foreach(json_object_get(status, "reasons"), reason, count)
        json_array_append_new(reasons, json_pack("{s:s, s:O}", "reason", reason, "count", count));

    print_overview(status);
    print_section("Name servers that cannot be used",
                  json_object_get(json_object_get(status, "resolver"), "unusable"),
                  (const char *[]){"server", "why", NULL});
    print_section("Not covered", json_object_get(status, "not_covered"),
                  (const char *[]){"what", "why", NULL});
    print_section("Secrets, with their placeholders", json_object_get(status, "secrets"),
                  (const char *[]){"name", "state", "source", "placeholder", NULL});
    print_grants(json_object_get(status, "grants"));
    print_section("Upload caps, with bytes left", json_object_get(status, "uploads"),
                  (const char *[]){"rule", "left", NULL});
    print_traffic(json_object_get(status, "traffic"));
    print_section("Decisions by reason", reasons, (const char *[]){"count", "reason", NULL});
    print_section("Decisions by rule", json_object_get(status, "rules"),
                  (const char *[]){"count", "rule", "origin", NULL});
    print_section("From the hosts file", json_object_get(status, "hosts"),
                  (const char *[]){"name", "address", NULL});
    print_section("Learned addresses, with seconds left", json_object_get(status, "learned"),
                  (const char *[]){"name", "address", "expires_in", NULL});
}
