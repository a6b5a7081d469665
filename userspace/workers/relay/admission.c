#include "workers/relay/admission.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "workers/relay/bodies/json_refusal.h"

#define ASK_MAX_BYTES ((size_t)16 << 20)
#define ASK_DECODED_BYTES ((size_t)1 << 20)
#define BODY_SILENCE_NS (60 * NS_PER_SECOND)

#define STATUS_TIMEOUT 408
#define STATUS_UNAVAILABLE 503

#define WHY_TOO_LARGE_TO_ASK "it needs approval, and a body of over 16 MB cannot wait for that"

void admission_refuse(struct gate_verdict *verdict, struct notice *notice, struct refusal *refusal)
{
    const struct gate_request *request = verdict->request;

    verdict->phase = PHASE_REFUSED;
    if (verdict->ask)
        ask_settle(TAKE_PTR(verdict->ask), false);
    verdict_describe(verdict, notice);
    if (refusal)
        notice_explain(notice, request->site, request, refusal);
    if (refusal && !verdict->is_admitted && verdict->facts.content &&
        hold_refuse(&verdict->hold, request, verdict->formats, refusal, &verdict->own_reply)) {
        verdict->refusal_reason = refusal->reason;
        notice->event.status = (uint16_t)verdict->own_reply.status;
    }
    if (!refusal)
        notice->event.status = 0;
    notice_send(notice, request->site, request);
    notice_clear(notice);
    hold_release(&verdict->hold);
}

static struct refusal own_refusal(const struct gate_verdict *verdict)
{
    const struct own_reply *own = &verdict->own_reply;

    return (struct refusal){.status = own->status,
                            .reason = verdict->refusal_reason,
                            .type = own->type,
                            .body = {buffer_data(&own->body), buffer_size(&own->body)}};
}

/* Git reads no reply until it has sent its pack. */
static enum gate_step tell_refusal(struct gate_verdict *verdict, bool may_wait,
                                   struct refusal *refusal)
{
    struct own_reply *own = &verdict->own_reply;

    if (!verdict->refusal_reason) {
        if (!json_refusal(&verdict->request->head, refusal->status, refusal->text, own))
            return GATE_REFUSED;
        verdict->refusal_reason = refusal->reason;
        may_wait = false;
    }
    verdict->phase = may_wait && !verdict->hold.is_whole ? PHASE_DRAINING : PHASE_REFUSED;
    *refusal = own_refusal(verdict);
    return verdict->phase == PHASE_DRAINING ? GATE_NEEDS_BODY : GATE_REFUSED;
}

static enum gate_step reject(struct gate_verdict *verdict, enum reason reason, unsigned status,
                             const char *why, struct refusal *refusal)
{
    struct notice notice = ruling_reject(verdict->request->site, reason, status, why);

    admission_refuse(verdict, &notice, refusal);
    return tell_refusal(verdict, false, refusal);
}

static void admit(struct gate_verdict *verdict, const struct ruling *ruling)
{
    struct gate_request *request = verdict->request;
    const struct credentials *credentials = &verdict->outgoing.credentials;

    if (verdict->ask)
        ask_settle(TAKE_PTR(verdict->ask), true);
    verdict->phase = PHASE_OPEN;
    verdict->is_admitted = true;
    verdict->notice = ruling_notice(ruling, request->site);
    verdict->judged = ruling->request;
    verdict->facts.outgoing = NULL;
    if (ruling_reason(ruling) == REASON_OK)
        memcpy(verdict->caps, ruling->decision.caps, sizeof(verdict->caps));

    /* The relay has said "100 Continue" itself. */
    if (buffer_size(&verdict->hold.bytes))
        head_edits_drop(&verdict->outgoing.edits, &request->head, "expect");
    request->sent_bytes = buffer_size(&verdict->hold.bytes);
    request->edits = verdict->outgoing.edits.count ? &verdict->outgoing.edits : NULL;
    request->is_scrubbed = credentials->is_brokered;
    request->refuses_trailers |= credentials->is_brokered;

    /* A person's yes is for one request. Its 401 still has the secret read again. */
    request->may_repeat = credentials->names && credentials->can_rotate;
    verdict->cannot_repeat = ruling_reason(ruling) != REASON_OK || verdict->facts.is_approved;
}

static enum gate_step settle(struct gate_verdict *verdict, const struct ruling *ruling,
                             struct refusal *refusal)
{
    if (ruling_passes(ruling)) {
        admit(verdict, ruling);
        return GATE_GOES;
    }

    struct notice notice = ruling_notice(ruling, verdict->request->site);

    admission_refuse(verdict, &notice, refusal);
    return tell_refusal(verdict, true, refusal);
}

static void resume(struct gate_verdict *verdict, enum gate_step step, const struct refusal *refusal)
{
    if (step == GATE_GOES || step == GATE_REFUSED)
        verdict->request->resume(verdict->request, step == GATE_GOES ? NULL : refusal);
}

