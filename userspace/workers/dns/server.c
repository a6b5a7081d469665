#include "workers/dns/server.h"

#include "base/alloc.h"
#include "base/inet.h"
#include "workers/dns/connections.h"

#define DATAGRAMS_PER_TURN 16

struct dns_server {
    struct event *listeners[DNS_LISTENERS_MAX];
    struct dns_resolver resolver;
    struct dns_connections connections;
};

static bool is_stream(size_t listener)
{
    return listener < DNS_PAIRED_LISTENERS && listener % 2;
}

/* A sandbox that is at a quota is not read, so its excess waits in its own socket buffers. */
static void update_events(void *context)
{
    struct dns_server *server = context;

    for (size_t i = 0; i < DNS_LISTENERS_MAX && server->listeners[i]; i++) {
        if (is_stream(i) ? dns_connections_are_full(&server->connections)
                         : server->resolver.is_busy)
            event_del(server->listeners[i]);
        else
            event_add(server->listeners[i], NULL);
    }
}

/* Room for either family's packet information. */
struct control {
    _Alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

static struct address read_destination(const struct msghdr *header)
{
    const struct cmsghdr *item = CMSG_FIRSTHDR(header);

    if (!item)
        return (struct address){0};
    if (item->cmsg_level == IPPROTO_IP)
        return inet_from_bytes(AF_INET, CMSG_DATA(item) + offsetof(struct in_pktinfo, ipi_addr));
    return inet_from_bytes(AF_INET6, CMSG_DATA(item) + offsetof(struct in6_pktinfo, ipi6_addr));
}

/* Names no device, which would override the listener's own. */
static void set_source(struct msghdr *header, struct control *control, const struct address *source)
{
    struct cmsghdr *item = (struct cmsghdr *)control->bytes;

    if (address_is_v4(source)) {
        const struct in_pktinfo info = {.ipi_spec_dst = {source->words[3]}};

        *item = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(info)), .cmsg_level = IPPROTO_IP, .cmsg_type = IP_PKTINFO};
        memcpy(CMSG_DATA(item), &info, sizeof(info));
    } else {
        *item = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(struct in6_pktinfo)),
                                 .cmsg_level = IPPROTO_IPV6,
                                 .cmsg_type = IPV6_PKTINFO};
        memcpy(CMSG_DATA(item), source, sizeof(*source));
    }
    header->msg_control = control;
    header->msg_controllen = item->cmsg_len;
}

static void send_datagram(const struct dns_client *client, const struct dns_query *query,
                          const struct dns_reply *reply, uint32_t ttl)
{
    uint8_t message[DNS_DATAGRAM_MAX];

    if (!query)
        return;

    struct iovec vector = {message,
                           dns_reply_render(query, reply, ttl, message, query->datagram_limit)};
    struct msghdr header = {.msg_name = (void *)&client->peer,
                            .msg_namelen = client->peer_size,
                            .msg_iov = &vector,
                            .msg_iovlen = 1};
    struct control control = {0};

    if (!address_equal(&client->local, &(struct address){0}))
        set_source(&header, &control, &client->local);

    /* A client that is gone, or that does not read, loses only its own reply. */
    sendmsg(event_get_fd(client->transport), &header, 0);
}

static void on_datagrams(evutil_socket_t fd, short what, void *context)
{
    struct dns_server *server = context;
    struct event *listener = event_base_get_running_event(server->resolver.hub->loop);
    uint8_t messages[DATAGRAMS_PER_TURN][DNS_QUERY_MAX];
    struct dns_client clients[DATAGRAMS_PER_TURN];
    struct iovec vectors[DATAGRAMS_PER_TURN];
    struct control controls[DATAGRAMS_PER_TURN];
    struct mmsghdr headers[DATAGRAMS_PER_TURN];

    (void)what;
    for (size_t i = 0; i < DATAGRAMS_PER_TURN; i++) {
        clients[i] = (struct dns_client){.reply = send_datagram, .transport = listener};
        vectors[i] = (struct iovec){.iov_base = messages[i], .iov_len = sizeof(messages[i])};
        headers[i] = (struct mmsghdr){.msg_hdr = {.msg_name = &clients[i].peer,
                                                  .msg_namelen = sizeof(clients[i].peer),
                                                  .msg_iov = &vectors[i],
                                                  .msg_iovlen = 1,
                                                  .msg_control = &controls[i],
                                                  .msg_controllen = sizeof(controls[i])}};
    }

    const int count = recvmmsg(fd, headers, DATAGRAMS_PER_TURN, MSG_DONTWAIT, NULL);

    for (int i = 0; i < count; i++) {
        clients[i].peer_size = headers[i].msg_hdr.msg_namelen;
        clients[i].local = read_destination(&headers[i].msg_hdr);
        dns_resolver_submit(&server->resolver, &clients[i], messages[i], headers[i].msg_len);
    }
}

static void on_connection(evutil_socket_t fd, short what, void *context)
{
    struct dns_server *server = context;

    (void)what;
    dns_connections_accept(&server->connections, fd);
}

struct dns_server *dns_server_open(struct dns_hub *hub, const struct dns_order *order, int *fds,
                                   size_t fd_count)
{
    struct dns_server *server = xcalloc(1, sizeof(*server));

    server->resolver = (struct dns_resolver){
        .hub = hub,
        .sandbox = order->sandbox,
        .follows_host = order->follows_host,
        .on_busy_change = update_events,
        .context = server,
        .share = {.loop = hub->loop, .turns = &hub->turns},
    };
    server->connections = (struct dns_connections){
        .resolver = &server->resolver, .on_change = update_events, .context = server};

    for (size_t i = 0; i < fd_count; i++) {
        if (fds[i] >= 0)
            server->listeners[i] = event_new(hub->loop, fds[i], EV_READ | EV_PERSIST,
                                             is_stream(i) ? on_connection : on_datagrams, server);
        if (server->listeners[i])
            TAKE_FD(fds[i]);
        if (!server->listeners[i] || event_add(server->listeners[i], NULL) < 0) {
            dns_server_close(server);
            return NULL;
        }
    }
    return server;
}

void dns_server_flush(struct dns_server *server)
{
    dns_resolver_flush(&server->resolver);
}

void dns_server_close(struct dns_server *server)
{
    dns_connections_clear(&server->connections);
    dns_resolver_clear(&server->resolver);
    for (size_t i = 0; i < DNS_LISTENERS_MAX && server->listeners[i]; i++) {
        const int fd = event_get_fd(server->listeners[i]);

        event_free(server->listeners[i]);
        close(fd);
    }
    free(server);
}
