#include "dns/listeners.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "util/cleanup.h"
#include "util/inet.h"
#include "util/netns.h"

#define LOOPBACK_IFINDEX 1
#define PORT_ATTEMPTS 64
#define TCP_BACKLOG 256
#define UDP_BUFFER_BYTES (512 * 1024)

static bool is_ipv6(enum dns_listener kind)
{
    return kind == DNS_LISTENER_UDP6 || kind == DNS_LISTENER_TCP6;
}

static int set_option(int fd, int option, int value)
{
    return setsockopt(fd, SOL_SOCKET, option, &value, sizeof(value)) < 0 ? -errno : 0;
}

static int bind_loopback(int fd, enum dns_listener kind, uint16_t *port)
{
    const struct address address = is_ipv6(kind) ? inet_from_bytes(AF_INET6, &in6addr_loopback)
                                                 : address_from_v4(htonl(INADDR_LOOPBACK));
    union {
        struct sockaddr_storage storage;
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } local;
    socklen_t size = inet_to_sockaddr(&address, *port, &local.storage);

    if (bind(fd, &local.any, size) < 0 || getsockname(fd, &local.any, &size) < 0)
        return -errno;
    *port = ntohs(is_ipv6(kind) ? local.v6.sin6_port : local.v4.sin_port);
    return 0;
}

static int open_listener(int netns, enum dns_listener kind, uint16_t *port)
{
    const bool stream = dns_listener_is_stream(kind);
    AUTO_CLOSE int fd = netns_socket(netns, is_ipv6(kind) ? AF_INET6 : AF_INET,
                                     (stream ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fd;

    /*
     * A reply repeats the question, and no hook of the sandbox sees it. Tied to loopback, it cannot
     * follow a forged source address out of the machine.
     */
    int result = set_option(fd, SO_BINDTOIFINDEX, LOOPBACK_IFINDEX);
    if (result < 0)
        return result;

    /* Both are conveniences. SO_REUSEADDR on UDP would let a workload bind over the listener. */
    if (stream)
        set_option(fd, SO_REUSEADDR, 1);
    else
        set_option(fd, SO_RCVBUFFORCE, UDP_BUFFER_BYTES);

    result = bind_loopback(fd, kind, port);
    if (result < 0)
        return result;
    if (stream && listen(fd, TCP_BACKLOG) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int open_all(int netns, uint16_t port, struct dns_listeners *listeners)
{
    *listeners = (struct dns_listeners){.fds = {-1, -1, -1, -1}, .port = port};
    for (enum dns_listener kind = 0; kind < DNS_LISTENER_COUNT; kind++) {
        const int fd = open_listener(netns, kind, &listeners->port);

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

int dns_listeners_open(int netns, uint16_t preferred_port, struct dns_listeners *listeners,
                       struct error *error)
{
    int result = open_all(netns, preferred_port, listeners);

    /* The kernel picks a port that is free for the first socket only. */
    for (int attempt = 0; result == -EADDRINUSE && attempt < PORT_ATTEMPTS; attempt++)
        result = open_all(netns, 0, listeners);
    if (result == -EADDRNOTAVAIL)
        return error_set(error, result,
                         "cannot listen for lookups: 127.0.0.1 is missing; is loopback up?");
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
