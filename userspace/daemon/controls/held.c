#include "daemon/controls/held.h"

#include <netinet/in.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/inet.h"
#include "budget.h"
#include "daemon/audit.h"
#include "daemon/intake/decisions.h"
#include "events/text.h"
#include "policy/grant.h"
#include "policy/request.h"

/* So that a late or repeated answer is told what became of the request. */
#define MAX_ENDED 64

#define RELAY_WAIT_NS (5 * NS_PER_SECOND)
#define MAX_EVENT_URL 2048
#define MAX_EVENT_WORD 256

/* Its events are two, and may be long, so it costs as much of the sandbox's rate as so many. */
#define EVENTS_PER_REQUEST 8

struct held_requests {
    struct message_channel *relay;
    struct held *all;
    size_t waiting, announced_bytes, ended;
    __u64 budget;

    struct relay_ask_note wanted; /* the page that a task waits for */
    char *page;
};

/* Woken by news from any relay, since a sandbox's own list may be freed under a task that waits. */
static struct task_queue listeners;

struct held *held_first(const struct sandbox *sandbox)
{
    return sandbox->held ? sandbox->held->all : NULL;
}

struct held *held_find(const struct sandbox *sandbox, const char *id)
{
    struct held *held = held_first(sandbox);

    while (held && strcmp(held->id, id) != 0)
        held = held->next;
    return held;
}

struct sandbox *held_find_sandbox(const char *id)
{
    struct sandbox *sandbox = sandboxes_first();

    while (sandbox && !held_find(sandbox, id))
        sandbox = sandbox->next;
    return sandbox;
}

bool held_is_open(const struct sandbox *sandbox, const struct held *held)
{
    return !held->has_ended && !held->answer && clock_seconds_until(held->until_ns) &&
           slot_halt_reason(&sandbox->slot) == REASON_OK;
}

static char *origin_of(const struct announcement *announcement)
{
    const struct relay_ask *head = announcement->head;
    const struct inet_text address = inet_format(&head->to.address);
    const char *host =
        *announcement->texts[ASK_NAME] ? announcement->texts[ASK_NAME] : address.text;
    AUTO_FREE char *site = xasprintf(strchr(host, ':') ? "%s://[%s]" : "%s://%s",
                                     head->is_tls ? "https" : "http", host);

    return head->to.port == (head->is_tls ? HTTPS_PORT : HTTP_PORT)
               ? TAKE_PTR(site)
               : xasprintf("%s:%u", site, head->to.port);
}

/* It may yet be allowed, and the trail keeps no query value of an allowed request. */
static char *event_url_of(const char *origin, const char *path)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    const char *rest = path + strcspn(path, "?");

    fprintf(out, "%s%.*s", origin, *path == '/' ? (int)(rest - path) : 0, path);
    for (; *rest; rest += 1 + strcspn(rest + 1, "&")) {
        const size_t key = 1 + strcspn(rest + 1, "=&");

        fwrite(rest, 1, rest[key] == '=' ? key + 1 : 1, out);
    }

    AUTO_FREE char *url = text_stream_close(&stream);
    return text_shorten(url, MAX_EVENT_URL);
}

/* A relay that was taken over must not have a rule for another site granted beside its request. */
static char *grant_of(const struct sandbox *sandbox, const struct held *held)
{
    const struct announcement *announcement = &held->announcement;
    const struct policy_target target = {.name = announcement->texts[ASK_NAME]};
    AUTO_FREE char *site = xasprintf(" %s/", held->origin);
    AUTO_FREE char *rule = NULL;

    if (!*target.name ||
        grant_normalize(announcement->texts[ASK_GRANT], &rule, &(struct error){0}) < 0 ||
        strncmp(strchrnul(rule, ' '), site, strlen(site)) != 0 ||
        !policy_inspects(sandbox_policy(sandbox), &target, announcement->head->to.port))
        return NULL;
    return TAKE_PTR(rule);
}

struct record held_record(const struct held *held, enum record_type type)
{
    const struct announcement *announcement = &held->announcement;
    struct record record = {.type = type,
                            .name = announcement->texts[ASK_NAME],
                            .method = held->method,
                            .url = held->event_url,
                            .body_bytes = announcement->head->size,
                            .body_sha256 = announcement->texts[ASK_DIGEST]};

    memcpy(record.request_id, held->id, sizeof(held->id));
    return record;
}

