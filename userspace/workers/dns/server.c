#include "workers/dns/server.h"

#include "base/alloc.h"
#include "workers/dns/connections.h"

#define DATAGRAMS_PER_TURN 16

struct dns_server {
    struct dns_listeners listeners;
    struct event *events[DNS_LISTENER_COUNT];
    struct dns_resolver resolver;
    struct dns_connections connections;
};

/* A sandbox that is at a quota is not read, so its excess waits in its own socket buffers. */
static void update_events(void *context)
{
    struct dns_server *server = context;

    for (enum dns_listener kind = 0; kind < DNS_LISTENER_COUNT; kind++) {
        if (!server->events[kind])
            continue;
        if (dns_listener_is_stream(kind) ? dns_connections_are_full(&server->connections)
                                         : dns_resolver_is_busy(&server->resolver))
            event_del(server->events[kind]);
        else
            event_add(server->events[kind], NULL);
    }
}

static void send_datagram(const struct dns_client *client, const struct dns_query *query,
                          const struct dns_reply *reply, uint32_t ttl)
{
    uint8_t message[DNS_DATAGRAM_MAX];

    if (!query)
        return;

    const size_t size = dns_reply_render(query, reply, ttl, message, query->datagram_limit);

    /* A client that is gone, or that does not read, loses only its own reply. */
    sendto(*(const int *)client->transport, message, size, 0,
           (const struct sockaddr *)&client->peer, client->peer_size);
}

static void on_datagrams(evutil_socket_t fd, short what, void *context)
{
    struct dns_server *server = context;
    int *fds = server->listeners.fds;
    int *listener = &fds[fd == fds[DNS_LISTENER_UDP4] ? DNS_LISTENER_UDP4 : DNS_LISTENER_UDP6];
    uint8_t messages[DATAGRAMS_PER_TURN][DNS_QUERY_MAX];
    struct dns_client clients[DATAGRAMS_PER_TURN];
    struct iovec vectors[DATAGRAMS_PER_TURN];
    struct mmsghdr headers[DATAGRAMS_PER_TURN];

    (void)what;
    for (size_t i = 0; i < DATAGRAMS_PER_TURN; i++) {
        clients[i] = (struct dns_client){.reply = send_datagram, .transport = listener};
        vectors[i] = (struct iovec){.iov_base = messages[i], .iov_len = sizeof(messages[i])};
        headers[i] = (struct mmsghdr){.msg_hdr = {.msg_name = &clients[i].peer,
                                                  .msg_namelen = sizeof(clients[i].peer),
                                                  .msg_iov = &vectors[i],
                                                  .msg_iovlen = 1}};
    }

    const int count = recvmmsg(fd, headers, DATAGRAMS_PER_TURN, MSG_DONTWAIT, NULL);

    for (int i = 0; i < count; i++) {
        clients[i].peer_size = headers[i].msg_hdr.msg_namelen;
        dns_resolver_submit(&server->resolver, &clients[i], messages[i], headers[i].msg_len);
    }
}

static void on_connection(evutil_socket_t fd, short what, void *context)
{
    struct dns_server *server = context;

    (void)what;
    dns_connections_accept(&server->connections, fd);
}

struct dns_server *dns_server_open(struct dns_hub *hub, const struct dns_order *order,
                                   const struct dns_listeners *listeners)
{
    struct dns_server *server = xcalloc(1, sizeof(*server));

    server->listeners = *listeners;
    server->resolver = (struct dns_resolver){
        .hub = hub,
        .sandbox = order->sandbox,
        .follows_host = order->follows_host,
        .on_busy_change = update_events,
        .context = server,
    };
    server->connections = (struct dns_connections){
        .resolver = &server->resolver, .on_change = update_events, .context = server};

    for (enum dns_listener kind = 0; kind < DNS_LISTENER_COUNT; kind++) {
        if (listeners->fds[kind] < 0)
            continue;
        server->events[kind] =
            event_new(hub->loop, listeners->fds[kind], EV_READ | EV_PERSIST,
                      dns_listener_is_stream(kind) ? on_connection : on_datagrams, server);
        if (!server->events[kind] || event_add(server->events[kind], NULL) < 0) {
            dns_server_close(server);
            return NULL;
        }
    }
    return server;
}

void dns_server_flush(struct dns_server *server)
{
    dns_resolver_flush(&server->resolver);
    dns_resolver_reconsider(&server->resolver);
}

void dns_server_close(struct dns_server *server)
{
    dns_connections_clear(&server->connections);
    dns_resolver_clear(&server->resolver);
    for (enum dns_listener kind = 0; kind < DNS_LISTENER_COUNT; kind++)
        if (server->events[kind])
            event_free(server->events[kind]);
    dns_listeners_close(&server->listeners);
    free(server);
}
