#include "workers/relay/gate.h"

#include <netinet/in.h>
#include <string.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "events/record.h"
#include "workers/relay/kernel.h"
#include "workers/relay/open_requests.h"
#include "workers/relay/rules.h"
#include "workers/relay/ruling.h"

#define STATUS_FORBIDDEN 403

/* A grant can end, or be revoked, with no daemon there to say so. */
static const struct timeval review_interval = {.tv_sec = 1};

/* Of an admitted request. */
struct gate_verdict {
    struct gate_request *request;
    struct notice notice;
    struct cap caps[MAX_CAPS];
    bool is_open; /* it has not been refused since */
    struct gate_verdict *prev, *next;
};

static struct {
    struct event_base *loop;
    struct event *review;
    struct gate_verdict *admitted;
    struct gate_verdict *to_review; /* the next in a review, which a cut may finish */
} gate;

struct event_base *gate_loop(void)
{
    return gate.loop;
}

/* Reports a ruling that has been counted. Returns whether it lets the client go on. */
static bool conclude(const struct ruling *ruling, const struct site *site,
                     struct gate_request *request, struct refusal *refusal)
{
    if (ruling_reason(ruling) == REASON_OK)
        return true;

    CLEANUP(notice_clear) struct notice notice = ruling_notice(ruling, site);
    const bool passes = ruling_passes(ruling);

    if (!passes && refusal)
        notice_explain(&notice, site, request, refusal);
    if (!passes && request && request->verdict)
        request->verdict->is_open = false;
    if (passes || !request || !refusal)
        notice.event.status = 0;
    notice_send(&notice, site, request);
    return passes;
}

enum gate_route gate_route(const struct site *site, struct refusal *refusal)
{
    const struct ruling ruling = ruling_reach(site, NULL, 0, COUNT_NOTHING);
    const bool passes = ruling_passes(&ruling);

    /* Where only the policy is wanting, each request can be told so. */
    if ((passes || !(ruling.answer & ANSWER_OF_SITE)) && ruling.answer & ANSWER_INSPECTED &&
        site->form == FORM_TLS)
        return GATE_INSPECT;
    /* In audit mode, a CONNECT is reported by what follows it. */
    if (ruling_reason(&ruling) == REASON_OK || (passes && site->asked_proxy && !site->form))
        return GATE_PASS;
    ruling_count(ruling_reason(&ruling), !passes);
    return conclude(&ruling, site, NULL, refusal) ? GATE_PASS : GATE_REFUSE;
}

enum gate_silence gate_silence(const struct site *site)
{
    const struct ruling ruling =
        ruling_reach(&(struct site){.to = site->to}, NULL, 0, COUNT_NOTHING);

    if (!(ruling.answer & ANSWER_SHARED))
        return ruling_passes(&ruling) ? SILENCE_ADMITTED : SILENCE_REFUSED;
    return ruling_reason(&ruling) == REASON_OK ? SILENCE_SHARED : SILENCE_REFUSED;
}

static void refuse(const struct site *site, struct gate_request *request, enum reason reason,
                   unsigned status, const char *why, struct refusal *refusal)
{
    const unsigned inspected = site->form == FORM_TLS ? ANSWER_INSPECTED : 0;
    CLEANUP(notice_clear)
    struct notice notice =
        ruling_notice(&(struct ruling){.answer = reason | inspected, .why = why}, site);

    notice.event.status = (uint16_t)status;
    notice.event.by_kernel = reason == REASON_NO_NAME; /* as it would have been, with its hint */
    if (refusal)
        notice_explain(&notice, site, request, refusal);
    if (!request)
        notice.event.status = 0;
    ruling_count(reason, true);
    notice_send(&notice, site, request);
}

void gate_refuse_site(const struct site *site, enum reason reason, unsigned status, const char *why,
                      struct refusal *refusal)
{
    refuse(site, NULL, reason, status, why, refusal);
}

void gate_reject(struct gate_request *request, enum reason reason, unsigned status, const char *why,
                 struct refusal *refusal)
{
    if (request->verdict)
        request->verdict->is_open = false;
    refuse(request->site, request, reason, status, why, refusal);
}

void gate_explain_lookup(const struct site *site, struct refusal *refusal)
{
    refusal_set(refusal, STATUS_FORBIDDEN, reason_name(REASON_NO_RULE),
                "this sandbox's firewall has no address for %s: no rule allows that name, or it "
                "does not exist. Its events name the rule that would permit it.",
                site->name);
}

