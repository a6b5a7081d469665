/* The gate's requests, from gate_admit() until gate_finish(). */
#include "workers/relay/open_requests.h"

#include <string.h>
#include <utlist.h>

#include "base/alloc.h"
#include "workers/relay/admission.h"

/* Of a body that is kept as it goes out, in case a 401 shows that its secret has rotated. */
#define REPEAT_MAX_BYTES ((size_t)4 << 20)

/* A grant can end, or be revoked, with no daemon there to say so. */
static const struct timeval review_interval = {.tv_sec = 1};

static struct {
    struct event *review;
    struct gate_verdict *all;
    struct gate_verdict *to_review; /* the next in a review, which a cut may finish */
} requests;

/* For a request that has gone out: reports a ruling that has been counted, and is not REASON_OK. */
static void report(struct gate_verdict *verdict, const struct ruling *ruling,
                   struct refusal *refusal)
{
    const struct gate_request *request = verdict->request;
    struct notice notice = ruling_notice(ruling, request->site);

    if (!ruling_passes(ruling)) {
        admission_refuse(verdict, &notice, refusal);
        return;
    }
    notice.event.status = 0;
    notice_send(&notice, request->site, request);
    notice_clear(&notice);
}

static void review_open(struct gate_verdict *verdict)
{
    struct gate_request *request = verdict->request;
    const struct ruling ruling =
        ruling_reach(request->site, request, &verdict->facts, 0, COUNT_NOTHING);

    if (ruling_reason(&ruling) == REASON_OK)
        memcpy(verdict->caps, ruling.decision.caps, sizeof(verdict->caps));
    if (ruling_passes(&ruling))
        return;

    /* The kernel reports the end of the server's connection. A cap binds only what is sent. */
    if (ruling_reason(&ruling) == REASON_UPLOAD_CAP)
        return;
    if (!(ruling.answer & ANSWER_OF_SITE)) {
        ruling_count(ruling_reason(&ruling), true);
        report(verdict, &ruling, NULL);
    }
    verdict->phase = PHASE_REFUSED;
    request->cut(request);
}

static void review_all(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    for (requests.to_review = requests.all; requests.to_review;) {
        struct gate_verdict *verdict = TAKE(requests.to_review, requests.to_review->next);

        if (verdict->phase == PHASE_OPEN)
            review_open(verdict);
        else if (verdict->phase != PHASE_REFUSED)
            admission_review(verdict);
    }
    if (requests.all && !evtimer_pending(requests.review, NULL))
        evtimer_add(requests.review, &review_interval);
}

static struct event *review_timer(void)
{
    if (!requests.review)
        requests.review = evtimer_new(gate_loop(), review_all, NULL);
    return requests.review;
}

void gate_review_soon(void)
{
    evtimer_add(review_timer(), &(struct timeval){0});
}

static struct gate_verdict *add_verdict(struct gate_request *request)
{
    struct gate_verdict *verdict = xreallocarray(NULL, 1, sizeof(*verdict));

    *verdict = (struct gate_verdict){.request = request,
                                     .hold.is_whole = !request->has_body,
                                     .facts.outgoing = &verdict->outgoing};
    request->verdict = verdict;
    DL_PREPEND(requests.all, verdict);
    if (!evtimer_pending(review_timer(), NULL))
        evtimer_add(requests.review, &review_interval);
    return verdict;
}

enum gate_step gate_admit(struct gate_request *request, size_t head_bytes, struct refusal *refusal)
{
    struct gate_verdict *verdict = add_verdict(request);

    verdict->head_bytes = head_bytes;
    return admission_advance(verdict, refusal);
}

enum gate_step gate_take_body(struct gate_request *request, struct span bytes, bool is_last,
                              struct refusal *refusal)
{
    return admission_take_body(request->verdict, bytes, is_last, refusal);
}

struct span gate_held(const struct gate_request *request)
{
    const struct buffer *held = &request->verdict->hold.bytes;

    return (struct span){buffer_data(held), buffer_size(held)};
}

void gate_sent_held(struct gate_request *request)
{
    if (!request->may_repeat || request->verdict->cannot_repeat)
        hold_release(&request->verdict->hold);
}

static void keep_for_repeat(struct gate_verdict *verdict, struct span bytes)
{
    struct hold *hold = &verdict->hold;

    if (bytes.data && buffer_size(&hold->bytes) + bytes.size <= REPEAT_MAX_BYTES &&
        hold_add(hold, bytes))
        return;
    verdict->cannot_repeat = true;
    hold_release(hold);
}

bool gate_send(struct gate_request *request, struct span bytes, struct refusal *refusal)
{
    struct gate_verdict *verdict = request->verdict;

    if (verdict->caps[0].meter) {
        const struct ruling ruling = ruling_charge(verdict->caps, bytes.size);

        /* Audit mode reports it once. */
        if (ruling.answer & ANSWER_AUDITED)
            memset(verdict->caps, 0, sizeof(verdict->caps));
        if (ruling_reason(&ruling) != REASON_OK)
            report(verdict, &ruling, refusal);
        if (!ruling_passes(&ruling))
            return false;
    }
    if (request->may_repeat && !verdict->cannot_repeat)
        keep_for_repeat(verdict, bytes);
    request->sent_bytes += bytes.size;
    return true;
}

void gate_reject(struct gate_request *request, enum reason reason, unsigned status, const char *why,
                 struct refusal *refusal)
{
    struct gate_verdict *verdict = request->verdict ?: add_verdict(request);

    /* It has been reported and counted. */
    if (verdict->phase == PHASE_DRAINING) {
        admission_end_draining(verdict, refusal);
        return;
    }

    struct notice notice = ruling_reject(request->site, reason, status, why);

    /* The fault is in its HTTP, so it is told there. */
    verdict->formats = 0;
    admission_refuse(verdict, &notice, refusal);
}

static void report_end(struct gate_verdict *verdict)
{
    const struct gate_request *request = verdict->request;
    struct notice *notice = &verdict->notice;

    notice->event.status = (uint16_t)request->status;
    notice->event.sent_bytes = request->sent_bytes;
    notice->event.received_bytes = request->received_bytes;
    verdict_describe(verdict, notice);
    notice_send(notice, request->site, request);
    notice_clear(notice);
}

void gate_finish(struct gate_request *request)
{
    AUTO_FREE struct gate_verdict *verdict = TAKE_PTR(request->verdict);

    if (!verdict)
        return;
    if (requests.to_review == verdict)
        requests.to_review = verdict->next;
    DL_DELETE(requests.all, verdict);
    if (verdict->is_admitted) {
        report_end(verdict);
    } else if (verdict->phase == PHASE_ASKING) {
        struct notice notice =
            ruling_reject(request->site, REASON_ASK, 0, "its client left before anyone answered");

        ask_cancel(TAKE_PTR(verdict->ask));
        admission_refuse(verdict, &notice, NULL);
    } else if (verdict->phase == PHASE_HOLDING) {
        struct notice notice = ruling_reject(request->site, REASON_MALFORMED, 0,
                                             "it broke off while its body was held");

        admission_refuse(verdict, &notice, NULL);
    }
    request->edits = NULL;
    secrets_refresh_cancel(verdict->refresh);
    if (verdict->repeat_timer)
        event_free(verdict->repeat_timer);
    hold_clear(&verdict->hold);
    outgoing_clear(&verdict->outgoing);
    buffer_clear(&verdict->own_reply.body);
    free(verdict->ask_id);
    free(verdict->ask_refusal);
}

void gate_abandon(void)
{
    while (requests.all)
        gate_finish(requests.all->request);
}
