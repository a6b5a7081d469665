#include "base/message.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* For one system call, which also bounds a channel's share of one turn of the loop. */
#define CHUNK_BYTES ((size_t)32 * 1024)
#define UNSENT_MAX ((size_t)64 * 1024 * 1024)

/* The payload follows. The descriptors travel with the header's first byte. */
struct header {
    uint32_t type;
    uint32_t fd_count;
    uint64_t size;
};

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

/* What has been read. It holds the descriptors of one message at most. */
struct inbox {
    struct message_limits limits;
    struct evbuffer *bytes;
    int *fds;
    size_t fd_count;
    bool lost_fds;
};

/* The descriptors of a queued message. */
struct attachment {
    struct attachment *prev, *next;
    uint64_t position; /* of the message in the stream */
    size_t count;
    int fds[];
};

struct message_channel {
    struct message_handler handler;
    int fd;
    struct event *readable, *writable;
    struct inbox inbox;
    struct evbuffer *unsent;
    struct attachment *attachments;
    uint64_t position; /* of the first unsent byte */
    int failure;       /* once set, nothing more is sent */
    bool is_receiving, is_closed;
};

/* As in alloc.h, running out of memory ends the process. */
static void require(bool has_memory)
{
    if (!has_memory)
        abort();
}

static void close_all(const int *fds, size_t count)
{
    for (size_t i = 0; fds && i < count; i++)
        closep(&fds[i]);
}

void message_clear(struct message *message)
{
    close_all(message->fds, message->fd_count);
    free(message->fds);
    free((void *)message->data);
    *message = (struct message){0};
}

static void inbox_clear(struct inbox *inbox)
{
    close_all(inbox->fds, inbox->fd_count);
    free(inbox->fds);
    evbuffer_free(inbox->bytes);
}

/* How many bytes the first message lacks, as far as is known. */
static size_t inbox_missing(const struct inbox *inbox)
{
    const size_t length = evbuffer_get_length(inbox->bytes);
    struct header header = {0};

    if (length >= sizeof(header))
        evbuffer_copyout(inbox->bytes, &header, sizeof(header));
    return sizeof(header) + header.size - length;
}

static int inbox_keep_fds(struct inbox *inbox, const struct msghdr *received)
{
    const struct cmsghdr *rights = CMSG_FIRSTHDR(received);
    const bool has_rights = rights && rights->cmsg_type == SCM_RIGHTS;
    const size_t count = has_rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    const bool is_cut = received->msg_flags & MSG_CTRUNC;

    if (!count && !is_cut)
        return 0;

    AUTO_FREE int *fds = xcalloc(MESSAGE_FDS_MAX, sizeof(int));
    const bool is_bad = inbox->fds || (is_cut && count >= inbox->limits.fd_count);

    if (count)
        memcpy(fds, CMSG_DATA(rights), count * sizeof(int));
    if (is_bad || is_cut)
        close_all(fds, count);
    if (is_bad)
        return -EBADMSG;
    if (is_cut)
        memset(fds, -1, MESSAGE_FDS_MAX * sizeof(int));
    inbox->fds = TAKE_PTR(fds);
    inbox->fd_count = is_cut ? 0 : count;
    inbox->lost_fds = is_cut;
    return 0;
}

static int inbox_read(struct inbox *inbox, int fd, size_t most, int flags)
{
    char chunk[CHUNK_BYTES];
    union control control;
    struct msghdr received = {
        .msg_iov = &(struct iovec){chunk, MIN(most, sizeof(chunk))},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(MIN(inbox->limits.fd_count, MESSAGE_FDS_MAX) * sizeof(int)),
    };
    const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(fd, &received, flags | MSG_CMSG_CLOEXEC));

    if (size <= 0)
        return size == 0 || errno == ECONNRESET ? -EPIPE : -errno;
    require(evbuffer_add(inbox->bytes, chunk, (size_t)size) == 0);
    return inbox_keep_fds(inbox, &received);
}

