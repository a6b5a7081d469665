/* A sandbox that is all that lies behind one interface: a VM, or any network stack of its own. */
#include <linux/rtnetlink.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "base/netns.h"
#include "datapath/netlink.h"
#include "datapath/tc.h"
#include "sandbox/enforcement/coverage.h"
#include "sandbox/enforcement/guest.h"
#include "sandbox/enforcement/network.h"
#include "sandbox/enforcement/target.h"
#include "sandbox/enforcement/watch.h"

/* One for all the guests. */
struct route_watch {
    struct mnl_socket *changes;
    struct event *readable;
    size_t users;
};

static struct tc_hook hook_of(const struct sandbox *sandbox, enum kernel_program program)
{
    return (struct tc_hook){.netns = NETNS_OWN,
                            .ifindex = guest_ifindex(sandbox),
                            .egress = program == PROGRAM_TO_GUEST,
                            .program = program};
}

static int check_dns_listen(const struct sandbox *sandbox, struct error *error)
{
    const struct dns_place *place = &sandbox->spec.dns_listen;
    const struct address addresses[] = {place->v4, place->v6};

    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        if (!address_is_loopback(&addresses[i]) &&
            !locals_contain(sandbox->all->host_addresses, &addresses[i]))
            return error_set(
                error, -EADDRNOTAVAIL,
                "%s is not an address of this host: give --dns-listen the host's address on the guest's link",
                inet_format(&addresses[i]).text);
    return 0;
}

/* The host's own way out would lock the host itself in. */
static bool carries_default_route(uint32_t ifindex)
{
    CLEANUP(route_list_clear) struct route_list routes = {0};

    routes_list(&routes);
    for (size_t i = 0; i < routes.count; i++)
        if (routes.items[i].ifindex == ifindex && route_is_default(&routes.items[i]))
            return true;
    return false;
}

static int adopt(struct sandbox *sandbox, struct error *error)
{
    const char *name = sandbox->spec.interface;
    const uint32_t ifindex = if_nametoindex(name);
    struct link link;

    if (!ifindex || links_get(ifindex, &link) < 0)
        return error_set(error, -ENODEV, "the host has no interface named %s", name);
    if (!link.is_ethernet)
        return error_set(error, -ENOTSUP, "%s carries no Ethernet frames: use a tap or a veth",
                         name);
    if (strcmp(link.kind, "bridge") == 0 || carries_default_route(ifindex))
        return error_set(error, -EINVAL, "%s is %s: name the guest's own tap or veth", name,
                         strcmp(link.kind, "bridge") == 0 ? "a bridge" : "the host's way out");

    sandbox->target_id = TARGET_INTERFACE | ifindex;

    const struct tc_hook hook = hook_of(sandbox, PROGRAM_FROM_GUEST);
    if (tc_standing(&sandbox->all->kernel, &hook) != TC_ABSENT)
        return error_set(error, -EEXIST, "%s is in a sandbox already", name);
    return check_dns_listen(sandbox, error);
}

/* The index is all that there is to find. */
static int revive(struct sandbox *sandbox, struct error *error)
{
    (void)sandbox, (void)error;
    return 0;
}

static json_t *locate(const struct sandbox *sandbox)
{
    char name[IF_NAMESIZE] = "";

    if_indextoname(guest_ifindex(sandbox), name);
    return json_pack("{s:s}", "interface", name);
}

/* When in doubt it exists, and stays enforced. */
static bool exists(const struct sandbox *sandbox)
{
    struct link link;

    return links_get(guest_ifindex(sandbox), &link) != -ENODEV;
}

static int serve_lookups(struct sandbox *sandbox, struct error *error)
{
    struct dns_place place = sandbox->spec.dns_listen;

    network_close(sandbox);
    guest_reserve_resolver(sandbox, false);
    place.ifindex = sandbox->guest->device.index;

    int result =
        dns_listeners_open_at(&place, sandbox->slot->dns_port, &sandbox->network.listeners, error);
    if (result == 0)
        result = network_serve_lookups(sandbox, error);
    if (result < 0)
        return result;
    result = guest_reserve_resolver(sandbox, true);
    return result < 0 ? error_errno(error, result, "cannot reserve the resolver's port") : 0;
}

/* Follows the interface into and out of a bridge, and the routes that lead to it. */
static int refresh(struct sandbox *sandbox, const struct route_list *routes, struct error *error)
{
    const uint32_t device = sandbox->guest->device.index;
    int result = guest_find_device(sandbox);

    if (result == 0)
        result = guest_publish(sandbox, routes);
    if (result < 0)
        return error_errno(error, result, "cannot follow %s", sandbox->spec.interface);
    return sandbox->guest->device.index == device ? 0 : serve_lookups(sandbox, error);
}

