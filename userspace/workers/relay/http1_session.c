#include "workers/relay/http1_session.h"

#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "workers/relay/http1_writer.h"
#include "workers/relay/reply_filter.h"

/* The longest body of a refused request that is worth reading, to keep the connection. */
#define DISCARD_MAX_BYTES (256 * 1024)

static void report(struct http1_session *session)
{
    reply_filter_free(TAKE_PTR(session->reply.filter));
    gate_finish(&session->request);
    session->request = (struct gate_request){
        .site = &session->site, .cut = session->request.cut, .resume = session->request.resume};
}

void http1_session_next(struct http1_session *session)
{
    if (session->is_last) {
        http1_session_close(session);
        return;
    }
    report(session);
    http1_reader_begin(&session->from_client, HTTP_REQUEST);
    http1_reader_begin(&session->from_server, HTTP_RESPONSE);
    session->up = FLOW_HEAD;
    session->down = FLOW_IDLE;
    session->interim_replies = 0;
    session->awaits_continue = session->has_lost_chunks = false;
}

static void end(struct http1_session *session, void (*give_up)(struct stream *stream))
{
    give_up(TAKE_PTR(session->client));
    give_up(TAKE_PTR(session->server));
    dial_cancel(TAKE_PTR(session->dial));
    redial_cancel(TAKE_PTR(session->redial));
    lookup_cancel(TAKE_PTR(session->lookup));
    report(session);
    session->is_over = true;
}

void http1_session_close(struct http1_session *session)
{
    end(session, stream_close);
}

void http1_session_reset(struct http1_session *session)
{
    end(session, stream_reset);
}

void http1_session_drop_server(struct http1_session *session)
{
    if (session->server)
        stream_drop_output(session->server);
    stream_reset(TAKE_PTR(session->server));
    session->is_last = true;
}

static bool can_discard_body(const struct http1_session *session)
{
    const struct http1_reader *reader = &session->from_client;

    return reader->place == HTTP1_AT_END ||
           (reader->framing == HTTP1_BY_LENGTH && reader->content_length <= DISCARD_MAX_BYTES &&
            !session->awaits_continue);
}

void http1_session_answer(struct http1_session *session, const struct refusal *refusal)
{
    if (session->request.status) {
        http1_session_reset(session);
        return;
    }
    session->is_last |= !can_discard_body(session);
    session->request.status = refusal->status;
    http1_write_refusal(session->client, &session->from_client, refusal, session->is_last);
    if (session->is_last) {
        http1_session_close(session);
        return;
    }
    report(session);
    session->up = FLOW_DISCARD;
    session->down = FLOW_DONE;
}

static void hold(struct http1_session *session)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";

    if (TAKE(session->awaits_continue, false) && !session->from_client.is_1_0)
        stream_write(session->client, go_on, strlen(go_on));
    session->up = FLOW_HOLD;
}

void http1_session_follow(struct http1_session *session, enum gate_step step,
                          const struct refusal *refusal)
{
    switch (step) {
    case GATE_REFUSED:
        http1_session_answer(session, refusal);
        break;
    case GATE_GOES:
        session->send(session);
        break;
    case GATE_NEEDS_BODY:
        hold(session);
        break;
    case GATE_WAITS:
        /* The server would close it meanwhile, perhaps just as the request goes out. */
        stream_close(TAKE_PTR(session->server));
        free(TAKE_PTR(session->failure));
        session->up = FLOW_PAUSED;
        break;
    }
}

void http1_session_reject(struct http1_session *session, enum reason reason, unsigned status,
                          const char *why)
{
    struct refusal refusal;

    gate_reject(&session->request, reason, status, why, &refusal);
    if (session->up == FLOW_BODY)
        http1_session_drop_server(session);
    session->is_last = true;
    http1_session_answer(session, &refusal);
}

void http1_session_reject_head(struct http1_session *session, unsigned status, const char *why)
{
    const struct http1_reader *reader = &session->from_client;
    const char *target = http1_reader_word(reader);
    const bool is_nameless = reader->is_foreign && session->site.form != FORM_TLS;

    session->request.method = http1_reader_method(reader);
    session->request.path = target && target[0] == '/' ? target : NULL;
    http1_session_reject(session, is_nameless ? REASON_NO_NAME : REASON_MALFORMED, status, why);
}