static void log_waiting(struct sandbox *sandbox, const struct held *held)
{
    const struct relay_ask *head = held->announcement.head;
    AUTO_FREE char *rule = text_shorten(held->announcement.texts[ASK_ORIGIN], PATH_MAX);
    struct record record = held_record(held, RECORD_DECISION);

    record.verdict = VERDICT_ASK;
    record.reason = REASON_ASK;
    record.layer = LAYER_HTTP;
    record.address = &head->to.address;
    record.port = head->to.port;
    record.protocol = IPPROTO_TCP;
    record.form = head->is_tls ? FORM_TLS : FORM_HTTP;
    record.rule = rule;
    record.count = 1;
    record.is_inspected = true;
    record.is_write = head->is_write;
    record.has_override = head->has_override;
    decisions_report_request(sandbox, &record, &head->process, false, NULL);
}

/* Answers come at a person's pace and are always logged. A workload can raise and drop at any. */
static bool may_log(const struct sandbox *sandbox)
{
    const struct budget *rate = &sandbox->slot.pinned->denial_budget;

    return budget_spend_from(
        &sandbox->held->budget, (uint64_t)rate->interval_ns * EVENTS_PER_REQUEST,
        MAX(rate->burst / EVENTS_PER_REQUEST, ASKS_MAX), clock_ns(CLOCK_BOOTTIME));
}

static int take_announcement(struct sandbox *sandbox, struct message *message)
{
    struct held_requests *requests = sandbox->held;
    AUTO_FREE struct held *held = xcalloc(1, sizeof(*held));
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    announcement_id(message, held->id);
    if (!announcement_read(message, &held->announcement) || held_find_sandbox(held->id) ||
        requests->waiting == ASKS_MAX ||
        requests->announced_bytes + message->size > ASKS_MAX_ANNOUNCED_BYTES)
        return -EBADMSG;

    const uint64_t since_ns = MIN(held->announcement.head->time_ns, now);

    held->message = TAKE(*message, (struct message){0});
    held->method = text_shorten(held->announcement.texts[ASK_METHOD], MAX_EVENT_WORD);
    held->origin = origin_of(&held->announcement);
    held->event_url = event_url_of(held->origin, held->announcement.texts[ASK_PATH]);
    held->grant = grant_of(sandbox, held);
    held->created = (uint64_t)time(NULL) - (now - since_ns) / NS_PER_SECOND;
    held->until_ns = since_ns + ASK_LIFETIME_SECONDS * NS_PER_SECOND;
    held->is_logged = may_log(sandbox);
    requests->waiting++;
    requests->announced_bytes += held->message.size;
    if (held->is_logged)
        log_waiting(sandbox, held);
    audit_flush();
    DL_APPEND(requests->all, held);
    held = NULL;
    return 0;
}

static void forget(struct held_requests *requests, struct held *held)
{
    DL_DELETE(requests->all, held);
    message_clear(&held->message);
    free(held->method);
    free(held->origin);
    free(held->event_url);
    free(held->grant);
    free(held);
}

static void forget_oldest_ended(struct held_requests *requests)
{
    struct held *held;

    DL_SEARCH_SCALAR(requests->all, held, has_ended, true);
    if (held)
        forget(requests, held);
    requests->ended--;
}

static void log_expiry(const struct sandbox *sandbox, const struct held *held, const char *why)
{
    struct record record = held_record(held, RECORD_EXPIRY);

    record.change = (struct change){.expired = "request", .why = why};
    if (held->is_logged || held->answer)
        audit_log(sandbox, &record);
    audit_flush();
}

const char *held_end_text(enum ask_end end)
{
    static const char *const texts[ASK_ENDS] = {
        [ASK_END_RELEASED] = "it was approved",
        [ASK_END_REJECTED] = "it was rejected",
        [ASK_END_EXPIRED] = "no one answered in time",
        [ASK_END_LEFT] = "its client has left",
        [ASK_END_ALLOWED] = "the rules came to allow it",
        [ASK_END_DENIED] = "the sandbox came to deny it",
        [ASK_END_DETACHED] = "its sandbox has ended",
    };

    return texts[end];
}

bool held_went_as_answered(const struct held *held)
{
    if (held->answer == HELD_APPROVED)
        return held->end == ASK_END_RELEASED || held->end == ASK_END_ALLOWED;
    return held->answer == HELD_REJECTED && held->end == ASK_END_REJECTED;
}