/* Returns -EAGAIN until the first message is whole. */
static int inbox_take(struct inbox *inbox, struct message *message)
{
    const size_t length = evbuffer_get_length(inbox->bytes);
    struct header header;

    if (length < sizeof(header))
        return length == 0 && inbox->fds ? -EBADMSG : -EAGAIN;
    evbuffer_copyout(inbox->bytes, &header, sizeof(header));
    if (header.size > inbox->limits.size ||
        header.fd_count > MIN(inbox->limits.fd_count, MESSAGE_FDS_MAX) ||
        (header.fd_count && header.fd_count != inbox->fd_count && !inbox->lost_fds))
        return -EBADMSG;
    if (length - sizeof(header) < header.size)
        return -EAGAIN;

    void *data = xcalloc(header.size + 1, 1);

    evbuffer_drain(inbox->bytes, sizeof(header));
    evbuffer_remove(inbox->bytes, data, header.size);
    *message = (struct message){header.type, header.size, data, header.fd_count, NULL};
    if (header.fd_count) {
        message->fds = TAKE_PTR(inbox->fds);
        inbox->fd_count = 0;
        inbox->lost_fds = false;
    }
    return 0;
}

int message_receive(int fd, struct message_limits limits, struct message *message)
{
    CLEANUP(inbox_clear) struct inbox inbox = {.limits = limits, .bytes = evbuffer_new()};
    int result;

    require(inbox.bytes);
    while ((result = inbox_take(&inbox, message)) == -EAGAIN) {
        result = inbox_read(&inbox, fd, inbox_missing(&inbox), 0);
        if (result < 0)
            return result;
    }
    if (result == 0 && inbox.fds) {
        message_clear(message);
        return -EBADMSG;
    }
    return result;
}

/* With no descriptors it is send(), so that a seccomp filter can forbid passing any. */
static ssize_t send_some(int fd, const void *bytes, size_t size, const int *fds, size_t fd_count,
                         int flags)
{
    ssize_t sent;

    if (fd_count > MESSAGE_FDS_MAX)
        return -EINVAL;
    if (fd_count) {
        union control control = {.bytes = {0}};
        const struct msghdr header = {.msg_iov = &(struct iovec){(void *)bytes, size},
                                      .msg_iovlen = 1,
                                      .msg_control = &control,
                                      .msg_controllen = CMSG_SPACE(fd_count * sizeof(int))};

        control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(fd_count * sizeof(int)),
                                          .cmsg_level = SOL_SOCKET,
                                          .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
        sent = TEMP_FAILURE_RETRY(sendmsg(fd, &header, flags | MSG_NOSIGNAL));
    } else {
        sent = TEMP_FAILURE_RETRY(send(fd, bytes, size, flags | MSG_NOSIGNAL));
    }
    if (sent < 0)
        return errno == ECONNRESET ? -EPIPE : -errno;
    return sent;
}

int message_send(int fd, const struct message *message)
{
    const struct header header = {message->type, message->fd_count, message->size};
    const size_t size = sizeof(header) + message->size;
    AUTO_FREE char *bytes = xcalloc(size, 1);

    memcpy(bytes, &header, sizeof(header));
    if (message->size)
        memcpy(bytes + sizeof(header), message->data, message->size);
    for (size_t done = 0; done < size;) {
        const ssize_t sent =
            send_some(fd, bytes + done, size - done, message->fds, done ? 0 : message->fd_count, 0);

        if (sent < 0)
            return (int)sent;
        done += (size_t)sent;
    }
    return 0;
}

static void drop_attachment(struct message_channel *channel)
{
    struct attachment *first = channel->attachments;

    DL_DELETE(channel->attachments, first);
    close_all(first->fds, first->count);
    free(first);
}

void message_channel_close(struct message_channel *channel)
{
    channel->is_closed = true;
    if (channel->is_receiving)
        return; /* on_readable() finishes this */
    while (channel->attachments)
        drop_attachment(channel);
    event_free(channel->readable);
    event_free(channel->writable);
    evbuffer_free(channel->unsent);
    inbox_clear(&channel->inbox);
    close(channel->fd);
    free(channel);
}

static void fail(struct message_channel *channel, int code)
{
    channel->failure = code;
    event_del(channel->readable);
    event_del(channel->writable);
    channel->handler.failed(channel->handler.context, code);
}

/* The sender may be in the middle of anything, so the handler hears of it from the loop. */
static void fail_soon(struct message_channel *channel, int code)
{
    channel->failure = code;
    if (code == -EPIPE)
        event_del(channel->writable); /* the reader finds the end, after the peer's last words */
    else
        event_active(channel->writable, EV_WRITE, 0);
}