int gate_socket(const struct site *site, const struct destination *peer)
{
    struct relay_query query = relay_kernel_query(site, COUNT_NOTHING);
    AUTO_CLOSE int fd = socket(address_is_v4(&peer->address) ? AF_INET : AF_INET6,
                               SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;

    /* The kernel ends a connection that is passed on untouched, should its name come to be
     * inspected. */
    query.is_inspected = !site->is_passed_on;
    query.is_proxied = gate_find_proxy(site, &(struct gate_proxy){0});
    return (relay_kernel_ask(fd, RELAY_LEND, &query) & ANSWER_REASON) == REASON_OK ? TAKE_FD(fd)
                                                                                   : -ENOBUFS;
}

bool gate_admit(struct gate_request *request, size_t head_bytes, struct refusal *refusal)
{
    const struct ruling ruling = ruling_reach(request->site, request, head_bytes, COUNT_ANY);

    if (!ruling_passes(&ruling))
        return conclude(&ruling, request->site, request, refusal);

    struct gate_verdict *verdict = xreallocarray(NULL, 1, sizeof(*verdict));

    *verdict = (struct gate_verdict){
        .request = request, .notice = ruling_notice(&ruling, request->site), .is_open = true};
    if (ruling_reason(&ruling) == REASON_OK)
        memcpy(verdict->caps, ruling.decision.caps, sizeof(verdict->caps));
    request->verdict = verdict;
    DL_PREPEND(gate.admitted, verdict);
    if (!evtimer_pending(gate.review, NULL))
        evtimer_add(gate.review, &review_interval);
    return true;
}

bool gate_send(struct gate_request *request, size_t bytes, struct refusal *refusal)
{
    struct gate_verdict *verdict = request->verdict;

    if (verdict && verdict->caps[0].meter) {
        const struct ruling ruling = ruling_charge(verdict->caps, bytes);

        /* Audit mode reports it once. */
        if (ruling.answer & ANSWER_AUDITED)
            memset(verdict->caps, 0, sizeof(verdict->caps));
        if (!conclude(&ruling, request->site, request, refusal))
            return false;
    }
    request->sent_bytes += bytes;
    return true;
}

void gate_finish(struct gate_request *request)
{
    AUTO_FREE struct gate_verdict *verdict = TAKE_PTR(request->verdict);

    if (!verdict)
        return;
    if (gate.to_review == verdict)
        gate.to_review = verdict->next;
    DL_DELETE(gate.admitted, verdict);
    verdict->notice.event.status = (uint16_t)request->status;
    verdict->notice.event.sent_bytes = request->sent_bytes;
    verdict->notice.event.received_bytes = request->received_bytes;
    notice_send(&verdict->notice, request->site, request);
    notice_clear(&verdict->notice);
}

static void review(struct gate_verdict *verdict)
{
    struct gate_request *request = verdict->request;
    const struct ruling ruling = ruling_reach(request->site, request, 0, COUNT_NOTHING);

    if (ruling_reason(&ruling) == REASON_OK)
        memcpy(verdict->caps, ruling.decision.caps, sizeof(verdict->caps));
    if (ruling_passes(&ruling))
        return;

    /* The kernel reports the end of the server's connection. A cap binds only what is sent. */
    if (ruling_reason(&ruling) == REASON_UPLOAD_CAP)
        return;
    if (!(ruling.answer & ANSWER_OF_SITE)) {
        ruling_count(ruling_reason(&ruling), true);
        conclude(&ruling, request->site, request, NULL);
    }
    verdict->is_open = false;
    request->cut(request);
}

static void review_all(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    for (gate.to_review = gate.admitted; gate.to_review;) {
        struct gate_verdict *verdict = TAKE(gate.to_review, gate.to_review->next);

        if (verdict->is_open)
            review(verdict);
    }
    if (gate.admitted && !evtimer_pending(gate.review, NULL))
        evtimer_add(gate.review, &review_interval);
}

void gate_review_soon(void)
{
    evtimer_add(gate.review, &(struct timeval){0});
}

void gate_abandon(void)
{
    while (gate.admitted)
        gate_finish(gate.admitted->request);
}

int gate_open(struct error *error)
{
    gate.loop = event_base_new();
    gate.review = gate.loop ? evtimer_new(gate.loop, review_all, NULL) : NULL;
    return gate.review ? relay_kernel_open(error)
                       : error_set(error, -ENOMEM, "cannot set up the event loop");
}
