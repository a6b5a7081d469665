#include "daemon/api/events.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <poll.h>

#include "base/clock.h"
#include "base/paths.h"
#include "daemon/audit.h"
#include "daemon/intake/intake.h"
#include "events/reader.h"

/* Each has a thread. */
#define MAX_STREAMS 256
/* All that a reader who does not read makes the daemon hold. */
#define CHUNK_BYTES (256 << 10)
/* A follower gets a flood in few large pieces. */
#define PAUSE_NS (10 * NS_PER_MS)

DEFINE_CLEANUP(struct evbuffer *, evbuffer_free)

static struct {
    struct task_queue followers;
    uint64_t writes;
    size_t count;
    bool must_end;
} streams;

struct stream {
    struct evhttp_request *http;
    struct task_queue sent;
    bool is_sending;
};

void api_events_written(bool is_last)
{
    streams.writes++;
    streams.must_end |= is_last;
    task_wake_all(&streams.followers);
}

static bool is_open(const struct stream *stream)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(stream->http);

    if (!connection || streams.must_end)
        return false;

    struct pollfd peer = {.fd = bufferevent_getfd(evhttp_connection_get_bufferevent(connection))};
    return poll(&peer, 1, 0) == 0;
}

static void on_sent(struct evhttp_connection *connection, void *context)
{
    struct stream *stream = context;

    (void)connection;
    stream->is_sending = false;
    task_wake_all(&stream->sent);
}

/* Returns whether there may be more. */
static bool fill(struct eventreader *reader, struct evbuffer *chunk)
{
    for (const char *line; (line = eventreader_next(reader));) {
        evbuffer_add(chunk, line, strlen(line));
        evbuffer_add(chunk, "\n", 1);
        if (evbuffer_get_length(chunk) >= CHUNK_BYTES)
            return true;
    }
    return false;
}

static void send_events(struct stream *stream, struct eventreader *reader, bool follows)
{
    CLEANUP(evbuffer_freep) struct evbuffer *chunk = evbuffer_new();

    while (is_open(stream)) {
        const uint64_t writes = streams.writes;
        const bool has_more = OFF_LOOP(fill(reader, chunk));

        stream->is_sending = evbuffer_get_length(chunk);
        evhttp_send_reply_chunk_with_cb(stream->http, chunk, on_sent, stream);
        while (stream->is_sending && is_open(stream))
            task_wait(&stream->sent, NS_PER_SECOND);
        if (has_more)
            continue;
        if (!follows)
            return;
        task_wait(&stream->sent, PAUSE_NS);
        while (streams.writes == writes && is_open(stream))
            task_wait(&streams.followers, NS_PER_SECOND);
    }
}

int api_stream_events(struct call *call)
{
    const char *after = evhttp_find_header(&call->query, "after") ?: "0";
    CLEANUP(eventreader_closep) struct eventreader *reader = NULL;

    if (!*after || strlen(after) > 18 || after[strspn(after, "0123456789")])
        return error_set(&call->error, -EINVAL, "'after' must be an event's seq");
    intake_drain(NULL);
    audit_flush();

    const int result = OFF_LOOP(
        eventreader_open(paths_get()->events, strtoull(after, NULL, 10), &reader, &call->error));
    if (result < 0)
        return result;
    if (streams.count == MAX_STREAMS)
        return error_set(&call->error, -ENOSPC, "%d streams of events are open, which is the limit",
                         MAX_STREAMS);

    struct stream stream = {.http = TAKE_PTR(call->http)};
    evhttp_add_header(evhttp_request_get_output_headers(stream.http), "Content-Type",
                      "application/x-ndjson");
    if (evhttp_request_get_connection(stream.http))
        evhttp_send_reply_start(stream.http, HTTP_OK, "OK");
    streams.count++;
    send_events(&stream, reader, call_has_flag(call, "follow"));
    streams.count--;
    evhttp_send_reply_end(stream.http);
    return 0;
}

int api_flush_events(struct call *call)
{
    intake_drain(NULL);

    const int failure = audit_flush();
    call->reply = json_object();
    return failure ? error_errno(&call->error, failure, "the daemon cannot write its events") : 0;
}
