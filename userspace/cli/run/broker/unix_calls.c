#include "cli/run/broker/unix_calls.h"

#include <limits.h>
#include <stddef.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/run/broker/as_user.h"
#include "cli/run/broker/credentials.h"
#include "cli/run/broker/datagram.h"
#include "cli/run/broker/destination.h"

/* With a signal pending, the kernel turns this into a restart or EINTR, as the handler asks. */
#define ERESTARTSYS 512

/* A connect() or the sending of one datagram. */
struct operation {
    const struct broker_context *context;
    const struct caller *caller;
    int socket;
    struct unix_address asked;       /* of size 0 for a datagram to the socket's peer */
    const struct datagram *datagram; /* NULL for a connect() */
    int flags;
    struct process_ids client;
    struct destination_socket destination;
};

/* The kernel can read memory that the broker cannot, such as a page that is only writable. */
static bool may_be_unix_address(const struct call *call, uint64_t address)
{
    sa_family_t family;

    return address && (call_read(call, address, &family, sizeof(family)) < 0 || family == AF_UNIX);
}

static size_t message_count(const struct call *call)
{
    return call->kind == CALL_SENDMSG ? 1 : MIN((uint32_t)call->arguments[2], IOV_MAX);
}

static uint64_t header_address(const struct call *call, size_t index, enum header_word word)
{
    return call->arguments[1] + (index * HEADER_WORDS + word) * call_word_size(call);
}

bool unix_calls_match(const struct call *call)
{
    if (call->kind == CALL_CONNECT || call->kind == CALL_SENDTO)
        return may_be_unix_address(call, call->arguments[call->kind == CALL_CONNECT ? 1 : 4]);

    for (size_t i = 0; i < message_count(call); i++) {
        uint64_t name;

        if (call_read_words(call, header_address(call, i, HEADER_NAME), &name, 1) < 0 ||
            may_be_unix_address(call, name))
            return true;
    }
    return false;
}

static int read_address(const struct call *call, uint64_t address, uint64_t size,
                        struct unix_address *asked)
{
    *asked = (struct unix_address){.size = address ? (socklen_t)size : 0};
    if (asked->size == 0 && call->kind != CALL_CONNECT)
        return 0;
    if (asked->size <= offsetof(struct sockaddr_un, sun_path) || asked->size > sizeof(asked->un))
        return -EINVAL;
    if (call_read(call, address, &asked->un, asked->size) < 0)
        return -EFAULT;
    return asked->un.sun_family == AF_UNIX ? 0 : -EINVAL;
}

static long act(void *context)
{
    const struct operation *operation = context;
    const struct unix_address *address = &operation->destination.address;
    const struct user *user = operation->context->user;

    if (operation->datagram)
        return datagram_send(operation->socket, operation->datagram, address,
                             &(struct ucred){operation->caller->pid, user->uid, user->gid},
                             operation->flags);
    credentials_stand_for(&operation->client);
    return connect(operation->socket, (const struct sockaddr *)&address->un, address->size) < 0
               ? -errno
               : 0;
}

static long attempt(struct operation *operation)
{
    long result = 0;

    operation->destination = DESTINATION_EMPTY;
    if (operation->asked.size > 0)
        result = destination_open(operation->context, operation->caller, operation->socket,
                                  &operation->asked, &operation->destination);
    if (result == 0 && !call_is_waiting(operation->caller->call))
        result = -ESRCH;
    if (result == 0)
        result = as_user_run(&(struct as_user){.user = operation->context->user,
                                               .may_name_process = operation->datagram,
                                               .is_interruptible = true,
                                               .act = act,
                                               .context = operation});
    destination_clear(&operation->destination);
    return result;
}

/* A full backlog or queue blocks the caller until its time-out or a signal, as it would anyway. */
static long perform(struct operation *operation)
{
    struct timeval limit = {0};

    getsockopt(operation->socket, SOL_SOCKET, SO_SNDTIMEO, &limit, &(socklen_t){sizeof(limit)});

    const uint64_t start = clock_ns(CLOCK_MONOTONIC);
    const uint64_t limit_ns = (uint64_t)limit.tv_sec * NS_PER_SECOND + limit.tv_usec * 1000ULL;

    for (enum caller_signal pending = SIGNAL_NONE;;) {
        const long result = attempt(operation);
        if (result != -EINTR)
            return result;

        const enum caller_signal before = TAKE(pending, caller_pending_signal(operation->caller));
        if (pending == SIGNAL_OWN || (pending == SIGNAL_SHARED && before == SIGNAL_SHARED))
            return limit_ns ? -EINTR : -ERESTARTSYS;
        if (limit_ns && clock_ns(CLOCK_MONOTONIC) - start >= limit_ns)
            return -EAGAIN;
    }
}

static long make_connect(struct operation operation)
{
    const struct call *call = operation.caller->call;
    const int result = read_address(call, call->arguments[1], call->arguments[2], &operation.asked);

    operation.client = credentials_identify(operation.caller);
    return result < 0 ? result : perform(&operation);
}

static long make_sendto(struct operation operation)
{
    const struct call *call = operation.caller->call;
    CLEANUP(datagram_clear) struct datagram datagram = {0};
    int result = read_address(call, call->arguments[4], call->arguments[5], &operation.asked);

    if (result == 0)
        result = datagram_append(call, operation.socket, call->arguments[1], call->arguments[2],
                                 &datagram);
    operation.datagram = &datagram;
    operation.flags = (int)call->arguments[3];
    return result < 0 ? result : perform(&operation);
}

static long make_sendmsg(struct operation operation, size_t index)
{
    const struct call *call = operation.caller->call;
    CLEANUP(datagram_clear) struct datagram datagram = {0};
    uint64_t header[HEADER_WORDS] = {0};
    int result = call_read_words(call, header_address(call, index, 0), header, HEADER_FLAGS);

    if (result == 0)
        result =
            read_address(call, header[HEADER_NAME], header[HEADER_NAME_SIZE], &operation.asked);
    if (result == 0)
        result = datagram_read(operation.caller, operation.socket, header, &datagram);
    operation.datagram = &datagram;
    operation.flags = (int)call->arguments[call->kind == CALL_SENDMSG ? 2 : 3];
    return result < 0 ? result : perform(&operation);
}

static long make_sendmmsg(struct operation operation)
{
    const struct call *call = operation.caller->call;
    size_t count = 0;

    for (; count < message_count(call); count++) {
        long result = make_sendmsg(operation, count);
        const unsigned sent = (unsigned)result;

        if (result >= 0)
            result =
                call_write(call, header_address(call, count, HEADER_SENT), &sent, sizeof(sent));
        if (result < 0)
            return count > 0 ? (long)count : result;
    }
    return (long)count;
}

int64_t unix_calls_make(const struct broker_context *context, const struct caller *caller)
{
    const enum call_kind kind = caller->call->kind;
    AUTO_CLOSE const int socket = caller_get_fd(caller, caller->call->arguments[0]);
    const struct operation operation = {.context = context, .caller = caller, .socket = socket};

    if (socket < 0)
        return socket;

    /* The kernel refuses or ignores the address in these cases. */
    if (own_socket_option(socket, SO_DOMAIN) != AF_UNIX ||
        (kind != CALL_CONNECT && own_socket_option(socket, SO_TYPE) != SOCK_DGRAM))
        return CALL_CONTINUE;
    if (kind == CALL_CONNECT)
        return make_connect(operation);
    if (kind == CALL_SENDTO)
        return make_sendto(operation);
    return kind == CALL_SENDMSG ? make_sendmsg(operation, 0) : make_sendmmsg(operation);
}
