/* The backend of all that lies behind one interface: a VM, or any network stack of its own. */
#include <linux/rtnetlink.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/inet.h"
#include "base/netns.h"
#include "base/snapshot.h"
#include "daemon/backend/backend.h"
#include "datapath/guest.h"
#include "datapath/netlink.h"
#include "datapath/tc.h"

struct interface_backend {
    struct backend common;
    struct guest guest;
    bool is_open;
    struct interface_backend *prev, *next;
};

#define SELF(backend) ((struct interface_backend *)(backend))

/* One watch on the host's links and routes serves all the guests. */
static struct {
    struct mnl_socket *changes;
    struct event *readable;
    uint64_t changed_ns;
    struct interface_backend *list;
    struct route_list routes;
} host;

static int list_routes(void *routes, const void *context)
{
    (void)context;
    return routes_list(routes);
}

static void clear_routes(void *routes)
{
    route_list_clear(routes);
}

static struct snapshot routes = {.take = list_routes, .clear = clear_routes, .data = &host.routes};

static struct kernel *kernel_of(const struct backend *backend)
{
    return &backend->slot->tables->kernel;
}

static struct tc_hook hook_of(const struct backend *backend, enum kernel_program program)
{
    return (struct tc_hook){.netns = NETNS_OWN,
                            .ifindex = SELF(backend)->guest.ifindex,
                            .egress = program == PROGRAM_TO_GUEST,
                            .program = program};
}

static int check_dns_listen(const struct backend *backend, struct error *error)
{
    const struct dns_listen *listen = &backend->config->dns_listen;
    const struct address addresses[] = {listen->v4, listen->v6};

    if (address_is_loopback(&listen->v4) && address_is_loopback(&listen->v6))
        return error_set(error, -EINVAL, "an interface needs a dns_listen");
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        if (!address_is_loopback(&addresses[i]) &&
            !slot_is_host_address(backend->slot, &addresses[i]))
            return error_set(
                error, -EINVAL,
                "%s is not an address of this host: give --dns-listen the host's address on the guest's link",
                inet_format(&addresses[i]).text);
    return 0;
}

/* The host's own way out would lock the host itself in. */
static bool carries_default_route(uint32_t ifindex)
{
    CLEANUP(route_list_clear) struct route_list list = {0};

    routes_list(&list);
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].ifindex == ifindex && route_is_default(&list.items[i]))
            return true;
    return false;
}

static int check_interface(const struct backend *backend, uint32_t ifindex, struct error *error)
{
    const struct tc_hook hook = hook_of(backend, PROGRAM_FROM_GUEST);
    const char *name = backend->config->interface;
    struct link link;

    if (!ifindex || links_get(ifindex, &link) < 0)
        return error_set(error, -ENODEV, "the host has no interface named %s", name);
    if (!link.is_ethernet)
        return error_set(error, -ENOTSUP, "%s carries no Ethernet frames: use a tap or a veth",
                         name);
    if (strcmp(link.kind, "bridge") == 0 || carries_default_route(ifindex))
        return error_set(error, -EINVAL, "%s is %s: name the guest's own tap or veth", name,
                         strcmp(link.kind, "bridge") == 0 ? "a bridge" : "the host's way out");
    if (tc_standing(kernel_of(backend), &hook) != TC_ABSENT)
        return error_set(error, -EEXIST, "%s is in a sandbox already", name);
    return check_dns_listen(backend, error);
}

static void take_interface(struct backend *backend, uint32_t ifindex)
{
    backend->placement->target_id = TARGET_INTERFACE | ifindex;
    SELF(backend)->guest = (struct guest){
        .slot = backend->slot, .dns_listen = &backend->config->dns_listen, .ifindex = ifindex};
}

static int adopt(struct backend *backend, struct error *error)
{
    take_interface(backend, if_nametoindex(backend->config->interface));
    return OFF_LOOP(check_interface(backend, SELF(backend)->guest.ifindex, error));
}

/* When in doubt it exists, and stays enforced. */
static bool is_gone(const struct backend *backend)
{
    struct link link;

    return links_get(SELF(backend)->guest.ifindex, &link) == -ENODEV;
}

static int revive(struct backend *backend, struct error *error)
{
    (void)error;
    take_interface(backend, (uint32_t)backend->placement->target_id);
    backend->is_gone = is_gone(backend);
    return 0;
}

static void locate(const struct backend *backend, struct sandbox_config *config)
{
    char name[IF_NAMESIZE] = "";

    if_indextoname(SELF(backend)->guest.ifindex, name);
    config->interface = xstrdup(name);
}

static int serve_lookups(struct backend *backend, struct error *error)
{
    const struct guest *guest = &SELF(backend)->guest;
    const struct dns_place place = {guest->dns_listen->v4, guest->dns_listen->v6,
                                    guest->device.index, guest->dns_listen->port};

    backend_stop_serving(backend);
    guest_reserve_resolver(guest, false);

    int result =
        dns_listeners_open_at(&place, backend->slot->pinned->dns_port, &backend->listeners, error);
    if (result == 0)
        result = backend_serve(backend, NULL, error);
    if (result < 0)
        return result;
    result = guest_reserve_resolver(guest, true);
    return result < 0 ? error_errno(error, result, "cannot reserve the resolver's port") : 0;
}

