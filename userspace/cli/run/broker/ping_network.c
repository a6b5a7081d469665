#include "cli/run/broker/ping_network.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/netns.h"
#include "cli/run/broker/ping_relay.h"
#include "datapath/locals.h"
#include "datapath/netlink.h"

#define LINK_NAME "ping"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int network = -1;
static unsigned link_index;

static int set_up(unsigned index)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct ifinfomsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    request->nlmsg_type = RTM_SETLINK;
    header->ifi_index = (int)index;
    header->ifi_flags = header->ifi_change = IFF_UP;
    mnl_attr_put_u32(request, IFLA_MTU, PING_RELAY_MTU);
    return netlink_route(NETNS_OWN, request, NULL, NULL);
}

/* Call it in the new namespace. Returns the tun. */
static int furnish(gid_t group)
{
    AUTO_FREE char *range = xasprintf("%u %u", group, group);
    AUTO_CLOSE int tun = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    struct ifreq link = {.ifr_name = LINK_NAME, .ifr_flags = IFF_TUN | IFF_NO_PI};

    if (tun < 0 || ioctl(tun, TUNSETIFF, &link) < 0)
        return -errno;
    link_index = if_nametoindex(LINK_NAME);

    int result = file_write_at(AT_FDCWD, "/proc/sys/net/ipv4/ping_group_range", range);
    /* So that a packet forbids fragments only if its sender asked for that. */
    if (result == 0)
        result = file_write_at(AT_FDCWD, "/proc/sys/net/ipv4/ip_no_pmtu_disc", "1");
    if (result == 0)
        result = set_up(if_nametoindex("lo"));
    if (result == 0)
        result = set_up(link_index);
    return result < 0 ? result : TAKE_FD(tun);
}

static int create(gid_t group)
{
    AUTO_CLOSE const int home = open(NETNS_OWN_PATH, O_RDONLY | O_CLOEXEC);
    if (home < 0 || unshare(CLONE_NEWNET) < 0)
        return -errno;

    AUTO_CLOSE int inside = open(NETNS_OWN_PATH, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int tun = inside < 0 ? -errno : furnish(group);
    if (setns(home, CLONE_NEWNET) < 0)
        return -errno;

    const int result = tun < 0 ? tun : ping_relay_start(TAKE_FD(tun));
    if (result == 0)
        network = TAKE_FD(inside);
    return result;
}

static void change_address(uint16_t type, const struct address *address)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct ifaddrmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));
    const bool is_v4 = address_is_v4(address);
    const size_t size = is_v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);

    request->nlmsg_type = type;
    *header = (struct ifaddrmsg){.ifa_family = is_v4 ? AF_INET : AF_INET6,
                                 .ifa_prefixlen = (uint8_t)(size * 8),
                                 .ifa_flags = IFA_F_NODAD,
                                 .ifa_index = link_index};
    mnl_attr_put(request, IFA_LOCAL, size, address->bytes + sizeof(*address) - size);
    netlink_route(network, request, NULL, NULL);
}

static void add_default_route(uint8_t family)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct rtmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    request->nlmsg_type = RTM_NEWROUTE;
    request->nlmsg_flags = NLM_F_CREATE | NLM_F_EXCL;
    *header = (struct rtmsg){.rtm_family = family,
                             .rtm_table = RT_TABLE_MAIN,
                             .rtm_protocol = RTPROT_STATIC,
                             .rtm_type = RTN_UNICAST};
    mnl_attr_put_u32(request, RTA_OIF, link_index);
    netlink_route(network, request, NULL, NULL);
}

static void change_missing(uint16_t type, const struct address_list *list,
                           const struct address_list *other)
{
    for (size_t i = 0; i < list->count; i++)
        if (!address_list_contains(other, &list->items[i]))
            change_address(type, &list->items[i]);
}

/*
 * The hooks take any other source for a forged one, and a ping of the host is then answered inside.
 * A family that is turned off takes no address and no route, and its pings fail as unreachable.
 */
static int copy_addresses(void)
{
    CLEANUP(address_list_clear) struct address_list outside = {0}, inside = {0};
    int result = locals_list(NETNS_OWN, &outside);

    if (result == 0)
        result = locals_list(network, &inside);
    if (result < 0)
        return result;
    address_list_sort(&outside);
    address_list_sort(&inside);
    change_missing(RTM_NEWADDR, &outside, &inside);
    change_missing(RTM_DELADDR, &inside, &outside);

    /* A link that loses its last address loses its routes. */
    add_default_route(AF_INET);
    add_default_route(AF_INET6);
    return 0;
}

int ping_network_prepare(gid_t group)
{
    pthread_mutex_lock(&lock);

    int result = network < 0 ? create(group) : 0;
    if (result == 0)
        result = copy_addresses();
    if (result == 0)
        result = network;
    pthread_mutex_unlock(&lock);
    return result;
}
