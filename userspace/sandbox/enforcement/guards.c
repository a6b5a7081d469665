#include "sandbox/enforcement/guards.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/netns.h"
#include "datapath/links.h"
#include "datapath/tc.h"

/* Engines delete a stopped container's veth within this time, which spares us the slow detach. */
#define COLLECT_DELAY_SECONDS 1

static struct tc_hook veth_hook(uint32_t ifindex)
{
    return (struct tc_hook){.netns = NETNS_OWN, .ifindex = ifindex, .program = PROGRAM_VETH};
}

static struct tc_hook loopback_hook(const struct sandbox *sandbox)
{
    return (struct tc_hook){
        .netns = sandbox->network.netns,
        .ifindex = LOOPBACK_IFINDEX,
        .program = PROGRAM_LOOPBACK,
        .class_id = (uint16_t)sandbox->ref.slot,
    };
}

static bool is_veth(const struct link *link)
{
    return strcmp(link->kind, "veth") == 0;
}

/* `host` is the number that the link's namespace has for the daemon's. */
static bool ends_at_host(const struct link *link, int host)
{
    return is_veth(link) && host >= 0 && link->peer_netns == host;
}

static bool claims(const struct sandbox *sandbox, uint32_t ifindex)
{
    for (size_t i = 0; i < sandbox->network.veth_count; i++)
        if (sandbox->network.veths[i] == ifindex)
            return true;
    return false;
}

static void on_collect(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    guards_collect(context);
}

static void collect_later(struct sandboxes *all)
{
    if (!all->guard_collector)
        all->guard_collector = evtimer_new(all->loop, on_collect, all);
    if (!evtimer_pending(all->guard_collector, NULL))
        evtimer_add(all->guard_collector, &(struct timeval){.tv_sec = COLLECT_DELAY_SECONDS});
}

/* The entry comes first and goes last, so the map lists every guard that there is. */
static int guard_veth(const struct sandbox *sandbox, uint32_t ifindex)
{
    const struct kernel *kernel = &sandbox->all->kernel;
    const struct tc_hook hook = veth_hook(ifindex);
    const int result =
        bpf_map_update_elem(kernel->maps[MAP_VETHS], &ifindex, &sandbox->ref, BPF_ANY);

    return result < 0 ? result : tc_attach(kernel, &hook);
}

int guards_update(struct sandbox *sandbox, struct error *error)
{
    struct sandbox_network *network = &sandbox->network;
    CLEANUP(link_list_clear) struct link_list links = {0};
    const struct tc_hook loopback = loopback_hook(sandbox);
    uint32_t *veths = NULL;
    size_t count = 0, kept = 0;

    int result = links_list(network->netns, &links);
    if (result < 0)
        return error_errno(error, result, "cannot list the namespace's interfaces");

    const int host = links_own_netns_id(network->netns);
    for (size_t i = 0; i < links.count; i++) {
        const struct link *link = &links.items[i];
        if (!ends_at_host(link, host))
            continue;

        const bool known = claims(sandbox, link->peer);
        const int guarded = known ? 0 : guard_veth(sandbox, link->peer);

        kept += known;
        if (guarded == 0)
            APPEND(veths, count, link->peer);
        else if (guarded != -ENODEV)
            result = error_errno(error, guarded, "cannot guard the host's end of %s", link->name);
    }
    if (kept < network->veth_count || result < 0)
        collect_later(sandbox->all);
    free(network->veths);
    network->veths = veths;
    network->veth_count = count;
    if (result < 0 || network->guards_loopback)
        return result;

    result = tc_attach(&sandbox->all->kernel, &loopback);
    network->guards_loopback = result == 0;
    return result < 0 ? error_errno(error, result, "cannot guard the namespace's loopback") : 0;
}

void guards_release(struct sandbox *sandbox)
{
    struct sandbox_network *network = &sandbox->network;
    const struct tc_hook loopback = loopback_hook(sandbox);

    if (!sandbox->all->tables.closing) {
        if (network->guards_loopback)
            tc_detach(&sandbox->all->kernel, &loopback);
        if (network->veth_count)
            collect_later(sandbox->all);
    }
    network->guards_loopback = false;
    network->veth_count = 0;
    free(TAKE_PTR(network->veths));
}

