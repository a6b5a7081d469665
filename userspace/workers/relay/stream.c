#include "workers/relay/stream.h"

#include <malloc.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "workers/relay/wire.h"

#define RECORD_BYTES ((size_t)SSL3_RT_MAX_PLAIN_LENGTH)
#define FULL_BYTES ((size_t)40 * 1024)
#define READS_PER_TURN 8
#define MAX_UNREAD_ANSWER_BYTES ((size_t)64 * 1024)
#define BURST_STREAMS 32

/* After stream_close(): for the peer to take more of the output, and then to end its own side. */
#define DELIVERY_SECONDS 300
#define LINGER_SECONDS 30

struct stream {
    struct wire wire;
    void (*ready)(void *context);
    void *context;

    SSL *ssl;
    struct buffer clear_in, clear_out; /* decrypted, and less than a record to encrypt */
    int tls_end;           /* what follows `clear_in`; -EAGAIN while there may be more */
    size_t unread_answers; /* bytes, to the peer's key updates and the like */
    struct stream *partner;
    bool omits_close_notify;

    bool wants_shutdown, is_shut_down, is_closing;
    struct event *deadline; /* of one that is closing */
};

static size_t open_streams, peak_streams;

/* OpenSSL reads and writes the wire's buffers, so that one system call moves many records. */

static int bio_read(BIO *bio, char *data, size_t size, size_t *done)
{
    struct buffer *in = &((struct wire *)BIO_get_data(bio))->in;

    BIO_clear_retry_flags(bio);
    *done = MIN(size, buffer_size(in));
    if (!*done) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(data, buffer_data(in), *done);
    buffer_consume(in, *done);
    return 1;
}

