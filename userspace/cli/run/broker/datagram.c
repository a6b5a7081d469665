#include "cli/run/broker/datagram.h"

#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

/* Far above what the kernel takes. */
#define MAX_CONTROL_SIZE (128 << 10)

int datagram_append(const struct call *call, int socket, uint64_t address, uint64_t size,
                    struct datagram *datagram)
{
    const uint64_t limit = own_socket_option(socket, SO_SNDBUF);

    if (size > limit || datagram->size + size > limit)
        return -EMSGSIZE;
    datagram->data = xreallocarray(datagram->data, datagram->size + size + 1, 1);
    datagram->size += size;
    return call_read(call, address, datagram->data + datagram->size - size, size);
}

static int read_parts(const struct call *call, int socket, uint64_t address, uint64_t count,
                      struct datagram *datagram)
{
    if (count > IOV_MAX)
        return -EMSGSIZE;

    AUTO_FREE uint64_t *words = xcalloc(2 * count + 1, sizeof(*words));
    int result = call_read_words(call, address, words, 2 * count);

    for (size_t i = 0; result == 0 && i < count; i++)
        result = datagram_append(call, socket, words[2 * i], words[2 * i + 1], datagram);
    return result;
}

static int read_fds(const struct caller *caller, uint64_t address, size_t count,
                    struct datagram *datagram)
{
    int numbers[DATAGRAM_MAX_FDS];

    if (count > DATAGRAM_MAX_FDS - datagram->fd_count)
        return -EINVAL;
    if (call_read(caller->call, address, numbers, count * sizeof(*numbers)) < 0)
        return -EFAULT;
    for (size_t i = 0; i < count; i++) {
        const int fd = caller_get_fd(caller, (uint64_t)numbers[i]);

        if (fd < 0)
            return fd;
        datagram->fds[datagram->fd_count++] = fd;
    }
    return 0;
}

/* Each item has a word with its length, a level and a type. Only descriptors are taken over. */
static int read_control(const struct caller *caller, uint64_t address, uint64_t size,
                        struct datagram *datagram)
{
    const struct call *call = caller->call;
    const size_t word = call_word_size(call), head = word + 2 * sizeof(int);
    int result = size > MAX_CONTROL_SIZE ? -ENOBUFS : 0;

    for (uint64_t at = 0, length; result == 0 && at + head <= size;
         at += (length + word - 1) / word * word) {
        int kind[2];

        if (call_read_words(call, address + at, &length, 1) < 0 ||
            call_read(call, address + at + word, kind, sizeof(kind)) < 0)
            return -EFAULT;
        if (length < head || length > size - at)
            return -EINVAL;
        if (kind[0] == SOL_SOCKET && kind[1] == SCM_RIGHTS)
            result = read_fds(caller, address + at + head, (length - head) / sizeof(int), datagram);
    }
    return result;
}

int datagram_read(const struct caller *caller, int socket, const uint64_t header[HEADER_WORDS],
                  struct datagram *datagram)
{
    const int result =
        read_parts(caller->call, socket, header[HEADER_PARTS], header[HEADER_PART_COUNT], datagram);

    if (result < 0)
        return result;
    return read_control(caller, header[HEADER_CONTROL], header[HEADER_CONTROL_SIZE], datagram);
}

void datagram_clear(struct datagram *datagram)
{
    free(datagram->data);
    for (size_t i = 0; i < datagram->fd_count; i++)
        close(datagram->fds[i]);
    *datagram = (struct datagram){0};
}

static void put_control(struct msghdr *message, int type, const void *data, size_t size)
{
    struct cmsghdr *item = (void *)((char *)message->msg_control + message->msg_controllen);

    *item =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = type};
    memcpy(CMSG_DATA(item), data, size);
    message->msg_controllen += CMSG_SPACE(size);
}

long datagram_send(int socket, const struct datagram *datagram, const struct unix_address *address,
                   const struct ucred *sender, int flags)
{
    _Alignas(struct cmsghdr) char
        control[CMSG_SPACE(sizeof(*sender)) + CMSG_SPACE(sizeof(datagram->fds))] = {0};
    struct msghdr message = {.msg_name = address->size ? (void *)&address->un : NULL,
                             .msg_namelen = address->size,
                             .msg_iov = &(struct iovec){datagram->data, datagram->size},
                             .msg_iovlen = 1,
                             .msg_control = control};

    put_control(&message, SCM_CREDENTIALS, sender, sizeof(*sender));
    if (datagram->fd_count > 0)
        put_control(&message, SCM_RIGHTS, datagram->fds, datagram->fd_count * sizeof(int));

    const ssize_t sent = sendmsg(socket, &message, flags);
    return sent < 0 ? -errno : sent;
}
