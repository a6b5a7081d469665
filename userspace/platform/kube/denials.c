#include "platform/kube/denials.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "events/describe.h"
#include "events/record.h"
#include "events/text.h"
#include "platform/kube/call.h"

#define POLL_NS (200 * NS_PER_MS)
#define SLICE_NS (5 * NS_PER_MS)

/* In a flood the rest go uncounted, so that no request waits behind them. The trail has all. */
#define DENIALS_PER_SECOND 2000

#define SHOWN_BYTES 300

/* More people can read Events than the trail, so nothing of a query, a header or a body goes in. */
static json_t *public_part(const json_t *event)
{
    static const char *const members[] = {"verdict", "reason", "layer",    "protocol",
                                          "address", "port",   "name",     "socket",
                                          "method",  "form",   "obstacle", "beyond_ceiling"};
    const char *url = json_text(event, "url");
    json_t *part = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        json_object_set(part, members[i], json_object_get(event, members[i]));
    if (url)
        json_object_set_new(part, "url", json_stringn(url, strcspn(url, "?#;")));
    if (json_has_text(event, "reason", "inbound"))
        json_object_set(part, "source_port", json_object_get(event, "source_port"));
    return part;
}

static char *describe_attempt(const json_t *event, const json_t *part)
{
    AUTO_FREE char *whole = describe_destination(part);
    AUTO_FREE char *destination = text_shorten(whole, SHOWN_BYTES);
    AUTO_FREE char *container = text_escape(json_text(event, "container_name"));

    return xasprintf("%s%s%s", destination, *container ? " in the container " : "", container);
}

static void report_request(struct kube_denials *denials, const json_t *pod, const json_t *event)
{
    const char *id = json_text(event, "request_id"), *namespace = kube_meta(pod, "namespace");
    AUTO_JSON json_t *part = public_part(event);
    AUTO_FREE char *attempt = describe_attempt(event, part);
    AUTO_FREE char *message =
        xasprintf("%s waits for approval; to permit it: kubectl egressctl approve -n %s %s",
                  attempt, namespace, id);
    AUTO_FREE char *surplus = xasprintf(
        "more requests wait for approval; to see them: kubectl egressctl pending -n %s", namespace);

    kube_notices_report(
        denials->notices, KUBE_REQUEST_WAITING,
        (struct kube_report){
            .pod = pod, .message = message, .key = id, .surplus = surplus, .count = 1});
}

static void report_denial(struct kube_denials *denials, const json_t *pod, const json_t *event)
{
    const bool is_audit = json_has_text(event, "verdict", "audit");
    AUTO_JSON json_t *part = public_part(event);
    AUTO_FREE char *attempt = describe_attempt(event, part);
    AUTO_FREE char *reason = describe_reason(part);
    /* A request's suggestion may have come of its query or its body. */
    AUTO_FREE char *rule =
        text_escape(json_text(event, "url") ? NULL : describe_allowing_rule(event));
    AUTO_FREE char *message =
        xasprintf("%s %s: %s%s%s", is_audit ? "would deny" : "denied", attempt, reason,
                  *rule ? "; to permit it, add: allow " : "", rule);
    AUTO_FREE char *surplus =
        xasprintf("%s other destinations too; to see them: kubectl egressctl events -n %s",
                  is_audit ? "would deny" : "denied", kube_meta(pod, "namespace"));
    const struct kube_report report = {
        .pod = pod,
        .message = message,
        .key = message,
        .surplus = surplus,
        .count = (unsigned)MIN(MAX(json_number_at(event, "count"), 1), INT32_MAX)};

    kube_notices_report(denials->notices, is_audit ? KUBE_WOULD_DENY : KUBE_DENIED, report);
}

/* A pod's labels may have any key. They come after the verdict, and before the other members. */
static bool is_worth_parsing(struct kube_denials *denials, const char *line)
{
    const uint64_t second = clock_ns(CLOCK_BOOTTIME) / NS_PER_SECOND;
    const char *labels = strstr(line, "\"labels\":{");
    const char *rest = labels ? strchrnul(labels, '}') : line;
    const bool is_decision = record_line_has(line, "type", "decision");

    if (!strstr(rest, "\"pod\":\"") || (is_decision && record_line_has(line, "verdict", "allow")))
        return false;
    if (strstr(rest, "\"request_id\":\""))
        return true;
    if (!is_decision)
        return record_line_has(line, "type", "unlock") || record_line_has(line, "type", "lockdown");
    if (TAKE(denials->second, second) != second)
        denials->parsed = 0;
    return !strstr(rest, "\"incidental\":\"") && denials->parsed++ < DENIALS_PER_SECOND;
}

void kube_denials_take(struct kube_denials *denials, const char *line)
{
    AUTO_JSON json_t *event = is_worth_parsing(denials, line) ? json_loads(line, 0, NULL) : NULL;
    const json_t *pod = event ? kube_mirror_find(denials->pods, json_text(event, "namespace"),
                                                 json_text(event, "pod"))
                              : NULL;
    const char *uid = json_text(json_object_get(event, "labels"), KUBE_UID_LABEL);
    const char *id = json_text(event, "request_id");

    if (!pod || (uid && !string_equal(uid, kube_meta(pod, "uid"))))
        return;
    if (json_has_text(event, "type", "unlock") || json_has_text(event, "type", "lockdown"))
        denials->lockdown_changed(denials->context);
    else if (id && !json_has_text(event, "type", "decision"))
        kube_backlog_withdraw(&denials->notices->backlog, pod, KUBE_LANE_REQUESTS, id);
    else if (describe_has_open_request(event))
        report_request(denials, pod, event);
    else if (!json_object_get(event, "incidental") &&
             (json_has_text(event, "verdict", "deny") || json_has_text(event, "verdict", "audit")))
        report_denial(denials, pod, event);
}

static void on_poll(evutil_socket_t fd, short what, void *context)
{
    struct kube_denials *denials = context;
    const uint64_t until_ns = clock_ns(CLOCK_BOOTTIME) + SLICE_NS;
    const char *line = NULL;

    (void)fd, (void)what;
    while (denials->pods->objects && (line = eventreader_next(denials->reader))) {
        kube_denials_take(denials, line);
        if (clock_ns(CLOCK_BOOTTIME) > until_ns)
            break;
    }

    const struct timeval pause = clock_timeval(line ? 0 : POLL_NS);
    evtimer_add(denials->timer, &pause);
}

int kube_denials_start(struct kube_denials *denials, const char *trail, struct error *error)
{
    const int result = eventreader_open(trail, EVENTREADER_END, &denials->reader, error);

    if (result < 0)
        return result;
    denials->timer = evtimer_new(denials->notices->api->loop, on_poll, denials);
    evtimer_add(denials->timer, &(struct timeval){0});
    return 0;
}

void kube_denials_stop(struct kube_denials *denials)
{
    if (denials->timer)
        event_free(denials->timer);
    eventreader_close(denials->reader);
}