/* Follows the interface into and out of a bridge, and the routes that lead to it. */
static int refresh(struct backend *backend, uint64_t since_ns, struct error *error)
{
    struct guest *guest = &SELF(backend)->guest;
    const uint32_t device = guest->device.index;
    int result = OFF_LOOP(guest_find_device(guest));

    if (result == 0) {
        result = snapshot_lock(&routes, since_ns, NULL);
        if (result == 0)
            result = guest_publish(guest, &host.routes);
        snapshot_unlock(&routes);
    }
    if (result < 0)
        return error_errno(error, result, "cannot follow %s", backend->config->interface);
    return guest->device.index == device ? 0 : serve_lookups(backend, error);
}

static void on_host_change(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    netlink_drain(host.changes);
    host.changed_ns = clock_ns(CLOCK_BOOTTIME);
    for (struct interface_backend *each = host.list; each; each = each->next)
        backend_wake(&each->common);
}

static int open_interface(struct backend *backend, struct error *error)
{
    if (!host.changes) {
        host.changes = netlink_open(NETNS_OWN, NETLINK_ROUTE,
                                    RTMGRP_LINK | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE);
        if (!host.changes)
            return error_errno(error, -errno, "cannot follow the host's routes");
        host.readable = event_new(tasks_loop(), mnl_socket_get_fd(host.changes),
                                  EV_READ | EV_PERSIST, on_host_change, NULL);
        event_add(host.readable, NULL);
    }
    SELF(backend)->is_open = true;
    DL_APPEND(host.list, SELF(backend));

    const int result = OFF_LOOP(guest_make_tables(&SELF(backend)->guest));
    if (result < 0)
        return error_errno(error, result, "cannot prepare %s", backend->config->interface);
    return refresh(backend, clock_ns(CLOCK_BOOTTIME), error);
}

static void close_interface(struct backend *backend, bool at_once)
{
    (void)at_once;
    if (!SELF(backend)->is_open)
        return;
    DL_DELETE(host.list, SELF(backend));
    if (!host.list) {
        event_free(host.readable);
        mnl_socket_close(TAKE_PTR(host.changes));
    }
    backend_stop_serving(backend);
    guest_withdraw(&SELF(backend)->guest);
}

/* The guest's own direction comes first and goes last. */
static int attach_programs(const struct backend *backend, struct error *error)
{
    const struct tc_hook from = hook_of(backend, PROGRAM_FROM_GUEST);
    const struct tc_hook to = hook_of(backend, PROGRAM_TO_GUEST);
    int result = kernel_load_guest_programs(kernel_of(backend), error);

    if (result < 0)
        return result;
    result = tc_attach(kernel_of(backend), &from);
    if (result == 0)
        result = tc_attach(kernel_of(backend), &to);
    if (result < 0)
        return error_errno(error, result, "cannot attach the BPF programs to %s",
                           backend->config->interface);
    return 0;
}

static int enforce(struct backend *backend, struct error *error)
{
    return OFF_LOOP(attach_programs(backend, error));
}

static int release(struct backend *backend, struct error *error)
{
    const struct tc_hook from = hook_of(backend, PROGRAM_FROM_GUEST);
    const struct tc_hook to = hook_of(backend, PROGRAM_TO_GUEST);
    const int result =
        OFF_LOOP(tc_detach(kernel_of(backend), &to) ?: tc_detach(kernel_of(backend), &from));

    return result < 0 ? error_errno(error, result, "cannot release %s", backend->config->interface)
                      : 0;
}

static bool tend(struct backend *backend)
{
    struct error error;

    ids_clear(&backend->doomed);
    backend->is_gone = OFF_LOOP(is_gone(backend));
    if (!backend->is_gone && SELF(backend)->is_open &&
        refresh(backend, host.changed_ns, &error) < 0)
        log_message("%s: %s", backend->config->name, error.text);
    return !backend->is_gone;
}

static int list(struct backend *backend, uint64_t since_ns, struct socket_list *sockets)
{
    (void)since_ns;
    OFF_LOOP(guest_list_connections(&SELF(backend)->guest, sockets));
    return 0;
}

/* The programs end each at its next packet, and report it then. */
static int cut(struct backend *backend, uint64_t since_ns, struct cut_connections *ended)
{
    (void)since_ns, (void)ended;
    return OFF_LOOP(guest_count_denied(&SELF(backend)->guest));
}

static void list_layers(const struct backend *backend, struct strings *layers)
{
    (void)backend;
    strings_add(layers, "tc");
}

static void list_gaps(const struct backend *backend, bool all, struct labels *gaps)
{
    const struct guest *guest = &SELF(backend)->guest;
    const struct tc_hook hook = hook_of(backend, PROGRAM_FROM_GUEST);
    const enum tc_standing standing = OFF_LOOP(tc_standing(kernel_of(backend), &hook));

    (void)all;
    if (standing != TC_FIRST)
        labels_set(gaps, "the guest's frames",
                   standing == TC_ABSENT ? "the program on the interface has been removed"
                                         : "another program runs before ours");
    if (guest->device.index && guest->device.index != guest->ifindex)
        labels_set(
            gaps, "neighbours on the same bridge",
            "the guest chooses which of them gets an allowed frame; route to it, or isolate its port");
}

const struct backend_ops interface_backend = {
    .size = sizeof(struct interface_backend),
    .adopt = adopt,
    .revive = revive,
    .locate = locate,
    .open = open_interface,
    .close = close_interface,
    .enforce = enforce,
    .release = release,
    .tend = tend,
    .list = list,
    .cut = cut,
    .list_layers = list_layers,
    .list_gaps = list_gaps,
};
