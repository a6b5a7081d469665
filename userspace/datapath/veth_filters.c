#include "datapath/veth_filters.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/netns.h"
#include "base/task.h"
#include "base/timer.h"
#include "datapath/links.h"
#include "datapath/tc.h"
#include "loopback_guard.h"

/* Engines delete a stopped container's veth within this time, which spares us the slow detach. */
#define COLLECT_DELAY_NS NS_PER_SECOND

/* Sandboxes that share a namespace share its veths' filters. */
static struct veth_filters *by_slot[MAX_SANDBOXES];
/* Keeps a filter from being removed just as a sandbox comes to rely on it. */
static struct task_lock lock;

static struct tc_hook veth_hook(uint32_t ifindex)
{
    return (struct tc_hook){.netns = NETNS_OWN, .ifindex = ifindex, .program = PROGRAM_VETH};
}

static struct tc_hook loopback_hook(const struct veth_filters *filters)
{
    return (struct tc_hook){
        .netns = filters->netns,
        .ifindex = LOOPBACK_IFINDEX,
        .program = PROGRAM_LOOPBACK,
        .class_id = (uint16_t)filters->slot->ref.slot,
    };
}

static struct tc_hook stamp_hook(const struct veth_filters *filters, uint32_t ifindex)
{
    struct tc_hook hook = loopback_hook(filters);

    hook.ifindex = ifindex;
    hook.egress = true;
    hook.program = PROGRAM_STAMP;
    return hook;
}

/* A netkit pair is guarded as a veth is, and only tc.c tells them apart. */
static bool is_veth(const struct link *link)
{
    return strcmp(link->kind, "veth") == 0 || strcmp(link->kind, "netkit") == 0;
}

/* `host` is the number that the link's namespace has for the daemon's. */
static bool ends_at_host(const struct link *link, int host)
{
    return is_veth(link) && host >= 0 && link->peer_netns == host;
}

static bool has_veth(const struct veth_filters *filters, uint32_t ifindex)
{
    for (size_t i = 0; filters && i < filters->count; i++)
        if (filters->veths[i] == ifindex)
            return true;
    return false;
}

static int name_slot(const struct slot *slot, uint32_t ifindex)
{
    return bpf_map_update_elem(slot->tables->kernel.maps[MAP_VETHS], &ifindex, &slot->ref, BPF_ANY);
}

static bool is_needed(const struct kernel *kernel, uint32_t ifindex)
{
    struct sandbox_ref ref = {0};
    char name[IF_NAMESIZE];

    bpf_map_lookup_elem(kernel->maps[MAP_VETHS], &ifindex, &ref);

    const struct veth_filters *named = by_slot[ref.slot % MAX_SANDBOXES];
    if (named && named->slot->ref.id == ref.id &&
        (has_veth(named, ifindex) || (named->netns < 0 && if_indextoname(ifindex, name))))
        return true;
    for (size_t i = 0; i < MAX_SANDBOXES; i++) {
        if (has_veth(by_slot[i], ifindex)) {
            name_slot(by_slot[i]->slot, ifindex);
            return true;
        }
    }
    return false;
}

static void collect_from(const struct kernel *kernel, const uint32_t *veths, size_t count)
{
    for (size_t i = 0; i < count; i++, task_yield()) {
        const struct tc_hook hook = veth_hook(veths[i]);

        task_lock(&lock);
        if (!is_needed(kernel, veths[i]) && OFF_LOOP(tc_detach(kernel, &hook)) == 0)
            bpf_map_delete_elem(kernel->maps[MAP_VETHS], &veths[i]);
        task_unlock(&lock);
    }
}

void veth_filters_collect(struct tables *tables)
{
    size_t count;
    AUTO_FREE uint32_t *veths =
        OFF_LOOP(kernel_keys(&tables->kernel, MAP_VETHS, sizeof(uint32_t), &count));

    collect_from(&tables->kernel, veths, count);
}

static void collect(void *tables)
{
    veth_filters_collect(tables);
}

void veth_filters_collect_later(struct tables *tables)
{
    static struct timer timer = {.run = collect, .in_task = true};

    timer.context = tables;
    timer_start(&timer, COLLECT_DELAY_NS);
}

