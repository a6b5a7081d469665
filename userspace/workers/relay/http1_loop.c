#include "workers/relay/http1_loop.h"

#include <stddef.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/http1_flow.h"
#include "workers/relay/http1_writer.h"

#define HEAD_SECONDS 60
#define WORK_PER_TURN ((size_t)512 * 1024) /* then other connections go first */

static void free_session(struct http1_session *session)
{
    if (session->deadline)
        event_free(session->deadline);
    http1_reader_free(&session->from_client);
    http1_reader_free(&session->from_server);
    free(session->failure);
    free(session);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    http1_session_reject_head(context, 408, "the request's head was not finished in 60 seconds");
    http1_loop_run(context);
}

/* Most heads come in one piece, and cost no timer. */
static void set_deadline(struct http1_session *session, bool is_wanted)
{
    if (is_wanted == session->has_deadline)
        return;
    if (!session->deadline)
        session->deadline = evtimer_new(gate_loop(), on_deadline, session);
    if (is_wanted)
        event_add(session->deadline, &(struct timeval){.tv_sec = HEAD_SECONDS});
    else
        evtimer_del(session->deadline);
    session->has_deadline = is_wanted;
}

static bool is_exchange_over(const struct http1_session *session)
{
    const bool is_sent =
        session->up == FLOW_ENDED || (session->up == FLOW_DONE && session->request.status != 101);

    return is_sent && (session->down == FLOW_DONE || session->down == FLOW_ENDED);
}

/* The server goes first, so that no request is sent on a connection that is known to be closed. */
static size_t step(struct http1_session *session)
{
    size_t work = http1_step_down(session);

    if (!session->is_over)
        work += http1_step_up(session);
    if (session->up != FLOW_HEAD)
        set_deadline(session, false);
    if (session->is_over || !is_exchange_over(session))
        return work;
    http1_session_next(session);
    return work + HTTP1_STEP;
}

void http1_loop_run(void *context)
{
    struct http1_session *session = context;
    size_t work = 1;

    for (size_t total = 0; work && total < WORK_PER_TURN && !session->is_over; total += work)
        work = step(session);
    if (!session->is_over && stream_failure(session->client))
        http1_session_reset(session);
    if (session->is_over) {
        free_session(session);
        return;
    }
    if (session->server)
        stream_flush(session->server);
    stream_flush(session->client);
    set_deadline(session, http1_reader_is_in_head(&session->from_client));
    if (work)
        stream_wake(session->client);
}

static struct http1_session *session_of(struct gate_request *request)
{
    return (void *)((char *)request - offsetof(struct http1_session, request));
}

static void on_cut(struct gate_request *request)
{
    struct http1_session *session = session_of(request);

    http1_session_drop_server(session);
    http1_session_reset(session);
    free_session(session);
}

bool http1_loop_aim(struct http1_session *session, const char *name, uint16_t port)
{
    struct site *site = &session->site;

    if (session->server && site->to.port == port && strcmp(site->name, name) == 0)
        return true;

    /* The kernel reads the name only in a connection's first request. */
    stream_close(TAKE_PTR(session->server));
    memcpy(site->name, name, strlen(name) + 1);
    site->to.port = port;
    return false;
}

static void send_request(struct http1_session *session, const struct gate_proxy *proxy)
{
    const struct span held = gate_held(&session->request);

    http1_write_request(session->server, &session->from_client, &session->request, proxy);
    http1_write_body(session->server, session->from_client.framing, held);
    session->has_lost_chunks |= held.size > 0;
    gate_sent_held(&session->request);
    session->has_asked = true;
    session->is_last |= http1_request_has_stray_body(&session->request);
    session->up = FLOW_BODY;
    session->down = FLOW_HEAD;
}

static void on_dialled(void *context, struct stream *server, const struct refusal *refusal)
{
    struct http1_session *session = context;
    struct gate_proxy proxy;

    session->dial = NULL;
    session->redial = NULL;
    session->server = server;
    if (!server) {
        http1_session_answer(session, refusal);
    } else if (session->is_via_proxy && !gate_find_proxy(&session->site, &proxy)) {
        http1_session_close(session);
    } else {
        if (session->site.form == FORM_TLS)
            stream_pair(session->client, server);
        stream_watch(server, http1_loop_run, session);
        send_request(session, session->is_via_proxy ? &proxy : NULL);
    }
    http1_loop_run(session);
}

static bool find_proxy(const struct site *site, struct gate_proxy *proxy)
{
    return site->form != FORM_TLS && !site->needs_tunnel && gate_find_proxy(site, proxy);
}

static void send_or_dial(struct http1_session *session)
{
    struct gate_proxy proxy;
    const bool is_via_proxy = find_proxy(&session->site, &proxy);

    if (session->failure) {
        session->is_last = true; /* a new connection may find the server well again */
        http1_session_answer(session, session->failure);
        return;
    }
    if (session->server && session->is_via_proxy == is_via_proxy) {
        send_request(session, is_via_proxy ? &proxy : NULL);
        return;
    }
    stream_close(TAKE_PTR(session->server));
    session->up = session->down = FLOW_IDLE;
    session->is_via_proxy = is_via_proxy;
    if (session->site.form == FORM_TLS)
        session->redial = redial_start(&session->site, false, on_dialled, session);
    else
        session->dial = dial_start(&session->site, on_dialled, session);
}

static void on_resumed(struct gate_request *request, const struct refusal *refusal)
{
    struct http1_session *session = session_of(request);

    http1_session_follow(session, refusal ? GATE_REFUSED : GATE_GOES, refusal);
    http1_loop_run(session);
}

static void on_reconsidered(struct gate_request *request, bool repeats)
{
    struct http1_session *session = session_of(request);

    if (repeats && session->up != FLOW_ENDED) {
        stream_drop_output(session->server);
        stream_reset(TAKE_PTR(session->server));
        http1_reader_begin(&session->from_server, HTTP_RESPONSE);
        session->has_lost_chunks = true;
        send_or_dial(session);
    } else {
        http1_take_final_reply(session);
    }
    http1_loop_run(session);
}

struct http1_session *http1_loop_start(struct stream *client, struct stream *server,
                                       const struct site *site, http1_route *route)
{
    struct http1_session *session = xcalloc(1, sizeof(*session));

    session->client = client;
    session->server = server;
    session->site = *site;
    session->route = route;
    session->send = send_or_dial;
    session->reconsidered = on_reconsidered;
    session->request.cut = on_cut;
    session->request.resume = on_resumed;
    http1_session_next(session);
    stream_watch(client, http1_loop_run, session);
    if (server)
        stream_watch(server, http1_loop_run, session);
    return session;
}

/* Whether the reply to it would be the request itself. */
static bool is_echoed(const char *method)
{
    return strcasecmp(method, "TRACE") == 0 || strcasecmp(method, "TRACK") == 0;
}

void http1_loop_admit(struct http1_session *session)
{
    struct gate_proxy proxy;
    struct refusal refusal;

    /* Proxies drop Upgrade, and browsers too ask them for a tunnel instead. */
    session->site.needs_tunnel = session->request.is_upgrade;
    if (find_proxy(&session->site, &proxy) && is_echoed(session->request.method))
        http1_session_reject(session, REASON_MALFORMED, 403,
                             "TRACE would bring back what the relay tells the proxy");
    else
        http1_session_follow(
            session, gate_admit(&session->request, session->from_client.head.length, &refusal),
            &refusal);
}
