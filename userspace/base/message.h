/*
 * The one framing for messages between our own processes, on a Unix stream socket: a type, a
 * payload and perhaps descriptors. Both ends are of one build, so a payload can be a plain struct.
 * The peer may be hostile: a message that breaks the framing or the receiver's limits is -EBADMSG.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where a worker finds its socket to the daemon. */
#define WORKER_CHANNEL_FD 3

#define MESSAGE_FDS_MAX 253 /* the kernel's limit */

/*
 * Sending borrows `data` and `fds`. A received message owns them until message_clear(): its `data`
 * is aligned and followed by a NUL, and a descriptor is -1 if this process had no room for them
 * all.
 */
struct message {
    uint32_t type;
    size_t size;
    const void *data;
    size_t fd_count;
    int *fds;
};

/* A pointer to a message whose payload is one object. */
#define MESSAGE_OF(kind, object)                                                                   \
    (&(struct message){.type = (kind), .size = sizeof(object), .data = &(object)})

/* The payload as a `const TYPE *`, or NULL if it has another size. */
#define MESSAGE_AS(message, type)                                                                  \
    ((message)->size == sizeof(type) ? (const type *)(message)->data : NULL)

/* The most that a receiver accepts in one message. */
struct message_limits {
    size_t size;
    size_t fd_count;
};

/* Closes the descriptors that were not taken with TAKE_FD(). */
void message_clear(struct message *message);

/*
 * The blocking form, which reads nothing beyond its message. Both return 0 or a negative errno,
 * -EPIPE when the peer has gone. After a failure the socket is of no more use.
 */
int message_send(int fd, const struct message *message);
int message_receive(int fd, struct message_limits limits, struct message *message);

/* The non-blocking form. */
struct message_channel;

/* The loop and message_channel_await() call these, and no other function below. Either may close
 * the channel. */
struct message_handler {
    void *context;
    struct message_limits limits;

    /* The message is cleared afterwards. A negative errno fails the channel. */
    int (*receive)(void *context, struct message *message);

    /*
     * The last call. -EPIPE: the peer has gone. -ETIMEDOUT or -ENOBUFS: it has left what was sent
     * unread for `patience_s`, or left 64 MB unread.
     */
    void (*failed)(void *context, int code);
    unsigned patience_s; /* 0 for no limit */
};

/* Takes `fd`. */
struct message_channel *message_channel_open(struct event_base *loop, int fd,
                                             const struct message_handler *handler);

/* Drops what is unsent. */
void message_channel_close(struct message_channel *channel);

/* Copies the message and its descriptors. What `receive` queues is flushed without being asked. */
void message_channel_queue(struct message_channel *channel, const struct message *message);

/*
 * Writes at once. The loop takes over only while the socket is full, since its way costs three more
 * system calls a message.
 */
void message_channel_flush(struct message_channel *channel);

/*
 * For a receiver that cannot go on without a message: waits outside the loop, and calls the handler
 * for what comes. False if nothing did in time.
 */
bool message_channel_await(struct message_channel *channel, int timeout_ms);

/* In bytes, for a sender that can hold back. */
size_t message_channel_unsent(const struct message_channel *channel);