static void on_route_change(evutil_socket_t fd, short what, void *context)
{
    struct sandboxes *all = context;
    CLEANUP(route_list_clear) struct route_list routes = {0};
    struct error error;

    (void)fd, (void)what;
    netlink_drain(all->route_watch->changes);
    watch_check_all(all);
    if (routes_list(&routes) < 0) {
        log_message("cannot read the host's routes");
        return;
    }
    for (struct sandbox *sandbox = all->list; sandbox; sandbox = sandbox->next)
        if (sandbox->guest && refresh(sandbox, &routes, &error) < 0)
            log_message("%s: %s", sandbox->spec.name, error.text);
}

/* Idempotent. A sandbox has its `guest` for as long as it is watched. */
static int watch(struct sandbox *sandbox, struct error *error)
{
    struct sandboxes *all = sandbox->all;

    if (!all->route_watch) {
        struct mnl_socket *changes = netlink_open(
            NETNS_OWN, NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE);
        if (!changes)
            return error_errno(error, -errno, "cannot follow the host's routes");

        all->route_watch = xcalloc(1, sizeof(*all->route_watch));
        all->route_watch->changes = changes;
        all->route_watch->readable = event_new(all->loop, mnl_socket_get_fd(changes),
                                               EV_READ | EV_PERSIST, on_route_change, all);
        event_add(all->route_watch->readable, NULL);
    }
    if (!sandbox->guest) {
        sandbox->guest = xcalloc(1, sizeof(*sandbox->guest));
        all->route_watch->users++;
    }
    return 0;
}

static int open_guest(struct sandbox *sandbox, struct error *error)
{
    CLEANUP(route_list_clear) struct route_list routes = {0};
    int result = watch(sandbox, error);

    if (result < 0)
        return result;
    result = guest_make_tables(sandbox);
    if (result == 0)
        result = routes_list(&routes);
    if (result < 0)
        return error_errno(error, result, "cannot prepare %s", sandbox->spec.interface);
    return refresh(sandbox, &routes, error);
}

static void close_guest(struct sandbox *sandbox)
{
    struct sandboxes *all = sandbox->all;

    if (!sandbox->guest)
        return;
    network_close(sandbox);
    guest_withdraw(sandbox);
    free(TAKE_PTR(sandbox->guest));
    if (--all->route_watch->users > 0)
        return;
    event_free(all->route_watch->readable);
    mnl_socket_close(all->route_watch->changes);
    free(TAKE_PTR(all->route_watch));
}

/* The guest's own direction comes first and goes last. */
static int enforce(struct sandbox *sandbox, struct error *error)
{
    const struct tc_hook from = hook_of(sandbox, PROGRAM_FROM_GUEST);
    const struct tc_hook to = hook_of(sandbox, PROGRAM_TO_GUEST);
    int result = kernel_load_guest_programs(&sandbox->all->kernel, error);

    if (result < 0)
        return result;
    result = tc_attach(&sandbox->all->kernel, &from);
    if (result == 0)
        result = tc_attach(&sandbox->all->kernel, &to);
    if (result < 0)
        return error_errno(error, result, "cannot attach the BPF programs to %s",
                           sandbox->spec.interface);
    return 0;
}

static int release(struct sandbox *sandbox, struct error *error)
{
    const struct tc_hook from = hook_of(sandbox, PROGRAM_FROM_GUEST);
    const struct tc_hook to = hook_of(sandbox, PROGRAM_TO_GUEST);
    int result = tc_detach(&sandbox->all->kernel, &to);

    if (result == 0)
        result = tc_detach(&sandbox->all->kernel, &from);
    return result < 0 ? error_errno(error, result, "cannot release %s", sandbox->spec.interface)
                      : 0;
}

static json_t *layers(const struct sandbox *sandbox)
{
    return json_pack("[s*, s]", sandbox->network.lookups ? "dns" : NULL, "tc");
}

static json_t *gaps(const struct sandbox *sandbox)
{
    const struct tc_hook hook = hook_of(sandbox, PROGRAM_FROM_GUEST);
    const enum tc_standing standing = tc_standing(&sandbox->all->kernel, &hook);
    json_t *list = json_array();

    if (standing != TC_FIRST)
        coverage_add_gap(list, "the guest's frames",
                         standing == TC_ABSENT ? "the program on the interface has been removed"
                                               : "another program runs before ours");
    if (sandbox->guest && sandbox->guest->device.index != guest_ifindex(sandbox))
        coverage_add_gap(
            list, "neighbours on the same bridge",
            "the guest chooses which of them gets an allowed frame; route to it, or isolate its port");
    return list;
}

/* Connections from before the attach cannot be counted. They are judged at their next packet. */
static void settle(struct sandbox *sandbox, json_t *result)
{
    AUTO_JSON json_t *found = gaps(sandbox);

    json_object_set_new(result, "warnings", coverage_as_warnings(found));
}

const struct target target_interface = {
    .adopt = adopt,
    .revive = revive,
    .locate = locate,
    .exists = exists,
    .watch = watch,
    .open = open_guest,
    .close = close_guest,
    .enforce = enforce,
    .release = release,
    .cut = guest_count_cut,
    .layers = layers,
    .gaps = gaps,
    .settle = settle,
};
