#include "platform/kube/notices.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/strings.h"
#include "events/text.h"

#define REQUEST_SECONDS 15
#define MAX_MESSAGE_BYTES 1000

/* After a failure. A pause lasts one to two times this, so that the nodes come back apart. */
#define FIRST_PAUSE_MS 1000U
#define MAX_DOUBLINGS 6U

static const struct {
    const char *type, *reason;
    enum kube_lane lane;
} kinds[] = {
    [KUBE_POLICY_INVALID] = {"Warning", "EgressPolicyInvalid", KUBE_LANE_STATES},
    [KUBE_POLICY_AMBIGUOUS] = {"Warning", "EgressPolicyAmbiguous", KUBE_LANE_STATES},
    [KUBE_POLICY_RELOADED] = {"Normal", "EgressPolicyReloaded", KUBE_LANE_RELOADS},
    [KUBE_ENFORCED_LATE] = {"Warning", "EgressEnforcedLate", KUBE_LANE_STATES},
    [KUBE_NOT_ENFORCED] = {"Warning", "EgressNotEnforced", KUBE_LANE_STATES},
    [KUBE_ATTACH_WARNING] = {"Warning", "EgressWarning", KUBE_LANE_STATES},
    [KUBE_RESTART_NEEDED] = {"Warning", "EgressRestartNeeded", KUBE_LANE_STATES},
    [KUBE_SECRET_UNAVAILABLE] = {"Warning", "EgressSecretUnavailable", KUBE_LANE_STATES},
    [KUBE_LOCKED_DOWN] = {"Warning", "EgressLockedDown", KUBE_LANE_STATES},
    [KUBE_UNLOCKED] = {"Normal", "EgressUnlocked", KUBE_LANE_STATES},
    [KUBE_LABELS_OMITTED] = {"Warning", "EgressLabelsOmitted", KUBE_LANE_STATES},
    [KUBE_DENIED] = {"Warning", "EgressDenied", KUBE_LANE_DENIALS},
    [KUBE_WOULD_DENY] = {"Normal", "EgressWouldDeny", KUBE_LANE_DENIALS},
    [KUBE_REQUEST_WAITING] = {"Warning", "EgressRequestWaiting", KUBE_LANE_REQUESTS},
};

static json_t *time_of(uint64_t boot_ns)
{
    const time_t seconds =
        (time_t)((clock_ns(CLOCK_REALTIME) - (clock_ns(CLOCK_BOOTTIME) - boot_ns)) / NS_PER_SECOND);
    char text[sizeof("2000-01-01T00:00:00Z")];
    struct tm parts;

    strftime(text, sizeof(text), "%FT%TZ", gmtime_r(&seconds, &parts));
    return json_string(text);
}

static json_t *describe_update(const struct kube_entry *entry)
{
    AUTO_FREE char *message = text_shorten(entry->message, MAX_MESSAGE_BYTES);

    return json_pack("{s:o, s:o, s:I}", "message", text_to_json(message), "lastTimestamp",
                     time_of(entry->last_ns), "count", (json_int_t)entry->count);
}

static json_t *describe(const struct kube_notices *notices, const struct kube_entry *entry,
                        json_t *object, const char *name)
{
    json_t *event = describe_update(entry);

    json_object_update_new(event, json_pack("{s:{s:s}, s:O, s:s, s:s, s:{s:s, s:s}, s:o}",
                                            "metadata", "name", name, "involvedObject", object,
                                            "type", entry->type, "reason", entry->reason, "source",
                                            "component", "egressctl", "host", notices->node,
                                            "firstTimestamp", time_of(entry->first_ns)));
    return event;
}

json_t *kube_notices_describe(const struct kube_notices *notices, enum kube_notice notice,
                              json_t *object, const char *name, const char *message)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    const struct kube_entry entry = {.type = kinds[notice].type,
                                     .reason = kinds[notice].reason,
                                     .message = (char *)message,
                                     .count = 1,
                                     .first_ns = now,
                                     .last_ns = now};

    return describe(notices, &entry, object, name);
}

int kube_notices_settle(struct kube_notices *notices, int result,
                        const struct http_response *response, const struct error *error)
{
    const bool may_pass =
        result < 0 || response->status == 401 || response->status == 429 || response->status >= 500;
    AUTO_JSON json_t *event = NULL;
    struct error refusal;
    const int code = result < 0 ? result : kube_api_decode(response, &event, &refusal);

    if (code < 0 && (may_pass || (code != -ENOENT && code != -EEXIST)))
        log_message("cannot raise an Event: %s", result < 0 ? error->text : refusal.text);
    if (!may_pass) {
        notices->failures = 0;
        return code;
    }

    const unsigned least = FIRST_PAUSE_MS << MIN(notices->failures, MAX_DOUBLINGS);
    const uint64_t asked_ns = result < 0 ? 0 : response->retry_after * NS_PER_SECOND;
    const uint64_t until_ns = clock_ns(CLOCK_BOOTTIME) + MAX(least * NS_PER_MS, asked_ns) +
                              arc4random_uniform(least) * NS_PER_MS;

    notices->failures++;
    notices->paused_until_ns = MAX(notices->paused_until_ns, until_ns);
    return -EAGAIN;
}

