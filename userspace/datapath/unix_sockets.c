#include "datapath/unix_sockets.h"

#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/netns.h"
#include "datapath/netlink.h"

#define MINOR_BITS 20

struct visitor {
    void (*visit)(const struct unix_socket *socket, void *context);
    void *context;
};

/* The device's number is in the kernel's own form. */
static void take_file(const struct unix_diag_vfs *file, struct unix_socket *socket)
{
    socket->file_inode = file->udiag_vfs_ino;
    socket->file_device =
        makedev(file->udiag_vfs_dev >> MINOR_BITS, file->udiag_vfs_dev & ((1U << MINOR_BITS) - 1));
}

static int on_socket(const struct nlmsghdr *message, void *context)
{
    const struct visitor *visitor = context;
    const struct unix_diag_msg *header = mnl_nlmsg_get_payload(message);
    char name[sizeof(struct sockaddr_un)] = "";
    struct unix_socket socket = {
        .name = name, .type = header->udiag_type, .inode = header->udiag_ino};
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
            take_file(payload, &socket);
    }
    if (socket.name_length > 0)
        visitor->visit(&socket, visitor->context);
    return MNL_CB_OK;
}

static int ask(struct unix_diag_req query, mnl_cb_t callback, void *context)
{
    CLEANUP(mnl_socket_closep)
    struct mnl_socket *netlink = netlink_open(NETNS_OWN, NETLINK_SOCK_DIAG, 0);
    if (!netlink)
        return -errno;

    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);

    request->nlmsg_type = SOCK_DIAG_BY_FAMILY;
    request->nlmsg_flags = query.udiag_ino ? 0 : NLM_F_DUMP;
    query.sdiag_family = AF_UNIX;
    query.udiag_states = query.udiag_cookie[0] = query.udiag_cookie[1] = UINT32_MAX;
    memcpy(mnl_nlmsg_put_extra_header(request, sizeof(query)), &query, sizeof(query));
    return netlink_request(netlink, request, callback, context);
}

int unix_sockets_visit(void (*visit)(const struct unix_socket *socket, void *context),
                       void *context)
{
    return ask((struct unix_diag_req){.udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_VFS}, on_socket,
               &(struct visitor){visit, context});
}

static int on_other_end(const struct nlmsghdr *message, void *other)
{
    const struct nlattr *attribute;

    mnl_attr_for_each(attribute, message, sizeof(struct unix_diag_msg))
        if (mnl_attr_get_type(attribute) == UNIX_DIAG_PEER)
            *(uint32_t *)other = mnl_attr_get_u32(attribute);
    return MNL_CB_OK;
}

int unix_sockets_other_end(uint32_t inode, uint32_t *other)
{
    *other = 0;
    return ask((struct unix_diag_req){.udiag_ino = inode, .udiag_show = UDIAG_SHOW_PEER},
               on_other_end, other);
}

struct file_search {
    const struct stat *file;
    char *name;
    bool is_on_device;
};

static void match_file(const struct unix_socket *socket, void *context)
{
    struct file_search *search = context;

    if (!*socket->name || socket->file_inode != (uint32_t)search->file->st_ino ||
        search->is_on_device)
        return;
    free(search->name);
    search->name = xstrdup(socket->name);
    search->is_on_device = socket->file_device == search->file->st_dev;
}

int unix_sockets_name_of(const struct stat *file, char **name)
{
    struct file_search search = {.file = file};
    const int result = unix_sockets_visit(match_file, &search);

    if (result < 0)
        free(TAKE_PTR(search.name));
    *name = search.name;
    return result;
}
