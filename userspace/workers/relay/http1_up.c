/* From the client to the server. */
#include <errno.h>

#include "workers/relay/http1_flow.h"
#include "workers/relay/http1_writer.h"

/* `fault` is why it could not be read to its end, or NULL. */
static void take_head(struct http1_session *session, const char *fault)
{
    struct http1_reader *reader = &session->from_client;
    struct http1_target target;
    const char *why =
        http1_request_examine(reader, session->site.form == FORM_TLS, &target, &session->request);

    session->up = FLOW_IDLE;
    session->is_last = !reader->keeps_alive;
    session->awaits_continue = session->request.has_body && reader->head.counts[HTTP1_EXPECT];
    session->route(session, &target, fault ?: why);
}

static size_t read_head(struct http1_session *session)
{
    struct http1_reader *reader = &session->from_client;
    struct http1_data none;

    if (stream_is_full(session->client))
        return 0;
    switch (http1_read(reader, session->client, &none)) {
    case HTTP1_WAIT:
        return 0;
    case HTTP1_HEAD:
        take_head(session, NULL);
        break;
    case HTTP1_CLOSED:
        http1_session_close(session);
        break;
    case HTTP1_CUT:
        http1_session_reject_head(session, 400, "the connection ended within the request's head");
        break;
    case HTTP1_BAD:
        /* The fields before the bad one may name the site, for the event. */
        if (reader->status == 400 && http1_reader_method(reader))
            take_head(session, reader->why);
        else
            http1_session_reject_head(session, reader->status, reader->why);
        break;
    default:
        http1_session_reset(session);
    }
    return HTTP1_STEP + reader->head.taken;
}

static bool may_send(struct http1_session *session, size_t size)
{
    struct refusal refusal;

    /* What is written to a failed stream goes nowhere, and its reply may still be read. */
    if (!size || stream_failure(session->server) || gate_send(&session->request, size, &refusal))
        return true;
    http1_session_drop_server(session);
    http1_session_answer(session, &refusal);
    return false;
}

static void send_data(struct http1_session *session, const struct http1_data *data)
{
    if (!may_send(session, data->size))
        return;
    if (session->from_client.framing == HTTP1_BY_CHUNKS)
        http1_write_chunk(session->server, &session->from_client, data);
    else
        stream_write(session->server, data->bytes, data->size);
    stream_consume(session->client, data->size);
}

static void send_end(struct http1_session *session)
{
    const struct http1_reader *reader = &session->from_client;
    const char *why = http1_request_examine_trailers(reader);

    if (why) {
        http1_session_reject(session, REASON_MALFORMED, 400, why);
    } else if (may_send(session, reader->trailers.length)) {
        if (reader->framing == HTTP1_BY_CHUNKS)
            http1_write_trailers(session->server, reader);
        session->up = FLOW_DONE;
        session->awaits_continue = false;
    }
}

static void pass_half_close(struct http1_session *session)
{
    stream_shutdown(session->server);
    session->up = FLOW_ENDED;
    session->is_last = true;
}

static size_t send_body(struct http1_session *session)
{
    struct http1_reader *reader = &session->from_client;
    struct http1_data data = {0};

    if (stream_is_full(session->server))
        return 0;
    switch (http1_read(reader, session->client, &data)) {
    case HTTP1_WAIT:
        return 0;
    case HTTP1_DATA:
        send_data(session, &data);
        break;
    case HTTP1_END:
        send_end(session);
        break;
    case HTTP1_CUT:
        pass_half_close(session);
        break;
    case HTTP1_BAD:
        http1_session_reject(session, REASON_MALFORMED, reader->status, reader->why);
        break;
    default:
        http1_session_reset(session);
    }
    return HTTP1_STEP + data.size;
}

static size_t discard_body(struct http1_session *session)
{
    struct http1_data data = {0};
    const enum http1_part part = http1_read(&session->from_client, session->client, &data);

    if (part == HTTP1_WAIT)
        return 0;
    if (part == HTTP1_DATA)
        stream_consume(session->client, data.size);
    else if (part == HTTP1_END)
        session->up = FLOW_DONE;
    else
        http1_session_close(session);
    return HTTP1_STEP + data.size;
}

/* Bytes that follow the request stay unread, until the reply shows what they are. */
static size_t await_reply(struct http1_session *session)
{
    const char *bytes;

    if (session->request.status == 101) {
        session->up = FLOW_RAW;
        return HTTP1_STEP;
    }
    if (session->server && stream_peek(session->client, &bytes) == 0)
        stream_shutdown(session->server);
    return 0;
}

static size_t copy(struct http1_session *session)
{
    const char *bytes;

    if (stream_is_full(session->server))
        return 0;

    const ssize_t size = stream_peek(session->client, &bytes);

    if (size == -EAGAIN)
        return 0;
    if (size < 0) {
        http1_session_reset(session);
    } else if (!size) {
        pass_half_close(session);
    } else if (may_send(session, size)) {
        stream_write(session->server, bytes, size);
        stream_consume(session->client, size);
    }
    return HTTP1_STEP + (size > 0 ? size : 0);
}

size_t http1_step_up(struct http1_session *session)
{
    switch (session->up) {
    case FLOW_HEAD:
        return read_head(session);
    case FLOW_BODY:
        return send_body(session);
    case FLOW_DISCARD:
        return discard_body(session);
    case FLOW_DONE:
        return await_reply(session);
    case FLOW_RAW:
        return copy(session);
    default:
        return 0;
    }
}
