#include "kernel/unix_sockets.h"

#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/un.h>

#include "kernel/netlink.h"
#include "util/netns.h"

struct visitor {
    void (*visit)(const struct unix_socket *socket, void *context);
    void *context;
};

static int on_socket(const struct nlmsghdr *message, void *context)
{
    const struct visitor *visitor = context;
    const struct unix_diag_msg *header = mnl_nlmsg_get_payload(message);
    char name[sizeof(struct sockaddr_un)] = "";
    struct unix_socket socket = {.name = name, .type = header->udiag_type};
    const struct nlattr *attribute;

    /* An accepted connection shows its listener's name, and does not hold it. */
    if (socket.type != SOCK_DGRAM && header->udiag_state != TCP_LISTEN)
        return MNL_CB_OK;
    mnl_attr_for_each(attribute, message, sizeof(*header)) {
        const size_t size = mnl_attr_get_payload_len(attribute);
        const void *payload = mnl_attr_get_payload(attribute);

        if (mnl_attr_get_type(attribute) == UNIX_DIAG_NAME && size < sizeof(name))
            memcpy(name, payload, socket.name_length = size);
        else if (mnl_attr_get_type(attribute) == UNIX_DIAG_VFS)
            socket.file_inode = ((const struct unix_diag_vfs *)payload)->udiag_vfs_ino;
    }
    if (socket.name_length > 0)
        visitor->visit(&socket, visitor->context);
    return MNL_CB_OK;
}

int unix_sockets_visit(void (*visit)(const struct unix_socket *socket, void *context),
                       void *context)
{
    CLEANUP(mnl_socket_closep)
    struct mnl_socket *netlink = netlink_open(NETNS_OWN, NETLINK_SOCK_DIAG, 0);
    if (!netlink)
        return -errno;

    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct unix_diag_req *query = mnl_nlmsg_put_extra_header(request, sizeof(*query));

    request->nlmsg_type = SOCK_DIAG_BY_FAMILY;
    request->nlmsg_flags = NLM_F_DUMP;
    *query = (struct unix_diag_req){.sdiag_family = AF_UNIX,
                                    .udiag_states = UINT32_MAX,
                                    .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_VFS};
    return netlink_request(netlink, request, on_socket, &(struct visitor){visit, context});
}
