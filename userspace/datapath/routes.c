#include "datapath/routes.h"

#include <linux/rtnetlink.h>

#include "abi.h"
#include "base/alloc.h"
#include "base/inet.h"
#include "base/netns.h"
#include "datapath/netlink.h"

static int collect_route(const struct nlmsghdr *message, void *context)
{
    struct route_list *list = context;
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    const bool v4 = header->rtm_family == AF_INET;
    const struct nlattr *attribute;
    struct route route = {
        .address = v4 ? address_from_v4(0) : (struct address){.words = {0}},
        .bits = header->rtm_dst_len + (v4 ? ADDRESS_V4_OFFSET_BITS : 0),
    };

    if ((!v4 && header->rtm_family != AF_INET6) || header->rtm_type != RTN_UNICAST)
        return MNL_CB_OK;
    /* A dump has cached routes too. The answer about one address is always marked as one. */
    if (message->nlmsg_flags & NLM_F_MULTI && header->rtm_flags & RTM_F_CLONED)
        return MNL_CB_OK;
    mnl_attr_for_each(attribute, message, sizeof(*header)) {
        const uint16_t type = mnl_attr_get_type(attribute);

        if (type == RTA_DST)
            route.address = inet_from_bytes(header->rtm_family, mnl_attr_get_payload(attribute));
        else if (type == RTA_OIF)
            route.ifindex = mnl_attr_get_u32(attribute);
        else if (type == RTA_GATEWAY || type == RTA_VIA)
            route.has_gateway = true;
    }
    if (route.ifindex)
        APPEND(list->items, list->count, route);
    return MNL_CB_OK;
}

int routes_list(struct route_list *list)
{
    int result = -EINTR;

    for (int i = 0; i < NETLINK_DUMP_ATTEMPTS && result == -EINTR; i++) {
        route_list_clear(list);
        result = netlink_dump(NETNS_OWN, RTM_GETROUTE, sizeof(struct rtmsg), collect_route, list);
    }
    return result;
}

void route_list_clear(struct route_list *list)
{
    free(list->items);
    *list = (struct route_list){0};
}

static bool leads_to(struct mnl_socket *socket, const struct address *address)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    CLEANUP(route_list_clear) struct route_list found = {0};
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct rtmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    request->nlmsg_type = RTM_GETROUTE;
    header->rtm_family = address_is_v4(address) ? AF_INET : AF_INET6;
    if (address_is_v4(address))
        mnl_attr_put_u32(request, RTA_DST, address->words[3]);
    else
        mnl_attr_put(request, RTA_DST, sizeof(*address), address);
    return netlink_request(socket, request, collect_route, &found) == 0 && found.count &&
           found.items[0].ifindex != LOOPBACK_IFINDEX;
}

bool routes_reach_dns(struct mnl_socket *socket, const struct dns_servers *servers)
{
    /* The first root server stands for any public one, as when the host's own is on loopback. */
    static const char *const public_servers[] = {"198.41.0.4", "2001:503:ba3e::2:30"};
    struct address address;

    for (size_t i = 0; i < ARRAY_SIZE(public_servers); i++)
        if (inet_parse(public_servers[i], &address) == 0 && leads_to(socket, &address))
            return true;
    /* A zone is a link of the host's, and every link has a route to fe80::/64. */
    for (size_t i = 0; i < servers->count; i++)
        if (!*servers->list[i].zone && leads_to(socket, &servers->list[i].address))
            return true;
    return false;
}
