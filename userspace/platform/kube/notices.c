#include "platform/kube/notices.h"

#include <time.h>
#include <utlist.h>

#include "base/alloc.h"
#include "events/text.h"

#define POST_SECONDS 30

static const struct {
    const char *type, *reason;
} kinds[] = {
    [KUBE_POLICY_INVALID] = {"Warning", "EgressPolicyInvalid"},
    [KUBE_POLICY_RELOADED] = {"Normal", "EgressPolicyReloaded"},
    [KUBE_ENFORCED_LATE] = {"Warning", "EgressEnforcedLate"},
    [KUBE_NOT_ENFORCED] = {"Warning", "EgressNotEnforced"},
    [KUBE_RESTART_NEEDED] = {"Warning", "EgressRestartNeeded"},
    [KUBE_SECRET_UNAVAILABLE] = {"Warning", "EgressSecretUnavailable"},
};

struct kube_posting {
    struct kube_notices *notices;
    struct http_transfer *transfer;
    char *key;
    struct kube_posting *prev, *next;
};

static void posting_free(struct kube_posting *posting)
{
    DL_DELETE(posting->notices->postings, posting);
    free(posting->key);
    free(posting);
}

static void on_posted(void *context, int result, const struct http_response *response,
                      const struct error *error)
{
    struct kube_posting *posting = context;
    AUTO_JSON json_t *event = NULL;
    struct error refusal;

    if (result < 0 || kube_api_decode(response, &event, &refusal) < 0) {
        log_message("cannot raise an Event: %s", result < 0 ? error->text : refusal.text);
        json_object_del(posting->notices->standing, posting->key);
    }
    posting_free(posting);
}

static json_t *describe(const struct kube_notices *notices, enum kube_notice notice,
                        const char *kind, const json_t *object, const char *message)
{
    const time_t seconds = time(NULL);
    char now[sizeof("2000-01-01T00:00:00Z")];
    struct tm parts;

    strftime(now, sizeof(now), "%FT%TZ", gmtime_r(&seconds, &parts));
    return json_pack(
        "{s:{s:s}, s:{s:s, s:s, s:s, s:s, s:s}, s:s, s:s, s:o, s:{s:s, s:s}, s:s, s:s, s:i}",
        "metadata", "generateName", "egressctl-", "involvedObject", "apiVersion", "v1", "kind",
        kind, "namespace", kube_meta(object, "namespace"), "name", kube_meta(object, "name"), "uid",
        kube_meta(object, "uid"), "type", kinds[notice].type, "reason", kinds[notice].reason,
        "message", text_to_json(message), "source", "component", "egressctl", "host", notices->node,
        "firstTimestamp", now, "lastTimestamp", now, "count", 1);
}

void kube_notices_raise(struct kube_notices *notices, enum kube_notice notice, const char *kind,
                        const json_t *object, const char *message)
{
    AUTO_FREE char *key = xasprintf("%s %s", kube_meta(object, "uid"), message);
    const bool is_known =
        json_object_get(notices->standing, key) || json_object_get(notices->renewed, key);

    if (!notices->renewed)
        notices->renewed = json_object();
    json_object_set_new_nocheck(notices->renewed, key, json_true());
    if (is_known)
        return;

    const char *namespace = kube_meta(object, "namespace");
    AUTO_FREE char *path = xasprintf("/api/v1/namespaces/%s/events", namespace);
    AUTO_JSON json_t *event = describe(notices, notice, kind, object, message);
    struct kube_posting *posting = xcalloc(1, sizeof(*posting));

    log_message("%s %s/%s: %s", kind, namespace, kube_meta(object, "name"), message);
    posting->notices = notices;
    posting->key = TAKE_PTR(key);
    posting->transfer = kube_api_start(
        notices->api, &(struct kube_request){path, .body = event, .seconds = POST_SECONDS},
        &(struct http_handler){.done = on_posted, .context = posting});
    DL_APPEND(notices->postings, posting);
}

void kube_notices_end_round(struct kube_notices *notices)
{
    json_decref(notices->standing);
    notices->standing = TAKE_PTR(notices->renewed);
}

void kube_notices_clear(struct kube_notices *notices)
{
    for (struct kube_posting *each = notices->postings, *next; each; each = next) {
        next = each->next;
        http_cancel(each->transfer);
        posting_free(each);
    }
    json_decref(notices->standing);
    json_decref(notices->renewed);
}
