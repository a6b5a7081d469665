#include "datapath/links.h"

#include <fcntl.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/netns.h"
#include "datapath/netlink.h"

static int collect_link(const struct nlmsghdr *message, void *context)
{
    struct link_list *list = context;
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    const struct nlattr *attribute, *kind;
    struct link link = {.index = (uint32_t)header->ifi_index,
                        .is_up = header->ifi_flags & IFF_UP,
                        .is_ethernet = header->ifi_type == ARPHRD_ETHER,
                        .peer_netns = -1};

    mnl_attr_for_each(attribute, message, sizeof(*header)) {
        switch (mnl_attr_get_type(attribute)) {
        case IFLA_IFNAME:
            snprintf(link.name, sizeof(link.name), "%s", mnl_attr_get_str(attribute));
            break;
        case IFLA_ADDRESS:
            if (mnl_attr_get_payload_len(attribute) == sizeof(link.mac))
                memcpy(link.mac, mnl_attr_get_payload(attribute), sizeof(link.mac));
            break;
        case IFLA_MASTER:
            link.master = mnl_attr_get_u32(attribute);
            break;
        case IFLA_LINK:
            link.peer = mnl_attr_get_u32(attribute);
            break;
        case IFLA_LINK_NETNSID:
            link.peer_netns = (int32_t)mnl_attr_get_u32(attribute);
            break;
        case IFLA_LINKINFO:
            kind = netlink_find_nested(attribute, IFLA_INFO_KIND);
            snprintf(link.kind, sizeof(link.kind), "%s", kind ? mnl_attr_get_str(kind) : "");
            break;
        default:
            break;
        }
    }
    APPEND(list->items, list->count, link);
    return MNL_CB_OK;
}

int links_list(int netns, struct link_list *list)
{
    int result = -EINTR;

    for (int i = 0; i < NETLINK_DUMP_ATTEMPTS && result == -EINTR; i++) {
        link_list_clear(list);
        result = netlink_dump(netns, RTM_GETLINK, sizeof(struct ifinfomsg), collect_link, list);
    }
    return result;
}

void link_list_clear(struct link_list *list)
{
    free(list->items);
    *list = (struct link_list){0};
}

int links_get(uint32_t index, struct link *link)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct ifinfomsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));
    CLEANUP(link_list_clear) struct link_list found = {0};

    request->nlmsg_type = RTM_GETLINK;
    header->ifi_index = (int)index;

    const int result = netlink_route(NETNS_OWN, request, collect_link, &found);
    if (result < 0 || found.count == 0)
        return result < 0 ? result : -ENODEV;
    *link = found.items[0];
    return 0;
}

int links_set_down(uint32_t index)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct ifinfomsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    request->nlmsg_type = RTM_SETLINK;
    header->ifi_index = (int)index;
    header->ifi_change = IFF_UP;
    return netlink_route(NETNS_OWN, request, NULL, NULL);
}

static int read_id(const struct nlmsghdr *message, void *context)
{
    const struct nlattr *attribute;

    mnl_attr_for_each(attribute, message, sizeof(struct rtgenmsg))
        if (mnl_attr_get_type(attribute) == NETNSA_NSID)
            *(int *)context = (int)mnl_attr_get_u32(attribute);
    return MNL_CB_OK;
}

int links_own_netns_id(int netns)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    AUTO_CLOSE const int own = open(NETNS_OWN_PATH, O_RDONLY | O_CLOEXEC);
    int id = -1;

    if (own < 0)
        return -errno;
    request->nlmsg_type = RTM_GETNSID;
    mnl_nlmsg_put_extra_header(request, sizeof(struct rtgenmsg));
    mnl_attr_put_u32(request, NETNSA_FD, (uint32_t)own);

    const int result = netlink_route(netns, request, read_id, &id);
    if (result < 0)
        return result;
    return id < 0 ? -ENOENT : id;
}