static void wake_in(struct kube_notices *notices, uint64_t ns)
{
    const struct timeval pause = clock_timeval(ns);

    evtimer_add(notices->timer, &pause);
}

/* An Event that the server will never take, as in a namespace that is being deleted, is dropped. */
static void on_written(void *context, int result, const struct http_response *response,
                       const struct error *error)
{
    struct kube_notices *notices = context;
    struct kube_entry *entry = TAKE_PTR(notices->entry);
    const int code = kube_notices_settle(notices, result, response, error);

    notices->transfer = NULL;
    entry->is_in_flight = false;
    if (code == -ENOENT && entry->written)
        entry->written = 0; /* it has expired, and is made again */
    else if (code != -EAGAIN)
        entry->written = notices->count;
    wake_in(notices, 0);
}

/* The name is ours, so that an attempt whose answer was lost leaves no second Event. */
static void write_entry(struct kube_notices *notices, struct kube_entry *entry)
{
    json_t *object = kube_entry_object(entry);

    if (!entry->name)
        entry->name = xasprintf("egressctl-%08" PRIx32 "%08" PRIx32, arc4random(), arc4random());

    AUTO_FREE char *path =
        xasprintf("/api/v1/namespaces/%s/events%s%s", json_text(object, "namespace"),
                  entry->written ? "/" : "", entry->written ? entry->name : "");
    AUTO_JSON json_t *body =
        entry->written ? describe_update(entry) : describe(notices, entry, object, entry->name);
    const struct kube_request request = {path, entry->written ? "PATCH" : "POST", body,
                                         .seconds = REQUEST_SECONDS};

    notices->entry = entry;
    notices->count = entry->count;
    notices->transfer = kube_api_start(
        notices->api, &request, &(struct http_handler){.done = on_written, .context = notices});
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    struct kube_notices *notices = context;
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);
    uint64_t due_ns = notices->paused_until_ns;

    (void)fd, (void)what;
    if (notices->transfer)
        return;

    struct kube_entry *entry =
        due_ns > now ? NULL : kube_backlog_take(&notices->backlog, now, &due_ns);
    if (entry)
        write_entry(notices, entry);
    else if (due_ns)
        wake_in(notices, due_ns - now);
}

bool kube_notices_report(struct kube_notices *notices, enum kube_notice notice,
                         struct kube_report report)
{
    report.lane = kinds[notice].lane;
    report.type = kinds[notice].type;
    report.reason = kinds[notice].reason;
    if (!notices->timer)
        notices->timer = evtimer_new(notices->api->loop, on_due, notices);
    wake_in(notices, 0);
    return kube_backlog_add(&notices->backlog, &report, clock_ns(CLOCK_BOOTTIME));
}

void kube_notices_raise(struct kube_notices *notices, enum kube_notice notice, const json_t *pod,
                        const char *message)
{
    AUTO_FREE char *key = xasprintf("%s %s", kube_meta(pod, "uid"), message);
    /* Of several reloads that still wait, the last is the one to tell. */
    const struct kube_report report = {.pod = pod,
                                       .message = message,
                                       .key = notice == KUBE_POLICY_RELOADED ? "reload" : message,
                                       .count = 1};

    if (!json_object_get(notices->standing, key) && !json_object_get(notices->renewed, key)) {
        if (!kube_notices_report(notices, notice, report))
            return;
        log_message("Pod %s/%s: %s", kube_meta(pod, "namespace"), kube_meta(pod, "name"), message);
    }
    if (!notices->renewed)
        notices->renewed = json_object();
    json_object_set_new_nocheck(notices->renewed, key, json_true());
}

void kube_notices_end_round(struct kube_notices *notices)
{
    json_decref(notices->standing);
    notices->standing = TAKE_PTR(notices->renewed);
}

void kube_notices_clear(struct kube_notices *notices)
{
    http_cancel(notices->transfer);
    if (notices->timer)
        event_free(notices->timer);
    kube_backlog_clear(&notices->backlog);
    json_decref(notices->standing);
    json_decref(notices->renewed);
}
