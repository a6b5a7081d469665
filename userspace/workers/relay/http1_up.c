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

static bool may_send(struct http1_session *session, struct span bytes)
{
    struct refusal refusal;

    /* What is written to a failed stream goes nowhere, and its reply may still be read. */
    if (!bytes.size || (stream_failure(session->server) && !session->request.may_repeat) ||
        gate_send(&session->request, bytes, &refusal))
        return true;
    http1_session_drop_server(session);
    http1_session_answer(session, &refusal);
    return false;
}

static void send_data(struct http1_session *session, const struct http1_data *data)
{
    const struct span bytes = {data->bytes, data->size};

    if (!may_send(session, bytes))
        return;
    if (session->from_client.framing == HTTP1_BY_CHUNKS && !session->has_lost_chunks)
        http1_write_chunk(session->server, &session->from_client, data);
    else
        http1_write_body(session->server, session->from_client.framing, bytes);
    stream_consume(session->client, data->size);
}

static void send_end(struct http1_session *session)
{
    const struct http1_reader *reader = &session->from_client;
    const char *why = http1_request_examine_trailers(reader, &session->request);

    if (why) {
        http1_session_reject(session, REASON_MALFORMED, 400, why);
    } else if (may_send(session, (struct span){
                                     NULL, reader->trailers.count ? reader->trailers.length : 0})) {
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

    if (stream_is_full(session->server) || session->down == FLOW_PAUSED)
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

static void give_to_gate(struct http1_session *session, const struct http1_data *data, bool is_last)
{
    const char *why =
        is_last ? http1_request_examine_trailers(&session->from_client, &session->request) : NULL;
    struct refusal refusal;

    if (why) {
        http1_session_reject(session, REASON_MALFORMED, 400, why);
        return;
    }

    const enum gate_step step = gate_take_body(
        &session->request, (struct span){data->bytes, data->size}, is_last, &refusal);

    if (data->size)
        stream_consume(session->client, data->size);
    http1_session_follow(session, step, &refusal);
}

static size_t hold_body(struct http1_session *session)
{
    struct http1_reader *reader = &session->from_client;
    struct http1_data data = {0};

    switch (http1_read(reader, session->client, &data)) {
    case HTTP1_WAIT:
        return 0;
    case HTTP1_DATA:
    case HTTP1_END:
        give_to_gate(session, &data, reader->place == HTTP1_AT_END);
        break;
    case HTTP1_CUT:
        http1_session_reject(session, REASON_MALFORMED, 400,
                             "the connection ended within the request's body");
        break;
    case HTTP1_BAD:
        http1_session_reject(session, REASON_MALFORMED, reader->status, reader->why);
        break;
    default:
        http1_session_reset(session);
    }
    return HTTP1_STEP + data.size;
}

/* A yes must not send what its client has given up on. A half-close looks the same. */
static size_t await_person(struct http1_session *session)
{
    const char *bytes;
    const ssize_t size = stream_peek(session->client, &bytes);

    if ((size > 0 || size == -EAGAIN) && !stream_has_hung_up(session->client))
        return 0;
    http1_session_close(session);
    return HTTP1_STEP;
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
    } else if (may_send(session, (struct span){bytes, size})) {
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
    case FLOW_HOLD:
        return hold_body(session);
    case FLOW_PAUSED:
        return await_person(session);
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
