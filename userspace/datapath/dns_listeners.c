#include "datapath/dns_listeners.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/inet.h"
#include "base/netns.h"

#define PORT_ATTEMPTS 64

/* Room for a burst of thousands of queries that the worker has not yet read. Idle, it is free. */
#define TCP_BACKLOG 8192
#define UDP_BUFFER_BYTES (4 * 1024 * 1024)

struct site {
    int netns;
    struct dns_place place;
    const struct kernel *kernel; /* if set, its filter stands in for the place's addresses */
};

static bool is_ipv6(enum dns_listener kind)
{
    return kind >= DNS_LISTENER_UDP6;
}

static bool is_stream(enum dns_listener kind)
{
    return kind == DNS_LISTENER_TCP4 || kind == DNS_LISTENER_TCP6;
}

static int set_option(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof(value)) < 0 ? -errno : 0;
}

/* Every reply is routed over loopback, whatever its destination. */
static int keep_ipv4_local(int fd, int filter)
{
    return set_option(fd, SOL_SOCKET, SO_ATTACH_BPF, filter)
               ?: set_option(fd, IPPROTO_IP, IP_UNICAST_IF, (int)htonl(LOOPBACK_IFINDEX))
               ?: set_option(fd, IPPROTO_IP, IP_MULTICAST_IF, (int)htonl(INADDR_LOOPBACK))
               ?: set_option(fd, IPPROTO_IP, IP_PKTINFO, 1);
}

/*
 * IPv6 has no such route, so the filter takes only queries from a local address. Should the host
 * lose that address before the reply, no router passes the reply on.
 */
static int keep_ipv6_local(int fd, int filter, bool stream)
{
    return set_option(fd, SOL_SOCKET, SO_ATTACH_BPF, filter)
               ?: set_option(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, 1)
               ?: set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1)
               ?: set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, !stream);
}

/*
 * A reply repeats the question, and no hook of the sandbox sees it, so it must not follow a forged
 * source address out of the machine. A listener with one address is tied to its device. One on
 * every address cannot be, since the kernel takes a local packet to come by the device of its
 * destination.
 */
static int confine_listener(int fd, const struct site *site, enum dns_listener kind,
                            struct address *address)
{
    if (site->kernel && kind != DNS_LISTENER_TCP4) {
        const int filter = site->kernel->programs[PROGRAM_LISTENER];

        *address = is_ipv6(kind) ? (struct address){0} : address_from_v4(htonl(INADDR_ANY));
        return is_ipv6(kind) ? keep_ipv6_local(fd, filter, is_stream(kind))
                             : keep_ipv4_local(fd, filter);
    }
    /* A tap has no carrier before its guest starts, and its IPv6 address is tentative till then. */
    if (site->place.ifindex != LOOPBACK_IFINDEX)
        set_option(fd, IPPROTO_IP, IP_FREEBIND, 1);
    return set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)site->place.ifindex);
}

static int open_listener(const struct site *site, enum dns_listener kind, uint16_t *port)
{
    const bool stream = is_stream(kind);
    struct address address = is_ipv6(kind) ? site->place.v6 : site->place.v4;
    AUTO_CLOSE int fd = netns_socket(site->netns, is_ipv6(kind) ? AF_INET6 : AF_INET,
                                     (stream ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fd;

    /* Both are conveniences. SO_REUSEADDR on UDP would let a workload bind over the listener. */
    if (stream)
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    else
        set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, UDP_BUFFER_BYTES);

    const int result = confine_listener(fd, site, kind, &address) ?: inet_bind(fd, &address, port);
    if (result < 0)
        return result;
    if (stream && listen(fd, TCP_BACKLOG) < 0)
        return -errno;
    return TAKE_FD(fd);
}

struct dns_listeners dns_listeners_none(void)
{
    struct dns_listeners listeners = {0};

    memset(listeners.fds, -1, sizeof(listeners.fds));
    return listeners;
}

static int open_all(const struct site *site, uint16_t port, struct dns_listeners *listeners)
{
    const struct dns_place *place = &site->place;
    /* A guest's filter knows each flow's server, and needs no tags. */
    const enum dns_listener end =
        place->ifindex == LOOPBACK_IFINDEX ? DNS_LISTENER_COUNT : DNS_LISTENER_TAGS6;

    *listeners = dns_listeners_none();
    listeners->port = port;
    for (enum dns_listener kind = 0; kind < end; kind++) {
        if (address_equal(is_ipv6(kind) ? &place->v6 : &place->v4, &(struct address){0}))
            continue;

        const int fd = open_listener(site, kind,
                                     kind < DNS_LISTENER_TAGS6
                                         ? &listeners->port
                                         : &listeners->tag_ports[kind - DNS_LISTENER_TAGS6]);

        if (kind == DNS_LISTENER_UDP6 && (fd == -EAFNOSUPPORT || fd == -EADDRNOTAVAIL))
            return 0;
        if (fd < 0) {
            dns_listeners_close(listeners);
            return fd;
        }
        listeners->fds[kind] = fd;
    }
    return 0;
}

static int open_any_port(const struct site *site, uint16_t preferred_port,
                         struct dns_listeners *listeners)
{
    int result = open_all(site, preferred_port, listeners);

    /* The kernel picks a port that is free for the first socket only. */
    for (int attempt = 0; result == -EADDRINUSE && attempt < PORT_ATTEMPTS; attempt++)
        result = open_all(site, 0, listeners);
    return result;
}

int dns_listeners_open_at(const struct dns_place *place, uint16_t preferred_port,
                          struct dns_listeners *listeners, struct error *error)
{
    const struct site site = {.netns = NETNS_OWN, .place = *place};
    const int result = place->port ? open_all(&site, place->port, listeners)
                                   : open_any_port(&site, preferred_port, listeners);

    return result < 0 ? error_errno(error, result, "cannot listen for lookups at --dns-listen") : 0;
}

int dns_listeners_open(const struct kernel *kernel, int netns, uint16_t preferred_port,
                       struct dns_listeners *listeners, struct error *error)
{
    const struct dns_place loopback = {
        .v4 = address_from_v4(htonl(INADDR_LOOPBACK)),
        .v6 = inet_from_bytes(AF_INET6, &in6addr_loopback),
        .ifindex = LOOPBACK_IFINDEX,
    };
    const int result =
        open_any_port(&(struct site){netns, loopback, kernel}, preferred_port, listeners);

    if (result == -EADDRNOTAVAIL)
        return error_set(
            error, result,
            "cannot listen for lookups: 127.0.0.1 is missing; bring loopback up with 'ip link set lo up'");
    if (result < 0)
        return error_errno(error, result, "cannot listen for lookups on loopback");
    return 0;
}

void dns_listeners_close(struct dns_listeners *listeners)
{
    for (enum dns_listener kind = 0; kind < DNS_LISTENER_COUNT; kind++) {
        closep(&listeners->fds[kind]);
        listeners->fds[kind] = -1;
    }
}