static int take_end(struct sandbox *sandbox, const struct relay_ask_note *note)
{
    struct held_requests *requests = sandbox->held;
    struct held *held = held_find(sandbox, note->id);

    if (!held || held->has_ended || note->value >= ASK_ENDS)
        return -EBADMSG;
    held->has_ended = true;
    held->end = (enum ask_end)note->value;
    if (!held_went_as_answered(held))
        log_expiry(sandbox, held, held_end_text(held->end));
    requests->waiting--;
    requests->announced_bytes -= held->message.size;
    message_clear(&held->message);
    held->announcement = (struct announcement){0};

    /* It goes last, so that it is the last to be forgotten. */
    DL_DELETE(requests->all, held);
    DL_APPEND(requests->all, held);
    if (++requests->ended > MAX_ENDED)
        forget_oldest_ended(requests);
    return 0;
}

/* One that comes too late is dropped. */
static void take_page(struct held_requests *requests, const struct relay_ask_note *note,
                      struct relay_reader rest)
{
    if (!requests->page && note->value == requests->wanted.value &&
        strcmp(note->id, requests->wanted.id) == 0)
        requests->page = escape_bytes(rest.next, (size_t)(rest.end - rest.next));
}

bool held_takes(uint32_t message_type)
{
    return message_type == RELAY_MESSAGE_ASK || message_type == RELAY_MESSAGE_ASK_END ||
           message_type == RELAY_MESSAGE_BODY;
}

int held_receive(struct sandbox *sandbox, struct message_channel *relay, struct message *message)
{
    struct relay_reader reader = relay_reader_of(message);

    if (!sandbox->held)
        sandbox->held = xcalloc(1, sizeof(*sandbox->held));
    sandbox->held->relay = relay;
    if (message->type == RELAY_MESSAGE_ASK)
        return take_announcement(sandbox, message);

    const struct relay_ask_note *note = ask_note_read(&reader);
    if (!note)
        return -EBADMSG;
    task_wake_all(&listeners);
    if (message->type == RELAY_MESSAGE_ASK_END)
        return take_end(sandbox, note);
    take_page(sandbox->held, note, reader);
    return 0;
}

void held_drop(struct sandbox *sandbox)
{
    AUTO_FREE struct held_requests *requests = TAKE_PTR(sandbox->held);

    if (!requests)
        return;
    while (requests->all) {
        if (!requests->all->has_ended)
            log_expiry(sandbox, requests->all, "its relay has ended");
        forget(requests, requests->all);
    }
    free(requests->page);
    task_wake_all(&listeners);
}

static bool await_news(uint64_t deadline_ns)
{
    const uint64_t now = clock_ns(CLOCK_BOOTTIME);

    return now < deadline_ns && task_wait(&listeners, deadline_ns - now);
}

static void send_note(const struct sandbox *sandbox, uint32_t type, struct relay_ask_note note)
{
    message_channel_queue(sandbox->held->relay, MESSAGE_OF(type, note));
    message_channel_flush(sandbox->held->relay);
}

struct held *held_send_answer(struct sandbox *sandbox, struct held *held, enum held_answer answer)
{
    const struct relay_ask_note note = ask_note_of(held->id, answer == HELD_APPROVED);
    const uint64_t deadline_ns = clock_ns(CLOCK_BOOTTIME) + RELAY_WAIT_NS;

    held->answer = answer;
    send_note(sandbox, RELAY_MESSAGE_ANSWER, note);
    while ((held = held_find(sandbox, note.id)) && !held->has_ended && await_news(deadline_ns))
        continue;
    return held_find(sandbox, note.id);
}

char *held_read_body(struct sandbox *sandbox, const struct held *held, uint64_t offset)
{
    const struct relay_ask_note note = ask_note_of(held->id, offset);
    const uint64_t deadline_ns = clock_ns(CLOCK_BOOTTIME) + RELAY_WAIT_NS;

    free(TAKE_PTR(sandbox->held->page));
    sandbox->held->wanted = note;
    send_note(sandbox, RELAY_MESSAGE_READ_BODY, note);
    while ((held = held_find(sandbox, note.id)) && !held->has_ended && !sandbox->held->page &&
           await_news(deadline_ns))
        continue;
    return sandbox->held ? TAKE_PTR(sandbox->held->page) : NULL;
}
