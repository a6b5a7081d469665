/* From the server to the client. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "workers/relay/http1_flow.h"
#include "workers/relay/http1_writer.h"
#include "workers/relay/proxy_connect.h"
#include "workers/relay/reply_filter.h"

#define INTERIM_REPLIES_MAX 1000

static void replace_reply(struct http1_session *session, const struct refusal *refusal)
{
    http1_session_drop_server(session);
    http1_session_answer(session, refusal);
}

static void refuse_reply(struct http1_session *session, const char *why)
{
    struct refusal refusal;

    refusal_set(&refusal, 502, "bad-reply", "the server's reply cannot be passed on: %s", why);
    replace_reply(session, &refusal);
}

/* Squid's error pages quote the request, with the proxy's password. */
static bool replace_proxy_error(struct http1_session *session)
{
    const struct http1_reader *reader = &session->from_server;
    const unsigned status = reader->parser.status_code;
    const char *error = http1_section_find(&reader->head, HTTP1_SQUID_ERROR);
    struct refusal refusal;

    if (!session->is_via_proxy || (status != 407 && !error))
        return false;
    if (status == 407)
        refusal_set(&refusal, 502, REFUSAL_PROXY,
                    "the proxy wants another user name or password (407)");
    else
        refusal_set(&refusal, status >= 400 ? status : 502, REFUSAL_PROXY, "the proxy says %u %.*s",
                    status, (int)strspn(error, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"), error);
    replace_reply(session, &refusal);
    return true;
}

/* False if it has been refused. */
static bool open_reply(struct http1_session *session, enum gate_payload payload)
{
    const struct head head = http1_section_head(&session->from_server.head);

    session->reply = (struct gate_reply){0};

    const char *why = gate_open_reply(&session->request, &head, payload, &session->reply);

    if (why)
        refuse_reply(session, why);
    return !why;
}

static void scrub(const struct http1_session *session, const struct http1_section *section)
{
    if (session->request.is_scrubbed && section->length)
        gate_scrub(section->text, section->length);
}

static bool is_upgrade_as_asked(const struct http1_session *session)
{
    const struct http1_section *head = &session->from_server.head;
    const char *protocol = http1_section_find(head, HTTP1_UPGRADE);

    return session->request.is_upgrade && head->counts[HTTP1_UPGRADE] == 1 &&
           http1_section_lists(&session->from_client.head, HTTP1_UPGRADE, protocol);
}

static void take_upgrade(struct http1_session *session)
{
    if (!is_upgrade_as_asked(session)) {
        refuse_reply(session, "it switches to a protocol that was not asked for");
        return;
    }
    if (!open_reply(session, PAYLOAD_UPGRADED))
        return;
    http1_reader_skip_body(&session->from_server);
    session->reply_framing = HTTP1_NO_BODY;
    http1_write_reply(session->client, &session->from_server, NULL, false, false);
    session->request.status = 101;
    session->is_last = true;
    session->down = FLOW_RAW;
}

static void take_interim(struct http1_session *session)
{
    struct http1_reader *reader = &session->from_server;

    if (++session->interim_replies > INTERIM_REPLIES_MAX) {
        refuse_reply(session, "more than 1000 interim replies came before it");
        return;
    }
    if (reader->parser.status_code == 100)
        session->awaits_continue = false;
    if (!session->from_client.is_1_0)
        http1_write_reply(session->client, reader, NULL, false, false);
    http1_reader_begin(reader, HTTP_RESPONSE);
}

/* With HTTP1_BY_CLOSE, only the connection's end can tell the client where the body ends. */
static enum http1_framing framing_for_client(const struct http1_session *session)
{
    const struct http1_reader *reader = &session->from_server;

    if (reader->framing == HTTP1_BY_LENGTH && session->reply.changes_length)
        return session->from_client.is_1_0 || reader->is_1_0 ? HTTP1_BY_CLOSE : HTTP1_BY_CHUNKS;
    if (reader->framing == HTTP1_BY_CHUNKS && session->from_client.is_1_0)
        return HTTP1_BY_CLOSE;
    return reader->framing;
}

/* A client might take the rest of such a reply for its next, which may be another site's. */
static bool has_odd_coding(const struct http1_reader *reader)
{
    const char *coding = http1_section_find(&reader->head, HTTP1_TRANSFER_ENCODING);

    return coding && (reader->is_1_0 || reader->head.counts[HTTP1_TRANSFER_ENCODING] > 1 ||
                      strcasecmp(coding, "chunked"));
}

void http1_take_final_reply(struct http1_session *session)
{
    struct http1_reader *reader = &session->from_server;
    const unsigned status = reader->parser.status_code;

    if (status == 204 || status == 304 || strcmp(session->request.method, "HEAD") == 0)
        http1_reader_skip_body(reader);
    if (!open_reply(session, reader->framing == HTTP1_NO_BODY ? PAYLOAD_NONE : PAYLOAD_BODY))
        return;
    if (session->reply.filter && has_odd_coding(reader)) {
        head_edits_clear(&session->reply.edits);
        refuse_reply(session, "a Transfer-Encoding that the relay cannot look into");
        return;
    }
    session->reply_framing = framing_for_client(session);
    session->is_last |= !reader->keeps_alive || session->reply_framing == HTTP1_BY_CLOSE ||
                        has_odd_coding(reader) || session->awaits_continue;
    session->request.status = status;
    session->request.location = http1_section_find(&reader->head, HTTP1_LOCATION);
    http1_write_reply(session->client, reader, &session->reply.edits, session->is_last,
                      session->reply_framing == HTTP1_BY_CHUNKS);
    head_edits_clear(&session->reply.edits);
    session->down = FLOW_BODY;
}

static void take_head(struct http1_session *session)
{
    struct gate_request *request = &session->request;
    const unsigned status = session->from_server.parser.status_code;

    scrub(session, &session->from_server.head);
    if (replace_proxy_error(session))
        return;
    if (status == 101)
        take_upgrade(session);
    else if (status < 200)
        take_interim(session);
    else if (status == 401 && request->may_repeat &&
             gate_reconsider(request, session->reconsidered))
        session->down = FLOW_PAUSED;
    else
        http1_take_final_reply(session);
}

static size_t read_head(struct http1_session *session)
{
    struct http1_reader *reader = &session->from_server;
    struct http1_data none;
    const enum http1_part part = http1_read(reader, session->server, &none);
    const size_t work = HTTP1_STEP + reader->head.taken;

    switch (part) {
    case HTTP1_WAIT:
        return 0;
    case HTTP1_HEAD:
        take_head(session);
        break;
    case HTTP1_CLOSED:
        /* A client knows whether it may try again after this, and would not after a 502. */
        http1_session_close(session);
        break;
    case HTTP1_CUT:
        refuse_reply(session, "the connection ended within its head");
        break;
    case HTTP1_BAD:
        refuse_reply(session, reader->why);
        break;
    default:
        http1_session_reset(session);
    }
    return work;
}

static void send_end(struct http1_session *session)
{
    scrub(session, &session->from_server.trailers);
    if (session->reply_framing == HTTP1_BY_CHUNKS)
        http1_write_trailers(session->client, &session->from_server);
    session->down = FLOW_DONE;

    /* The server never asked for the body, and might take it for a request. */
    if (session->awaits_continue)
        session->up = FLOW_ENDED;
}

static void pass_half_close(struct http1_session *session)
{
    stream_shutdown(session->client);
    session->down = FLOW_ENDED;
    session->is_last = true;
}

/* Some of what has come, and then the end. */
static size_t send_filtered(struct http1_session *session)
{
    struct span bytes = {0};

    switch (reply_filter_pull(session->reply.filter, &bytes)) {
    case FILTER_EMPTY:
        return 0;
    case FILTER_DATA:
        http1_write_body(session->client, session->reply_framing, bytes);
        return HTTP1_STEP + bytes.size;
    case FILTER_ENDED:
        (session->down == FLOW_RAW ? pass_half_close : send_end)(session);
        break;
    case FILTER_FAILED:
        http1_session_reset(session);
        break;
    }
    return HTTP1_STEP;
}

static void send_data(struct http1_session *session, const struct http1_data *data)
{
    const struct span bytes = {data->bytes, data->size};

    session->request.received_bytes += data->size;
    if (session->reply.filter) {
        reply_filter_push(session->reply.filter, bytes);
        send_filtered(session);
        if (session->is_over)
            return;
        reply_filter_settle(session->reply.filter);
    } else if (session->reply_framing == HTTP1_BY_CHUNKS) {
        http1_write_chunk(session->client, &session->from_server, data);
    } else {
        stream_write(session->client, bytes.data, bytes.size);
    }
    stream_consume(session->server, data->size);
}

static size_t send_body(struct http1_session *session)
{
    struct http1_data data = {0};
    const enum http1_part part = http1_read(&session->from_server, session->server, &data);

    if (part == HTTP1_WAIT)
        return 0;
    if (part == HTTP1_DATA)
        send_data(session, &data);
    else if (part == HTTP1_END && session->reply.filter)
        reply_filter_end(session->reply.filter);
    else if (part == HTTP1_END)
        send_end(session);
    else if (part == HTTP1_FAILED || session->reply_framing == HTTP1_BY_CLOSE)
        http1_session_reset(session);
    else
        http1_session_close(session); /* the client sees that the body falls short */
    return HTTP1_STEP + data.size;
}

/* While the server owes no reply. Some send a spare line break after one. */
static size_t watch_server(struct http1_session *session)
{
    const char *bytes;
    ssize_t blank = 0;

    if (!session->server)
        return 0;

    const ssize_t size = stream_peek(session->server, &bytes);

    /* One that answers before its first request gets that request all the same. */
    if (size == -EAGAIN || (size > 0 && !session->has_asked))
        return 0;
    while (blank < size && (bytes[blank] == '\r' || bytes[blank] == '\n'))
        blank++;
    if (blank && blank == size)
        stream_consume(session->server, size);
    else if (!size && session->up == FLOW_BODY)
        pass_half_close(session);
    else if (session->up == FLOW_HOLD)
        stream_close(TAKE_PTR(session->server));
    else
        http1_session_close(session);
    return HTTP1_STEP + blank;
}

static size_t copy(struct http1_session *session)
{
    const char *bytes;
    const ssize_t size = stream_peek(session->server, &bytes);

    if (size == -EAGAIN)
        return 0;
    if (size < 0)
        http1_session_reset(session);
    else if (!size && session->reply.filter)
        reply_filter_end(session->reply.filter);
    else if (!size)
        pass_half_close(session);
    else
        send_data(session, &(struct http1_data){.bytes = bytes, .size = size});
    return HTTP1_STEP + (size > 0 ? size : 0);
}

static size_t pass_on(struct http1_session *session)
{
    const size_t work = session->reply.filter ? send_filtered(session) : 0;

    return work ?: session->down == FLOW_RAW ? copy(session) : send_body(session);
}

size_t http1_step_down(struct http1_session *session)
{
    const bool has_room = !stream_is_full(session->client);

    switch (session->down) {
    case FLOW_HEAD:
        return has_room ? read_head(session) : 0;
    case FLOW_PAUSED:
        return 0;
    case FLOW_BODY:
    case FLOW_RAW:
        return has_room ? pass_on(session) : 0;
    case FLOW_ENDED:
        if (stream_failure(session->server))
            http1_session_close(session);
        return 0;
    default:
        return watch_server(session);
    }
}
