#include "workers/export/otlp_encode.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "events/describe.h"
#include "workers/export/severity.h"

/* The fields that have a conventional name. The others go under "egressctl.". */
static const struct {
    const char *field, *attribute, *inbound;
} conventions[] = {
    {"verdict", "network.policy.decision", NULL},
    {"reason", "network.policy.reason", NULL},
    {"rule", "network.policy.source", NULL},
    {"protocol", "network.transport", NULL},
    {"name", "server.address", NULL},
    {"address", "network.peer.address", NULL},
    {"port", "server.port", "network.peer.port"},
    {"source_address", "source.address", NULL},
    {"source_port", "source.port", NULL},
    {"url", "url.full", NULL},
    {"status", "http.response.status_code", NULL},
    {"pid", "process.pid", NULL},
    {"uid", "process.user.id", NULL},
    {"exe", "process.executable.path", NULL},
    {"container", "container.id", NULL},
    {"container_name", "container.name", NULL},
    {"pod", "k8s.pod.name", NULL},
    {"namespace", "k8s.namespace.name", NULL},
};

static const struct {
    int number;
    const char *text;
} severities[] = {
    [LOG_ERR] = {17, "ERROR"},
    [LOG_WARNING] = {13, "WARN"},
    [LOG_NOTICE] = {10, "INFO2"},
    [LOG_INFO] = {9, "INFO"},
};

/* OTLP's JSON has integers of 64 bits as strings. What is not a scalar becomes its JSON text. */
static json_t *any_value(json_t *value)
{
    if (json_is_string(value))
        return json_pack("{s:O}", "stringValue", value);
    if (json_is_boolean(value))
        return json_pack("{s:O}", "boolValue", value);
    if (json_is_integer(value))
        return json_pack("{s:o}", "intValue", json_sprintf("%lld", json_integer_value(value)));

    AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    return json_pack("{s:s}", "stringValue", text);
}

static void add(json_t *attributes, const char *key, json_t *value)
{
    if (value)
        json_array_append_new(attributes,
                              json_pack("{s:s, s:o}", "key", key, "value", any_value(value)));
}

/* The conventions keep the set of methods small, and give a header a list of values. */
static void add_http(json_t *attributes, const json_t *event)
{
    static const char *const known[] = {"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS",
                                        "PATCH",   "POST",   "PUT", "TRACE"};
    json_t *method = json_object_get(event, "method");
    json_t *location = json_object_get(event, "location");
    AUTO_JSON json_t *other = method ? json_string("_OTHER") : NULL;
    bool is_known = false;

    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        is_known |= json_has_text(event, "method", known[i]);
    if (method) {
        add(attributes, "http.request.body.size", json_object_get(event, "sent_bytes"));
        add(attributes, "http.response.body.size", json_object_get(event, "received_bytes"));
    }
    add(attributes, "http.request.method", is_known ? method : other);
    add(attributes, "http.request.method_original", is_known ? NULL : method);
    if (location)
        json_array_append_new(attributes, json_pack("{s:s, s:{s:{s:[o]}}}", "key",
                                                    "http.response.header.location", "value",
                                                    "arrayValue", "values", any_value(location)));
}

static bool is_http_field(const json_t *event, const char *field)
{
    if (strcmp(field, "sent_bytes") == 0 || strcmp(field, "received_bytes") == 0)
        return json_object_get(event, "method");
    return strcmp(field, "method") == 0 || strcmp(field, "location") == 0;
}

static void add_field(json_t *attributes, const char *field, json_t *value, bool is_inbound)
{
    const char *key;
    json_t *member;

    for (size_t i = 0; i < ARRAY_SIZE(conventions); i++) {
        if (strcmp(conventions[i].field, field) == 0) {
            add(attributes,
                is_inbound && conventions[i].inbound ? conventions[i].inbound
                                                     : conventions[i].attribute,
                value);
            return;
        }
    }
    json_object_foreach(value, key, member) {
        AUTO_FREE char *name = xasprintf("egressctl.%s.%s", field, key);

        add(attributes, name, member);
    }
    if (!json_is_object(value)) {
        AUTO_FREE char *name = xasprintf("egressctl.%s", field);

        add(attributes, name, value);
    }
}

static json_t *attributes_of(json_t *event)
{
    const bool is_inbound = json_has_text(event, "reason", "inbound");
    AUTO_JSON json_t *uid =
        json_sprintf("%s/%lld/%s", json_text(event, "host") ?: "", json_number_at(event, "seq"),
                     json_text(event, "time") ?: "");
    json_t *attributes = json_array(), *value;
    const char *field;

    json_object_foreach(event, field, value)
        if (strcmp(field, "time") != 0 && strcmp(field, "host") != 0 &&
            !is_http_field(event, field))
            add_field(attributes, field, value, is_inbound);
    add_http(attributes, event);
    if (json_has_text(event, "layer", "dns"))
        add(attributes, "dns.question.name", json_object_get(event, "name"));
    if (!json_text(event, "name") && !is_inbound && !json_object_get(event, "inbound"))
        add(attributes, "server.address", json_object_get(event, "address"));
    add(attributes, "log.record.uid", uid);
    return attributes;
}

static json_t *log_record(json_t *event, uint64_t now)
{
    const int severity = sink_severity(event);
    AUTO_FREE char *description = describe_event(event);
    int64_t time = 0;

    duration_parse_rfc3339(json_text(event, "time") ?: "", &time);
    return json_pack("{s:o, s:o, s:i, s:s, s:o, s:{s:s}, s:o}", "timeUnixNano",
                     json_sprintf("%" PRId64, time), "observedTimeUnixNano",
                     json_sprintf("%" PRIu64, now), "severityNumber", severities[severity].number,
                     "severityText", severities[severity].text, "eventName",
                     json_sprintf("egressctl.%s", json_text(event, "type") ?: "unknown"), "body",
                     "stringValue", description, "attributes", attributes_of(event));
}

static json_t *resource_logs(json_t *host, json_t *records)
{
    AUTO_JSON json_t *name = json_string("egressctl");
    AUTO_JSON json_t *version = json_string(EGRESSCTL_VERSION);
    json_t *attributes = json_array();

    add(attributes, "service.name", name);
    add(attributes, "service.version", version);
    add(attributes, "host.name", host);
    return json_pack("{s:{s:o}, s:[{s:{s:O, s:O}, s:O}]}", "resource", "attributes", attributes,
                     "scopeLogs", "scope", "name", name, "version", version, "logRecords", records);
}

char *otlp_encode(const struct sink_event *events, size_t count)
{
    const uint64_t now = clock_ns(CLOCK_REALTIME);
    AUTO_JSON json_t *resources = json_array();

    /* The host's name is part of the resource, and may change between events. */
    for (size_t i = 0; i < count;) {
        json_t *host = json_object_get(events[i].json, "host");
        AUTO_JSON json_t *records = json_array();

        do {
            if (json_array_append_new(records, log_record(events[i++].json, now)) < 0)
                return NULL;
        } while (i < count && json_equal(host, json_object_get(events[i].json, "host")));
        if (json_array_append_new(resources, resource_logs(host, records)) < 0)
            return NULL;
    }

    AUTO_JSON json_t *request = json_pack("{s:O}", "resourceLogs", resources);
    return json_dumps(request, JSON_COMPACT);
}