static void refuse_ask(struct gate_verdict *verdict, const char *why)
{
    string_set(&verdict->ask_refusal, why);
    verdict->facts.ask_refusal = verdict->ask_refusal;
}

static void on_answer(void *context, enum ask_outcome outcome, const char *why)
{
    struct gate_verdict *verdict = context;

    verdict->ask = NULL;
    if (outcome == ASK_APPROVED)
        verdict->facts.is_approved = true;
    else
        refuse_ask(verdict, why);
    admission_review(verdict);
}

static void start_ask(struct gate_verdict *verdict, const struct ruling *ruling)
{
    const struct gate_request *request = verdict->request;
    const struct span decoded = hold_decode(&verdict->hold, request, ASK_DECODED_BYTES);
    CLEANUP(notice_clear) struct notice notice = ruling_notice(ruling, request->site);
    const struct ask_subject subject = {.site = request->site,
                                        .method = request->method,
                                        .path = request->path,
                                        .head = &request->head,
                                        .body = buffer_data(&verdict->hold.bytes),
                                        .size = buffer_size(&verdict->hold.bytes),
                                        .decoded = decoded.data,
                                        .decoded_size = decoded.size,
                                        .is_decoded_whole = decoded.size <= ASK_DECODED_BYTES,
                                        .content = verdict->facts.content,
                                        .secrets = verdict->outgoing.credentials.names,
                                        .rule_origin = notice.rule_origin,
                                        .grant = notice.suggestion};
    const char *why = NULL;

    verdict->ask = ask_start(&subject, on_answer, verdict, &why);
    if (verdict->ask)
        string_set(&verdict->ask_id, ask_id(verdict->ask));
    else
        refuse_ask(verdict, why);
}

static enum gate_step await_body(struct gate_verdict *verdict)
{
    verdict->phase = PHASE_HOLDING;
    verdict->heard_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    return GATE_NEEDS_BODY;
}

enum gate_step admission_advance(struct gate_verdict *verdict, struct refusal *refusal)
{
    struct gate_request *request = verdict->request;
    struct hold *hold = &verdict->hold;

    for (;;) {
        if (verdict->formats && !hold_read(hold, request, verdict->formats))
            return await_body(verdict);
        verdict->facts.content = verdict->formats ? &hold->content : NULL;

        const size_t held = buffer_size(&hold->bytes);
        const struct ruling ruling = ruling_reach(request->site, request, &verdict->facts,
                                                  verdict->head_bytes + held, COUNT_ANY);

        if (!ruling.is_provisional)
            return settle(verdict, &ruling, refusal);
        request->refuses_trailers = true;
        verdict->is_for_person = !ruling.decision.needs || verdict->formats;
        if (ruling.decision.needs && !verdict->formats)
            verdict->formats = ruling.decision.needs;
        else if (held > ASK_MAX_BYTES || verdict->facts.is_approved)
            refuse_ask(verdict, held > ASK_MAX_BYTES ? WHY_TOO_LARGE_TO_ASK
                                                     : "it was approved, but not for every rule");
        else if (!hold->is_whole)
            return await_body(verdict);
        else if (!verdict->ask)
            start_ask(verdict, &ruling);
        else
            break;
    }
    verdict->phase = PHASE_ASKING;
    return GATE_WAITS;
}

enum gate_step admission_take_body(struct gate_verdict *verdict, struct span bytes, bool is_last,
                                   struct refusal *refusal)
{
    verdict->hold.is_whole = is_last;
    verdict->heard_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    if (verdict->phase == PHASE_DRAINING)
        return tell_refusal(verdict, true, refusal);
    if (!hold_add(&verdict->hold, bytes))
        return reject(verdict, REASON_NO_RESOURCES, STATUS_UNAVAILABLE,
                      "its body must be held, and the relay is holding too many others", refusal);

    /* A push of many refs takes long to judge, and its pack changes nothing. */
    if (verdict->is_for_person && !is_last && buffer_size(&verdict->hold.bytes) <= ASK_MAX_BYTES)
        return GATE_NEEDS_BODY;
    return admission_advance(verdict, refusal);
}

void admission_end_draining(struct gate_verdict *verdict, struct refusal *refusal)
{
    verdict->phase = PHASE_REFUSED;
    *refusal = own_refusal(verdict);
}

void admission_review(struct gate_verdict *verdict)
{
    struct refusal refusal;

    if (verdict->phase == PHASE_ASKING) {
        resume(verdict, admission_advance(verdict, &refusal), &refusal);
        return;
    }
    if (clock_ns(CLOCK_MONOTONIC_COARSE) - verdict->heard_ns < BODY_SILENCE_NS)
        return;
    if (verdict->phase == PHASE_DRAINING)
        admission_end_draining(verdict, &refusal);
    else
        reject(verdict, REASON_MALFORMED, STATUS_TIMEOUT,
               "its body must be seen before it goes, and none of it came for 60 seconds",
               &refusal);
    resume(verdict, GATE_REFUSED, &refusal);
}
