/* uring_echo tcp|udp HOST PORT TEXT: an exchange in which io_uring's workers connect and send. */
#include <liburing.h>
#include <stdbool.h>

#include "endpoint.h"

/* IOSQE_ASYNC hands the request to a kernel thread, so the caller neither connects nor sends. */
static int complete(struct io_uring *ring, struct io_uring_sqe *request)
{
    struct io_uring_cqe *completion = NULL;
    int result;

    io_uring_sqe_set_flags(request, IOSQE_ASYNC);
    require("submit", io_uring_submit(ring));
    require("wait", io_uring_wait_cqe(ring, &completion));
    result = completion->res;
    io_uring_cqe_seen(ring, completion);
    return result;
}

static void exchange(struct io_uring *ring, bool stream, struct endpoint *peer, char *text)
{
    struct iovec payload = {.iov_base = text, .iov_len = strlen(text)};
    struct msghdr message = {.msg_iov = &payload, .msg_iovlen = 1};
    struct io_uring_sqe *request = NULL;
    char reply[256] = "";
    const int fd = socket(peer->address.ss_family, stream ? SOCK_STREAM : SOCK_DGRAM, 0);

    require("open", fd);

    if (stream) {
        request = io_uring_get_sqe(ring);
        io_uring_prep_connect(request, fd, endpoint_address(peer), peer->length);
        require("connect", complete(ring, request));
    } else {
        message.msg_name = &peer->address;
        message.msg_namelen = peer->length;
    }

    request = io_uring_get_sqe(ring);
    io_uring_prep_sendmsg(request, fd, &message, 0);
    require("send", complete(ring, request));

    request = io_uring_get_sqe(ring);
    io_uring_prep_recv(request, fd, reply, sizeof(reply) - 1, 0);
    require("recv", complete(ring, request));
    printf("got %s\n", reply);
}

int main(int argc, char **argv)
{
    struct endpoint peer;
    struct io_uring ring;

    require("usage", argc == 5 ? 0 : -EINVAL);
    peer = endpoint_of(argv[2], argv[3]);
    require("io_uring",
            io_uring_queue_init(4, &ring, IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN));
    exchange(&ring, strcmp(argv[1], "tcp") == 0, &peer, argv[4]);
    io_uring_queue_exit(&ring);
    return EXIT_SUCCESS;
}