static int bio_write(BIO *bio, const char *data, size_t size, size_t *done)
{
    buffer_append(&((struct wire *)BIO_get_data(bio))->out, data, size);
    *done = size;
    return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

void stream_start_tls(struct stream *stream, SSL *ssl)
{
    static BIO_METHOD *method;

    if (!method) {
        method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire");
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }

    BIO *bio = BIO_new(method);
    BIO_set_data(bio, &stream->wire);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    stream->ssl = ssl;
    stream->tls_end = -EAGAIN;
}

int stream_handshake(struct stream *stream)
{
    for (int reads = 0; reads < READS_PER_TURN; reads++) {
        ERR_clear_error();

        const int result = SSL_do_handshake(stream->ssl);
        if (result == 1)
            return 0;
        wire_flush(&stream->wire);
        if (!SSL_want_read(stream->ssl) || ERR_peek_error())
            return ERR_peek_error() ? -EPROTO : -EPIPE;

        const ssize_t size = wire_receive(&stream->wire);
        if (size <= 0)
            return size ? (int)size : -EPIPE;
    }
    stream_wake(stream);
    return -EAGAIN;
}

void stream_pair(struct stream *one, struct stream *other)
{
    one->partner = other;
    other->partner = one;
}

static void fail_tls(struct stream *stream, int failure)
{
    ERR_clear_error();
    stream->tls_end = failure;
    wire_flush(&stream->wire); /* the alert */
    wire_fail(&stream->wire, failure);
}

static void note_read_error(struct stream *stream)
{
    switch (SSL_get_error(stream->ssl, 0)) {
    case SSL_ERROR_WANT_READ:
        break;
    case SSL_ERROR_ZERO_RETURN:
        stream->tls_end = 0;
        break;
    default:
        fail_tls(stream, -EPROTO);
    }
}

static bool can_decrypt(const struct stream *stream)
{
    return stream->tls_end == -EAGAIN && buffer_size(&stream->wire.in);
}

/* Each read has room for a whole record, so OpenSSL keeps nothing back that could be read. */
static void decrypt(struct stream *stream)
{
    const size_t backlog = buffer_size(&stream->wire.out);

    ERR_clear_error();
    while (can_decrypt(stream) && buffer_size(&stream->clear_in) < WIRE_READ_BYTES) {
        char *room = buffer_reserve(&stream->clear_in, RECORD_BYTES);
        size_t size = 0;

        if (!SSL_read_ex(stream->ssl, room, RECORD_BYTES, &size))
            note_read_error(stream);
        buffer_commit(&stream->clear_in, size);
    }
    if (buffer_size(&stream->wire.out) <= backlog)
        return;
    /* A peer that asks for answers and reads none must not fill the memory. */
    wire_flush(&stream->wire);
    if (buffer_size(&stream->wire.out) > backlog)
        stream->unread_answers += buffer_size(&stream->wire.out) - backlog;
    if (stream->unread_answers > MAX_UNREAD_ANSWER_BYTES)
        fail_tls(stream, -ENOBUFS);
}

static ssize_t peek_tls(struct stream *stream)
{
    for (int reads = 0; reads < READS_PER_TURN;) {
        if (buffer_size(&stream->clear_in))
            return (ssize_t)buffer_size(&stream->clear_in);
        if (stream->tls_end != -EAGAIN)
            return stream->tls_end;
        if (can_decrypt(stream)) {
            decrypt(stream);
            continue;
        }

        const ssize_t size = wire_receive(&stream->wire);
        if (!size && stream->partner)
            stream->partner->omits_close_notify = true;
        if (size <= 0)
            return size;
        reads++;
    }
    stream_wake(stream);
    return -EAGAIN;
}

ssize_t stream_peek_more(struct stream *stream, const char **data)
{
    const ssize_t size = wire_receive(&stream->wire);

    *data = buffer_data(&stream->wire.in);
    return size > 0 ? (ssize_t)buffer_size(&stream->wire.in) : size;
}

ssize_t stream_peek(struct stream *stream, const char **data)
{
    if (stream->ssl) {
        const ssize_t size = peek_tls(stream);

        *data = buffer_data(&stream->clear_in);
        return size;
    }
    if (!buffer_size(&stream->wire.in))
        return stream_peek_more(stream, data);
    *data = buffer_data(&stream->wire.in);
    return (ssize_t)buffer_size(&stream->wire.in);
}

void stream_consume(struct stream *stream, size_t size)
{
    buffer_consume(stream->ssl ? &stream->clear_in : &stream->wire.in, size);
}

static void encrypt_bytes(struct stream *stream, const char *data, size_t size)
{
    size_t done;

    if (size && !stream->wire.failure && !SSL_write_ex(stream->ssl, data, size, &done))
        fail_tls(stream, -EPROTO);
}

static void encrypt_held(struct stream *stream)
{
    encrypt_bytes(stream, buffer_data(&stream->clear_out), buffer_size(&stream->clear_out));
    buffer_clear(&stream->clear_out);
}

/* Small writes share a record. Whole records are encrypted from where they are. */
static void write_tls(struct stream *stream, const char *data, size_t size)
{
    const size_t held = buffer_size(&stream->clear_out);
    const size_t first = held ? MIN(size, RECORD_BYTES - held) : 0;
    const size_t rest = (size - first) % RECORD_BYTES;

    buffer_append(&stream->clear_out, data, first);
    if (held + first == RECORD_BYTES)
        encrypt_held(stream);
    encrypt_bytes(stream, data + first, size - first - rest);
    buffer_append(&stream->clear_out, data + size - rest, rest);
}

void stream_write(struct stream *stream, const void *data, size_t size)
{
    if (!size || stream->wire.failure || stream->wants_shutdown)
        return;
    if (stream->ssl)
        write_tls(stream, data, size);
    else
        wire_write(&stream->wire, data, size);
    /* So a stream is full only while its socket is, and the loop will hear when that ends. */
    if (stream_is_full(stream) && stream->wire.is_writable)
        stream_flush(stream);
}

void stream_flush(struct stream *stream)
{
    if (buffer_size(&stream->clear_out))
        encrypt_held(stream);
    wire_flush(&stream->wire);
    if (buffer_size(&stream->wire.out))
        return;
    stream->unread_answers = 0;
    if (stream->wants_shutdown && !stream->is_shut_down && !stream->wire.failure) {
        stream->is_shut_down = true;
        if (!stream->is_closing || !stream->wire.has_ended)
            shutdown(stream->wire.fd, SHUT_WR);
    }
}

void stream_drop_output(struct stream *stream)
{
    buffer_clear(&stream->clear_out);
    buffer_clear(&stream->wire.out);
}

bool stream_is_full(const struct stream *stream)
{
    return buffer_size(&stream->wire.out) >= FULL_BYTES;
}

int stream_failure(const struct stream *stream)
{
    return stream->wire.failure;
}

bool stream_is_connected(const struct stream *stream)
{
    return stream->wire.is_connected;
}

bool stream_has_hung_up(const struct stream *stream)
{
    return stream->wire.has_hung_up || stream->wire.failure;
}

void stream_shutdown(struct stream *stream)
{
    if (stream->ssl && !stream->wants_shutdown && !stream->wire.failure) {
        encrypt_held(stream);
        if (!stream->omits_close_notify && SSL_shutdown(stream->ssl) < 0)
            ERR_clear_error();
    }
    stream->wants_shutdown = true;
    stream_flush(stream);
}

static void drop_tls(struct stream *stream)
{
    if (stream->partner)
        TAKE_PTR(stream->partner)->partner = NULL;
    if (stream->ssl) {
        /* Or OpenSSL takes its session for a bad one. */
        SSL_set_shutdown(stream->ssl, SSL_SENT_SHUTDOWN);
        SSL_free(TAKE_PTR(stream->ssl));
    }
    buffer_clear(&stream->clear_in);
    buffer_clear(&stream->clear_out);
}

static void trim_heap(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    malloc_trim(0);
    peak_streams = open_streams;
}

/* Unasked, malloc() keeps what a burst of connections took. */
static void trim_after_burst(struct event_base *loop)
{
    static struct event *timer;

    peak_streams = MAX(peak_streams, open_streams);
    if (peak_streams < BURST_STREAMS || open_streams > peak_streams / 2)
        return;
    if (!timer)
        timer = evtimer_new(loop, trim_heap, NULL);
    if (!evtimer_pending(timer, NULL))
        evtimer_add(timer, &(struct timeval){.tv_sec = 2});
}

static void destroy(struct stream *stream, bool with_reset)
{
    trim_after_burst(event_get_base(stream->wire.event));
    drop_tls(stream);
    wire_close(&stream->wire, with_reset);
    if (stream->deadline)
        event_free(stream->deadline);
    free(stream);
    open_streams--;
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;

    (void)fd, (void)what;
    destroy(stream, !stream->is_shut_down);
}

static void discard_input(struct stream *stream)
{
    for (int reads = 0; reads < READS_PER_TURN; reads++) {
        buffer_clear(&stream->wire.in);
        if (wire_receive(&stream->wire) <= 0)
            return;
    }
    stream_wake(stream);
}

static void go_on_closing(struct stream *stream)
{
    const size_t backlog = buffer_size(&stream->wire.out);

    stream_flush(stream);
    discard_input(stream);
    if (stream->wire.failure || (stream->is_shut_down && stream->wire.has_ended)) {
        destroy(stream, stream->wire.failure);
        return;
    }
    if (!stream->deadline)
        stream->deadline = evtimer_new(event_get_base(stream->wire.event), on_deadline, stream);
    else if (buffer_size(&stream->wire.out) == backlog)
        return;

    const struct timeval limit = {stream->is_shut_down ? LINGER_SECONDS : DELIVERY_SECONDS, 0};
    evtimer_add(stream->deadline, &limit);
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    stream->is_closing = true;
    stream_shutdown(stream);
    drop_tls(stream);
    go_on_closing(stream);
}

void stream_reset(struct stream *stream)
{
    if (!stream)
        return;
    stream->wants_shutdown = false;
    stream_flush(stream);
    destroy(stream, true);
}

static void on_news(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;

    (void)fd, (void)what;
    if (stream->is_closing) {
        go_on_closing(stream);
        return;
    }
    if (buffer_size(&stream->wire.out))
        stream_flush(stream);
    if (stream->ready)
        stream->ready(stream->context);
}

size_t stream_count(void)
{
    return open_streams;
}

struct stream *stream_open(int fd)
{
    struct stream *stream = xcalloc(1, sizeof(*stream));

    open_streams++;
    wire_open(&stream->wire, fd, on_news, stream);
    return stream;
}

void stream_watch(struct stream *stream, void (*ready)(void *context), void *context)
{
    stream->ready = ready;
    stream->context = context;
    if (ready)
        event_active(stream->wire.event, EV_READ, 0);
}

/* A timer, since an event that is made active runs before the loop polls again. */
void stream_wake(struct stream *stream)
{
    event_add(stream->wire.event, &(struct timeval){0});
}