void veth_filters_open(struct veth_filters *filters, const struct slot *slot)
{
    *filters = (struct veth_filters){.slot = slot, .netns = -1};
    by_slot[slot->ref.slot] = filters;
}

/* The entry comes first and goes last, so the map lists every filter that there is. */
static int filter_veth(const struct veth_filters *filters, const struct link *link, bool must_hold,
                       struct error *error)
{
    const struct slot *slot = filters->slot;
    const struct tc_hook stamp = stamp_hook(filters, link->index), hook = veth_hook(link->peer);
    int result = name_slot(slot, link->peer);

    /* With no stamps the host's end only drops more, and gap_of() says so. */
    if (result == 0)
        tc_attach(&slot->tables->kernel, &stamp);
    if (result == 0)
        result = tc_attach(&slot->tables->kernel, &hook);
    if (result == 0 || result == -ENODEV)
        return result;

    const bool is_down = must_hold && tc_standing(&slot->tables->kernel, &hook) == TC_ABSENT &&
                         links_set_down(link->peer) == 0;
    return error_errno(error, result, "cannot guard the host's end of %s%s", link->name,
                       is_down ? ", so that end is now down" : "");
}

/* Fills in the veths of `now`, and leaves `filters` alone. */
static int filter_veths(const struct veth_filters *filters, const struct link_list *links,
                        bool must_hold, struct veth_filters *now, struct error *error)
{
    const int host = links_own_netns_id(filters->netns);
    int result = 0;

    if (host < 0 && host != -ENOENT)
        return error_errno(error, host, "cannot tell where the namespace's veths end");
    for (size_t i = 0; i < links->count; i++) {
        const struct link *link = &links->items[i];

        if (!ends_at_host(link, host))
            continue;

        const int filtered =
            has_veth(filters, link->peer) ? 0 : filter_veth(filters, link, must_hold, error);
        if (filtered == 0)
            APPEND(now->veths, now->count, link->peer);
        else if (filtered != -ENODEV)
            result = filtered;
    }
    return result;
}

int veth_filters_update(struct veth_filters *filters, int netns, bool must_hold,
                        struct error *error)
{
    CLEANUP(link_list_clear) struct link_list links = {0};
    struct veth_filters now = {0};
    int result = OFF_LOOP(links_list(netns, &links));

    if (result < 0)
        return error_errno(error, result, "cannot list the namespace's interfaces");
    task_lock(&lock);
    filters->netns = netns;
    result = OFF_LOOP(filter_veths(filters, &links, must_hold, &now, error));
    /* After a failure it may have missed some that are still there. */
    for (size_t i = 0; i < filters->count; i++) {
        if (has_veth(&now, filters->veths[i]))
            continue;
        if (result < 0)
            APPEND(now.veths, now.count, filters->veths[i]);
        veth_filters_collect_later(filters->slot->tables);
    }
    free(TAKE(filters->veths, now.veths));
    filters->count = now.count;
    task_unlock(&lock);
    if (result < 0 || filters->on_loopback)
        return result;

    struct tc_hook loopback = loopback_hook(filters);
    const struct tc_hook stamp = stamp_hook(filters, LOOPBACK_IFINDEX);

    /* With no stamps the guard goes by addresses, and drops a sidecar's replies. */
    if (OFF_LOOP(tc_attach(&filters->slot->tables->kernel, &stamp)) == 0)
        loopback.class_flags = LOOPBACK_IS_STAMPED;
    result = OFF_LOOP(tc_attach(&filters->slot->tables->kernel, &loopback));
    filters->on_loopback = result == 0;
    return result < 0 ? error_errno(error, result, "cannot guard the namespace's loopback") : 0;
}

static int detach_inside(const struct veth_filters *filters)
{
    CLEANUP(link_list_clear) struct link_list links = {0};
    const struct kernel *kernel = &filters->slot->tables->kernel;
    const struct tc_hook loopback = loopback_hook(filters);

    /* The guard first, since it relies on the stamps. */
    const int result = tc_detach(kernel, &loopback);

    links_list(filters->netns, &links);
    for (size_t i = 0; i < links.count; i++) {
        const struct tc_hook stamp = stamp_hook(filters, links.items[i].index);

        if (is_veth(&links.items[i]) || (links.items[i].index == LOOPBACK_IFINDEX && result == 0))
            tc_detach(kernel, &stamp);
    }
    return result;
}