void message_channel_queue(struct message_channel *channel, const struct message *message)
{
    const struct header header = {message->type, message->fd_count, message->size};
    const size_t unsent = evbuffer_get_length(channel->unsent);

    if (!channel->failure && unsent > UNSENT_MAX)
        fail_soon(channel, -ENOBUFS);
    if (channel->failure)
        return;
    if (message->fd_count) {
        struct attachment *copy = xcalloc(1, sizeof(*copy) + message->fd_count * sizeof(int));

        copy->position = channel->position + unsent;
        DL_APPEND(channel->attachments, copy);
        for (; copy->count < message->fd_count; copy->count++) {
            copy->fds[copy->count] = fcntl(message->fds[copy->count], F_DUPFD_CLOEXEC, 0);
            if (copy->fds[copy->count] < 0)
                fail_soon(channel, -errno);
        }
    }
    require(evbuffer_add(channel->unsent, &header, sizeof(header)) == 0);
    require(!message->size || evbuffer_add(channel->unsent, message->data, message->size) == 0);
}

/* Stops short of the next message that has descriptors. */
static int write_chunk(struct message_channel *channel)
{
    const struct attachment *first = channel->attachments;
    const struct attachment *due = first && first->position == channel->position ? first : NULL;
    const struct attachment *next = due ? due->next : first;
    const size_t size = MIN(CHUNK_BYTES, next ? next->position - channel->position
                                              : evbuffer_get_length(channel->unsent));
    const ssize_t sent = send_some(channel->fd, evbuffer_pullup(channel->unsent, (ssize_t)size),
                                   size, due ? due->fds : NULL, due ? due->count : 0, MSG_DONTWAIT);

    if (sent < 0)
        return (int)sent;
    if (due)
        drop_attachment(channel);
    evbuffer_drain(channel->unsent, (size_t)sent);
    channel->position += (uint64_t)sent;
    return 0;
}

void message_channel_flush(struct message_channel *channel)
{
    const struct timeval patience = {.tv_sec = channel->handler.patience_s};
    int result = 0;

    if (channel->failure || event_pending(channel->writable, EV_WRITE, NULL))
        return;
    while (result == 0 && evbuffer_get_length(channel->unsent) > 0)
        result = write_chunk(channel);
    if (result == -EAGAIN)
        event_add(channel->writable, patience.tv_sec ? &patience : NULL);
    else if (result < 0)
        fail_soon(channel, result);
}

size_t message_channel_unsent(const struct message_channel *channel)
{
    return evbuffer_get_length(channel->unsent);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct message_channel *channel = context;

    (void)fd;
    if (channel->failure || !(what & EV_WRITE))
        fail(channel, channel->failure ? channel->failure : -ETIMEDOUT);
    else
        message_channel_flush(channel);
}

static int deliver_all(struct message_channel *channel)
{
    while (!channel->is_closed) {
        CLEANUP(message_clear) struct message message = {0};
        int result = inbox_take(&channel->inbox, &message);

        if (result == -EAGAIN)
            break;
        if (result == 0)
            result = channel->handler.receive(channel->handler.context, &message);
        if (result < 0)
            return result;
    }
    return 0;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct message_channel *channel = context;
    struct inbox *inbox = &channel->inbox;
    int result = inbox_read(inbox, fd, inbox->fds ? inbox_missing(inbox) : SIZE_MAX, MSG_DONTWAIT);

    (void)what;
    if (result == -EAGAIN)
        return;
    channel->is_receiving = true;
    if (result == 0)
        result = deliver_all(channel);
    channel->is_receiving = false;
    if (channel->is_closed)
        message_channel_close(channel);
    else if (result < 0)
        fail(channel, result);
    else
        message_channel_flush(channel);
}

bool message_channel_await(struct message_channel *channel, int timeout_ms)
{
    if (poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, timeout_ms) <= 0)
        return false;
    on_readable(channel->fd, EV_READ, channel);
    return true;
}

struct message_channel *message_channel_open(struct event_base *loop, int fd,
                                             const struct message_handler *handler)
{
    struct message_channel *channel = xcalloc(1, sizeof(*channel));

    *channel = (struct message_channel){
        .handler = *handler,
        .fd = fd,
        .readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, channel),
        .writable = event_new(loop, fd, EV_WRITE, on_writable, channel),
        .inbox = {.limits = handler->limits, .bytes = evbuffer_new()},
        .unsent = evbuffer_new(),
    };
    require(channel->readable && channel->writable && channel->inbox.bytes && channel->unsent);
    if (event_add(channel->readable, NULL) < 0)
        fail_soon(channel, -EBADF);
    return channel;
}
