#include "sandbox/enforcement/connections.h"

#include <netinet/in.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "datapath/cgroup.h"
#include "sandbox/intake/decisions.h"

/* Listing sockets is slow, so a sandbox gets one pass in each interval. */
#define REAP_INTERVAL_NS (50 * NS_PER_MS)
#define MAX_DOOMED 4096

struct id_list {
    uint64_t *items;
    size_t count;
};

static int compare_ids(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static void ids_sort(const struct id_list *ids)
{
    if (ids->count)
        qsort(ids->items, ids->count, sizeof(*ids->items), compare_ids);
}

static bool ids_contain(const struct id_list *ids, uint64_t id)
{
    return ids->count && bsearch(&id, ids->items, ids->count, sizeof(id), compare_ids);
}

static int collect_cgroup(int cgroup, void *context)
{
    struct id_list *ids = context;

    APPEND(ids->items, ids->count, cgroup_id(cgroup));
    return 0;
}

int connections_list(const struct sandbox *sandbox, struct socket_list *list)
{
    const struct kernel *kernel = &sandbox->all->kernel;
    const int netns = sandbox->network.netns;
    struct id_list cgroups = {0};
    size_t kept = 0;

    if (netns < 0)
        return 0;

    int result = sockets_list(kernel, netns, IPPROTO_TCP, list);
    if (result == 0)
        result = sockets_list(kernel, netns, IPPROTO_UDP, list);

    cgroup_walk(sandbox->cgroup, collect_cgroup, &cgroups);
    ids_sort(&cgroups);
    for (size_t i = 0; i < list->count; i++) {
        struct open_socket *socket = &list->items[i];

        if (socket->state.sandbox != sandbox->ref.id)
            socket->state = (struct socket_state){.role = ROLE_OLD};
        if (socket->state.sandbox ? socket->state.role != ROLE_RESOLVER
                                  : ids_contain(&cgroups, socket->cgroup_id))
            list->items[kept++] = *socket;
    }
    list->count = kept;
    free(cgroups.items);
    return result;
}

struct destination connections_destination(const struct open_socket *socket)
{
    const struct socket_state *state = &socket->state;

    return state->role == ROLE_CLIENT && !state->by_header ? state->asked : socket->peer;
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

static bool has_own_peer(const struct sandbox *sandbox, const struct socket_list *sockets,
                         const struct open_socket *socket)
{
    const struct destination *peer = &socket->peer;

    if (!sandbox_is_local_address(sandbox, &peer->address))
        return false;
    if (address_is_loopback(&peer->address) && peer->port == sandbox->slot->dns_port)
        return true;
    for (size_t i = 0; i < sockets->count; i++) {
        const struct open_socket *other = &sockets->items[i];

        if (listens_at(other, peer) ||
            (ends_equal(&other->local, peer) && ends_equal(&other->peer, &socket->local)))
            return true;
    }
    return false;
}

int connections_cut(struct sandbox *sandbox)
{
    CLEANUP(socket_list_clear) struct socket_list sockets = {0};
    CLEANUP(socket_list_clear) struct socket_list listening = {0};
    const int result = connections_list(sandbox, &sockets);
    int cut = 0;

    if (result < 0)
        return result;
    for (size_t i = 0; i < sockets.count; i++)
        if (sockets.items[i].listens)
            APPEND(listening.items, listening.count, sockets.items[i]);

    /* A UDP socket has no connection to end: its next send fails at once. */
    for (size_t i = 0; i < sockets.count && !sandbox->spec.audit; i++) {
        const struct open_socket *socket = &sockets.items[i];
        const struct destination to = connections_destination(socket);

        if (to.protocol != IPPROTO_TCP || !socket->peer.port)
            continue;

        struct probe probe = {.sandbox = sandbox->ref,
                              .destination = to,
                              .claim = socket->state.claim,
                              .inbound = was_accepted(&listening, socket)};
        probe.claim.admitted = true;

        const int reason = kernel_probe(&sandbox->all->kernel, &probe);
        if (reason <= REASON_OK || has_own_peer(sandbox, &sockets, socket))
            continue;
        sockets_destroy(sandbox->network.netns, socket);
        decisions_report_cut(sandbox, socket, &to, reason);
        cut++;
    }
    return cut;
}

static void on_reap(evutil_socket_t fd, short what, void *context)
{
    struct sandbox *sandbox = context;
    const struct id_list doomed = {sandbox->doomed, sandbox->doomed_count};
    const struct timeval interval = clock_timeval(REAP_INTERVAL_NS);
    CLEANUP(socket_list_clear) struct socket_list sockets = {0};

    (void)fd, (void)what;
    if (!doomed.count)
        return;
    ids_sort(&doomed);
    if (sandbox->network.netns >= 0)
        sockets_list(&sandbox->all->kernel, sandbox->network.netns, IPPROTO_TCP, &sockets);
    for (size_t i = 0; i < sockets.count; i++)
        if (ids_contain(&doomed, sockets.items[i].cookie))
            sockets_destroy(sandbox->network.netns, &sockets.items[i]);
    free(TAKE_PTR(sandbox->doomed));
    sandbox->doomed_count = 0;
    evtimer_add(sandbox->reaper, &interval);
}

void connections_doom(struct sandbox *sandbox, uint64_t cookie)
{
    if (sandbox->doomed_count < MAX_DOOMED)
        APPEND(sandbox->doomed, sandbox->doomed_count, cookie);
    if (!sandbox->reaper)
        sandbox->reaper = evtimer_new(sandbox->all->loop, on_reap, sandbox);
    if (!evtimer_pending(sandbox->reaper, NULL))
        evtimer_add(sandbox->reaper, &(struct timeval){0});
}
