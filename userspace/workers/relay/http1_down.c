/* From the server to the client. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "workers/relay/http1_flow.h"
#include "workers/relay/http1_writer.h"
#include "workers/relay/proxy_connect.h"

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
    http1_reader_skip_body(&session->from_server);
    http1_write_reply(session->client, &session->from_server, false, false);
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
        http1_write_reply(session->client, reader, false, false);
    http1_reader_begin(reader, HTTP_RESPONSE);
}

static bool has_chunks(const struct http1_session *session)
{
    return session->from_server.framing == HTTP1_BY_CHUNKS && !session->from_client.is_1_0;
}

/* Whether only the connection's end can tell the client where the body ends. */
static bool ends_by_close(const struct http1_session *session)
{
    const enum http1_framing framing = session->from_server.framing;

    return framing == HTTP1_BY_CLOSE || (framing == HTTP1_BY_CHUNKS && !has_chunks(session));
}

/* A client might take the rest of such a reply for its next, which may be another site's. */
static bool has_odd_coding(const struct http1_reader *reader)
{
    const char *coding = http1_section_find(&reader->head, HTTP1_TRANSFER_ENCODING);

    return coding && (reader->is_1_0 || reader->head.counts[HTTP1_TRANSFER_ENCODING] > 1 ||
                      strcasecmp(coding, "chunked"));
}

static void take_final(struct http1_session *session)
{
    struct http1_reader *reader = &session->from_server;
    const unsigned status = reader->parser.status_code;

    if (status == 204 || status == 304 || strcmp(session->request.method, "HEAD") == 0)
        http1_reader_skip_body(reader);
    session->is_last |= !reader->keeps_alive || ends_by_close(session) || has_odd_coding(reader) ||
                        session->awaits_continue;
    session->request.status = status;
    session->request.location = http1_section_find(&reader->head, HTTP1_LOCATION);
    http1_write_reply(session->client, reader, session->is_last, has_chunks(session));
    session->down = FLOW_BODY;
}

static void take_head(struct http1_session *session)
{
    const unsigned status = session->from_server.parser.status_code;

    if (replace_proxy_error(session))
        return;
    if (status == 101)
        take_upgrade(session);
    else if (status < 200)
        take_interim(session);
    else
        take_final(session);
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

static void send_data(struct http1_session *session, const struct http1_data *data)
{
    if (has_chunks(session))
        http1_write_chunk(session->client, &session->from_server, data);
    else
        stream_write(session->client, data->bytes, data->size);
    stream_consume(session->server, data->size);
    session->request.received_bytes += data->size;
}

static void send_end(struct http1_session *session)
{
    if (has_chunks(session))
        http1_write_trailers(session->client, &session->from_server);
    session->down = FLOW_DONE;

    /* The server never asked for the body, and might take it for a request. */
    if (session->awaits_continue)
        session->up = FLOW_ENDED;
}

static size_t send_body(struct http1_session *session)
{
    struct http1_data data = {0};
    const enum http1_part part = http1_read(&session->from_server, session->server, &data);

    if (part == HTTP1_WAIT)
        return 0;
    if (part == HTTP1_DATA)
        send_data(session, &data);
    else if (part == HTTP1_END)
        send_end(session);
    else if (part == HTTP1_FAILED || ends_by_close(session))
        http1_session_reset(session);
    else
        http1_session_close(session); /* the client sees that the body falls short */
    return HTTP1_STEP + data.size;
}

static void pass_half_close(struct http1_session *session)
{
    stream_shutdown(session->client);
    session->down = FLOW_ENDED;
    session->is_last = true;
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
    else if (!size)
        pass_half_close(session);
    else
        send_data(session, &(struct http1_data){.bytes = bytes, .size = size});
    return HTTP1_STEP + (size > 0 ? size : 0);
}

size_t http1_step_down(struct http1_session *session)
{
    const bool has_room = !stream_is_full(session->client);

    switch (session->down) {
    case FLOW_HEAD:
        return has_room ? read_head(session) : 0;
    case FLOW_BODY:
        return has_room ? send_body(session) : 0;
    case FLOW_RAW:
        return has_room ? copy(session) : 0;
    case FLOW_ENDED:
        if (stream_failure(session->server))
            http1_session_close(session);
        return 0;
    default:
        return watch_server(session);
    }
}
