#include "datapath/connections.h"

#include <netinet/in.h>

#include "base/snapshot.h"
#include "datapath/cgroup.h"

static int list_all(void *list, const void *context)
{
    const struct socket_scope *scope = context;
    const struct kernel *kernel = &scope->slot->tables->kernel;
    const int result = sockets_list(kernel, scope->netns, IPPROTO_TCP, list);

    return result < 0 ? result : sockets_list(kernel, scope->netns, IPPROTO_UDP, list);
}

static void clear_all(void *list)
{
    socket_list_clear(list);
}

static int collect_cgroup(int cgroup, void *ids)
{
    ids_add(ids, cgroup_id(cgroup));
    return 0;
}

static void pick_own(const struct socket_scope *scope, const struct socket_list *all,
                     struct socket_list *own)
{
    CLEANUP(ids_clear) struct ids cgroups = {0};

    cgroup_walk(scope->cgroup, collect_cgroup, &cgroups);
    ids_sort(&cgroups);
    for (size_t i = 0; i < all->count; i++) {
        const struct open_socket *socket = &all->items[i];
        const bool is_marked = socket->state.sandbox == scope->slot->ref.id;

        if (is_marked ? socket->state.role == ROLE_RESOLVER
                      : !ids_contain(&cgroups, socket->cgroup_id))
            continue;
        APPEND(own->items, own->count, *socket);
        if (!is_marked)
            own->items[own->count - 1].state = (struct socket_state){.role = ROLE_OLD};
    }
}

/* A lockdown of a thousand sandboxes in the host's namespace lists its sockets once. */
int connections_list(const struct socket_scope *scope, uint64_t since_ns, struct socket_list *list)
{
    static struct socket_list hosts;
    static struct snapshot shared = {.take = list_all, .clear = clear_all, .data = &hosts};
    CLEANUP(socket_list_clear) struct socket_list its = {0};
    const bool is_hosts = scope->slot->pinned->host_network;

    if (scope->netns < 0)
        return 0;

    const int result =
        is_hosts ? snapshot_lock(&shared, since_ns, scope) : OFF_LOOP(list_all(&its, scope));
    OFF_LOOP(pick_own(scope, is_hosts ? &hosts : &its, list));
    if (is_hosts)
        snapshot_unlock(&shared);
    return result;
}

struct destination connections_destination(const struct open_socket *socket)
{
    const struct socket_state *state = &socket->state;

    return state->role == ROLE_CLIENT && !state->by_header ? state->orig_dst : socket->peer;
}

static bool ends_equal(const struct destination *a, const struct destination *b)
{
    return a->protocol == b->protocol && a->port == b->port &&
           address_equal(&a->address, &b->address);
}

/* Whether the socket would take a connection to this local address and port. */
static bool listens_at(const struct open_socket *socket, const struct destination *end)
{
    const struct address *bound = &socket->local.address;
    const struct address any4 = address_from_v4(INADDR_ANY), any = {0};

    return socket->listens && socket->local.port == end->port &&
           (address_equal(bound, &end->address) || address_equal(bound, &any) ||
            (address_equal(bound, &any4) && address_is_v4(&end->address)));
}

/* As the packet hook decides it: the sandbox listens where the connection has its local end. */
static bool was_accepted(const struct socket_list *listening, const struct open_socket *socket)
{
    for (size_t i = 0; i < listening->count && socket->state.role == ROLE_OLD; i++)
        if (listens_at(&listening->items[i], &socket->local))
            return true;
    return socket->state.role == ROLE_SERVER;
}

static bool has_own_peer(const struct slot *slot, const struct socket_list *sockets,
                         const struct open_socket *socket)
{
    const struct destination *peer = &socket->peer;

    if (!slot_is_local_address(slot, &peer->address))
        return false;
    if (peer->port == slot->pinned->dns_port)
        return true;
    for (size_t i = 0; i < sockets->count; i++) {
        const struct open_socket *other = &sockets->items[i];

        /* A sidecar's client believes that it is connected to another host. */
        if (listens_at(other, peer) || (ends_equal(&other->local, peer) &&
                                        (ends_equal(&other->peer, &socket->local) ||
                                         (socket->state.role != ROLE_CLIENT &&
                                          !slot_is_local_address(slot, &other->peer.address)))))
            return true;
    }
    return false;
}

static void cut_denied(const struct socket_scope *scope, const struct socket_list *sockets,
                       struct cut_connections *cut)
{
    CLEANUP(socket_list_clear) struct socket_list listening = {0};

    for (size_t i = 0; i < sockets->count; i++)
        if (sockets->items[i].listens)
            APPEND(listening.items, listening.count, sockets->items[i]);

    /* A UDP socket has no connection to end: its next send fails at once. */
    for (size_t i = 0; i < sockets->count; i++) {
        const struct open_socket *socket = &sockets->items[i];
        const struct destination to = connections_destination(socket);

        if (to.protocol != IPPROTO_TCP || !socket->peer.port)
            continue;

        struct probe probe = {.sandbox = scope->slot->ref,
                              .destination = to,
                              .conn = socket->state.conn,
                              .inbound = was_accepted(&listening, socket)};
        probe.conn.admitted = true;

        const int reason = kernel_probe(&scope->slot->tables->kernel, &probe);
        if (reason <= REASON_OK || has_own_peer(scope->slot, sockets, socket))
            continue;
        sockets_destroy(scope->netns, socket);
        APPEND(cut->items, cut->count,
               (struct cut_connection){to, socket->local, socket->state.process, reason});
    }
}

int connections_cut(const struct socket_scope *scope, uint64_t since_ns,
                    struct cut_connections *cut)
{
    CLEANUP(socket_list_clear) struct socket_list sockets = {0};
    const int result = connections_list(scope, since_ns, &sockets);

    if (result < 0)
        return result;
    if (sockets.count)
        OFF_LOOP(cut_denied(scope, &sockets, cut));
    return (int)cut->count;
}

void connections_end(const struct socket_scope *scope, uint64_t since_ns, const struct ids *cookies)
{
    CLEANUP(socket_list_clear) struct socket_list sockets = {0};

    connections_list(scope, since_ns, &sockets);
    task_leave_loop();
    ids_sort(cookies);
    for (size_t i = 0; i < sockets.count; i++)
        if (ids_contain(cookies, sockets.items[i].cookie))
            sockets_destroy(scope->netns, &sockets.items[i]);
    task_enter_loop();
}
