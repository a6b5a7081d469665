#include "datapath/netlink.h"

#include "base/netns.h"

#define RECEIVE_SIZE 32768
#define MAX_DRAINED 1024

struct mnl_socket *netlink_open(int netns, int protocol, unsigned int groups)
{
    AUTO_CLOSE int fd =
        netns_socket(netns, AF_NETLINK, SOCK_RAW | (groups ? SOCK_NONBLOCK : 0), protocol);
    if (fd < 0) {
        errno = -fd;
        return NULL;
    }

    CLEANUP(mnl_socket_closep) struct mnl_socket *socket = mnl_socket_fdopen(fd);
    if (!socket)
        return NULL;
    fd = -1;
    return mnl_socket_bind(socket, groups, MNL_SOCKET_AUTOPID) < 0 ? NULL : TAKE_PTR(socket);
}

int netlink_request(struct mnl_socket *socket, struct nlmsghdr *request, mnl_cb_t callback,
                    void *context)
{
    _Alignas(struct nlmsghdr) char buffer[RECEIVE_SIZE];
    int result = MNL_CB_OK;

    request->nlmsg_flags |= NLM_F_REQUEST;
    if ((request->nlmsg_flags & NLM_F_DUMP) != NLM_F_DUMP)
        request->nlmsg_flags |= NLM_F_ACK;
    if (mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
        return -errno;
    while (result > MNL_CB_STOP) {
        const ssize_t size = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));

        if (size < 0 && errno == EINTR)
            continue;
        if (size < 0)
            return -errno;
        result = mnl_cb_run(buffer, (size_t)size, 0, 0, callback, context);
    }
    return result < 0 ? -errno : 0;
}

void netlink_drain(struct mnl_socket *socket)
{
    char byte;

    for (int i = 0; i < MAX_DRAINED; i++)
        if (recv(mnl_socket_get_fd(socket), &byte, 1, 0) < 0 && errno != ENOBUFS)
            return;
}

int netlink_route(int netns, struct nlmsghdr *request, mnl_cb_t callback, void *context)
{
    CLEANUP(mnl_socket_closep) struct mnl_socket *socket = netlink_open(netns, NETLINK_ROUTE, 0);

    return socket ? netlink_request(socket, request, callback, context) : -errno;
}

int netlink_dump(int netns, uint16_t type, size_t header_size, mnl_cb_t callback, void *context)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);

    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_DUMP;
    mnl_nlmsg_put_extra_header(request, header_size);
    return netlink_route(netns, request, callback, context);
}

const struct nlattr *netlink_find_nested(const struct nlattr *parent, uint16_t type)
{
    const struct nlattr *attribute;

    if (!parent)
        return NULL;
    mnl_attr_for_each_nested(attribute, parent)
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    return NULL;
}