/* A sandbox whose namespace could not be reopened keeps the guards that it had. */
static const struct sandbox *claimant(const struct sandboxes *all, uint32_t ifindex)
{
    struct sandbox_ref ref = {0};

    bpf_map_lookup_elem(all->kernel.maps[MAP_VETHS], &ifindex, &ref);

    const struct sandbox *named = all->by_slot[ref.slot % MAX_SANDBOXES];
    char name[IF_NAMESIZE];

    if (named && named->ref.id == ref.id &&
        (claims(named, ifindex) || (named->network.netns < 0 && if_indextoname(ifindex, name))))
        return named;
    for (const struct sandbox *other = all->list; other; other = other->next)
        if (claims(other, ifindex) && guard_veth(other, ifindex) == 0)
            return other;
    return NULL;
}

void guards_collect_from(struct sandboxes *all, const uint32_t *veths, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct tc_hook hook = veth_hook(veths[i]);

        if (!claimant(all, veths[i]) && tc_detach(&all->kernel, &hook) == 0)
            bpf_map_delete_elem(all->kernel.maps[MAP_VETHS], &veths[i]);
    }
}

void guards_collect(struct sandboxes *all)
{
    size_t count;
    AUTO_FREE uint32_t *veths = kernel_keys(&all->kernel, MAP_VETHS, sizeof(*veths), &count);

    guards_collect_from(all, veths, count);
}

bool guards_lead_to(const struct sandbox *sandbox, int netns)
{
    CLEANUP(link_list_clear) struct link_list links = {0};
    const int map = sandbox->all->kernel.maps[MAP_VETHS];
    const int host = links_list(netns, &links) < 0 ? -1 : links_own_netns_id(netns);

    for (size_t i = 0; i < links.count; i++) {
        struct sandbox_ref ref;

        if (ends_at_host(&links.items[i], host) &&
            bpf_map_lookup_elem(map, &links.items[i].peer, &ref) == 0 && ref.id == sandbox->ref.id)
            return true;
    }
    return false;
}

static const char *gap_of(const struct sandbox *sandbox, const struct link *link, int host,
                          bool writes_frames)
{
    const struct tc_hook hook = veth_hook(link->peer);

    if (link->index == LOOPBACK_IFINDEX || !link->is_up || strcmp(link->kind, "dummy") == 0 ||
        (is_veth(link) && link->peer_netns < 0))
        return NULL;
    if (ends_at_host(link, host) && links_has_gro(link->peer))
        return "GRO or XDP on the host's end hides the sender from the guard, which may then drop allowed traffic too; turn it off";
    if (!writes_frames)
        return NULL;
    if (!ends_at_host(link, host))
        return "it has no end in the host's network namespace to guard";

    const enum tc_standing standing = tc_standing(&sandbox->all->kernel, &hook);
    if (standing == TC_ABSENT)
        return "the guard on the host's end has been removed";
    if (standing == TC_BEHIND)
        return "another program runs before the guard on the host's end";
    return NULL;
}

void guards_visit_gaps(const struct sandbox *sandbox, bool writes_frames,
                       void (*visit)(const char *interface, const char *why, void *context),
                       void *context)
{
    CLEANUP(link_list_clear) struct link_list links = {0};
    const int netns = sandbox->network.netns;

    if (!writes_frames && !sandbox->network.veth_count)
        return;
    if (sandbox->slot->host_network) {
        visit("any interface", "it shares the host's network, so there is no veth to guard",
              context);
        return;
    }
    if (netns < 0 || links_list(netns, &links) < 0) {
        visit("a new interface", "the daemon cannot see its network namespace", context);
        return;
    }

    const int host = links_own_netns_id(netns);
    for (size_t i = 0; i < links.count; i++) {
        const char *why = gap_of(sandbox, &links.items[i], host, writes_frames);

        if (why)
            visit(links.items[i].name, why, context);
    }
}