void veth_filters_leave(struct veth_filters *filters, bool keeps_filters)
{
    if (filters->netns >= 0 && !keeps_filters)
        OFF_LOOP(detach_inside(filters));
    free(filters->veths);
    *filters = (struct veth_filters){.slot = filters->slot, .netns = -1};
    veth_filters_collect_later(filters->slot->tables);
}

void veth_filters_close(struct veth_filters *filters, bool at_once)
{
    struct tables *tables = filters->slot->tables;
    const bool are_known = filters->netns >= 0;
    AUTO_FREE uint32_t *veths = TAKE_PTR(filters->veths);
    const size_t count = TAKE(filters->count, 0);

    by_slot[filters->slot->ref.slot] = NULL;
    if (filters->slot->pinned->host_network)
        return;
    /* The host's end first, since it relies on the stamps. */
    if (at_once && are_known)
        collect_from(&tables->kernel, veths, count);
    else if (at_once)
        veth_filters_collect(tables);
    veth_filters_leave(filters, false);
}

bool veth_filters_lead_to(const struct slot *slot, int netns)
{
    CLEANUP(link_list_clear) struct link_list links = {0};
    const int map = slot->tables->kernel.maps[MAP_VETHS];
    const int host = links_list(netns, &links) < 0 ? -1 : links_own_netns_id(netns);

    for (size_t i = 0; i < links.count; i++) {
        struct sandbox_ref ref;

        if (ends_at_host(&links.items[i], host) &&
            bpf_map_lookup_elem(map, &links.items[i].peer, &ref) == 0 && ref.id == slot->ref.id)
            return true;
    }
    return false;
}

static const char *gap_of(const struct veth_filters *filters, const struct link *link, int host,
                          bool writes_frames)
{
    const struct kernel *kernel = &filters->slot->tables->kernel;
    const struct tc_hook stamp = stamp_hook(filters, link->index), hook = veth_hook(link->peer);

    if (link->index == LOOPBACK_IFINDEX || !link->is_up || strcmp(link->kind, "dummy") == 0 ||
        (is_veth(link) && link->peer_netns < 0))
        return NULL;
    if (ends_at_host(link, host) && !has_veth(filters, link->peer))
        return "the host's end cannot be guarded, so the daemon keeps it down";
    if (ends_at_host(link, host) && tc_standing(kernel, &stamp) == TC_ABSENT)
        return "its own end lacks the filter that names a frame's sender, so the guard may drop allowed traffic too; remove any ingress qdisc there, and attach again";
    if (!writes_frames)
        return NULL;
    if (!ends_at_host(link, host))
        return "it has no end in the host's network namespace to guard";

    const enum tc_standing standing = tc_standing(kernel, &hook);
    if (standing == TC_ABSENT)
        return "the guard on the host's end has been removed";
    if (standing == TC_BEHIND)
        return "another program runs before the guard on the host's end";
    return NULL;
}

void veth_filters_visit_gaps(const struct veth_filters *filters, bool writes_frames,
                             void (*visit)(const char *interface, const char *why, void *context),
                             void *context)
{
    CLEANUP(link_list_clear) struct link_list links = {0};

    if (filters->slot->pinned->host_network || filters->netns < 0 ||
        links_list(filters->netns, &links) < 0) {
        if (writes_frames && filters->slot->pinned->host_network)
            visit("any interface", "it shares the host's network, so there is no veth to guard",
                  context);
        else if (writes_frames)
            visit("a new interface", "the daemon cannot see its network namespace", context);
        return;
    }

    const int host = links_own_netns_id(filters->netns);
    for (size_t i = 0; i < links.count; i++) {
        const char *why = gap_of(filters, &links.items[i], host, writes_frames);

        if (why)
            visit(links.items[i].name, why, context);
    }
}
