#include "datapath/dns_listeners.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/inet.h"
#include "base/netns.h"

#define LOOPBACK_IFINDEX 1
#define PORT_ATTEMPTS 64

/* Room for a burst of thousands of queries that the worker has not yet read. Idle, it is free. */
#define TCP_BACKLOG 8192
#define UDP_BUFFER_BYTES (4 * 1024 * 1024)

static bool is_ipv6(enum dns_listener kind)
{
    return kind == DNS_LISTENER_UDP6 || kind == DNS_LISTENER_TCP6;
}

static int set_option(int fd, int option, int value)
{
    return setsockopt(fd, SOL_SOCKET, option, &value, sizeof(value)) < 0 ? -errno : 0;
}

static int bind_address(int fd, const struct address *address, uint16_t *port)
{
    union {
        struct sockaddr_storage storage;
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } local;
    socklen_t size = inet_to_sockaddr(address, *port, &local.storage);

    if (bind(fd, &local.any, size) < 0 || getsockname(fd, &local.any, &size) < 0)
        return -errno;
    *port = ntohs(address_is_v4(address) ? local.v4.sin_port : local.v6.sin6_port);
    return 0;
}

static int open_listener(int netns, const struct dns_place *place, enum dns_listener kind,
                         uint16_t *port)
{
    const bool stream = kind == DNS_LISTENER_TCP4 || kind == DNS_LISTENER_TCP6;
    AUTO_CLOSE int fd = netns_socket(netns, is_ipv6(kind) ? AF_INET6 : AF_INET,
                                     (stream ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fd;

    /*
     * A reply repeats the question, and no hook of the sandbox sees it. Tied to one device, it
     * cannot follow a forged source address out of the machine.
     */
    int result = set_option(fd, SO_BINDTOIFINDEX, (int)place->ifindex);
    if (result < 0)
        return result;

    /* Both are conveniences. SO_REUSEADDR on UDP would let a workload bind over the listener. */
    if (stream)
        set_option(fd, SO_REUSEADDR, 1);
    else
        set_option(fd, SO_RCVBUFFORCE, UDP_BUFFER_BYTES);

    /* A tap has no carrier before its guest starts, and its IPv6 address is tentative until then.
     */
    if (place->ifindex != LOOPBACK_IFINDEX)
        setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int));

    result = bind_address(fd, is_ipv6(kind) ? &place->v6 : &place->v4, port);
    if (result < 0)
        return result;
    if (stream && listen(fd, TCP_BACKLOG) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int open_all(int netns, const struct dns_place *place, uint16_t port,
                    struct dns_listeners *listeners)
{
    *listeners = (struct dns_listeners){.fds = {-1, -1, -1, -1}, .port = port};
    for (enum dns_listener kind = 0; kind < DNS_LISTENER_COUNT; kind++) {
        if (address_equal(is_ipv6(kind) ? &place->v6 : &place->v4, &(struct address){0}))
            continue;

        const int fd = open_listener(netns, place, kind, &listeners->port);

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

static int open_any_port(int netns, const struct dns_place *place, uint16_t preferred_port,
                         struct dns_listeners *listeners)
{
    int result = open_all(netns, place, preferred_port, listeners);

    /* The kernel picks a port that is free for the first socket only. */
    for (int attempt = 0; result == -EADDRINUSE && attempt < PORT_ATTEMPTS; attempt++)
        result = open_all(netns, place, 0, listeners);
    return result;
}

int dns_listeners_open_at(const struct dns_place *place, uint16_t preferred_port,
                          struct dns_listeners *listeners, struct error *error)
{
    const int result = place->port ? open_all(NETNS_OWN, place, place->port, listeners)
                                   : open_any_port(NETNS_OWN, place, preferred_port, listeners);

    return result < 0 ? error_errno(error, result, "cannot listen for lookups at --dns-listen") : 0;
}

int dns_listeners_open(int netns, uint16_t preferred_port, struct dns_listeners *listeners,
                       struct error *error)
{
    const struct dns_place loopback = {
        .v4 = address_from_v4(htonl(INADDR_LOOPBACK)),
        .v6 = inet_from_bytes(AF_INET6, &in6addr_loopback),
        .ifindex = LOOPBACK_IFINDEX,
    };
    const int result = open_any_port(netns, &loopback, preferred_port, listeners);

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
