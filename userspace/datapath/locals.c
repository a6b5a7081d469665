#include "datapath/locals.h"

#include <bpf/bpf.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "datapath/netlink.h"
#include "datapath/route_sources.h"

static const struct timeval retry_delay = {.tv_sec = 1};

struct locals {
    int map;
    int netns;
    uint32_t scope;
    uint32_t epoch;
    struct mnl_socket *changes;
    struct event *readable;
    void (*changed)(void *context);
    void *context;
    struct route_sources *sources;
    struct address_list known; /* sorted */
    bool incomplete;           /* the map lacks some of `known` */
};

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct address));
}

void address_list_sort(struct address_list *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof(*list->items), compare_addresses);
}

void address_list_clear(struct address_list *list)
{
    free(list->items);
    *list = (struct address_list){0};
}

bool address_list_contains(const struct address_list *list, const struct address *address)
{
    return list->count &&
           bsearch(address, list->items, list->count, sizeof(*address), compare_addresses);
}

static int collect_address(const struct nlmsghdr *message, void *context)
{
    struct address_list *list = context;
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    const struct nlattr *attribute, *own = NULL;

    /* On a point-to-point link IFA_ADDRESS is the peer's. */
    mnl_attr_for_each(attribute, message, sizeof(*header)) {
        const uint16_t type = mnl_attr_get_type(attribute);

        if (type == IFA_LOCAL || (type == IFA_ADDRESS && !own))
            own = attribute;
    }
    if (own && (header->ifa_family == AF_INET || header->ifa_family == AF_INET6)) {
        const struct address address =
            inet_from_bytes(header->ifa_family, mnl_attr_get_payload(own));

        if (!address_is_loopback(&address))
            APPEND(list->items, list->count, address);
    }
    return MNL_CB_OK;
}

int locals_list(int netns, struct address_list *list)
{
    int result = -EINTR;

    for (int i = 0; i < NETLINK_DUMP_ATTEMPTS && result == -EINTR; i++) {
        address_list_clear(list);
        result = netlink_dump(netns, RTM_GETADDR, sizeof(struct ifaddrmsg), collect_address, list);
    }
    return result;
}

static void forget_except(const struct locals *locals, const struct address_list *kept)
{
    for (size_t i = 0; i < locals->known.count; i++) {
        const struct local_key key = {locals->scope, locals->known.items[i]};

        if (!address_list_contains(kept, &key.address))
            bpf_map_delete_elem(locals->map, &key);
    }
}

static int synchronize(struct locals *locals)
{
    const size_t limit = locals->scope == HOST_SCOPE ? MAX_HOST_ADDRESSES : MAX_SANDBOX_ADDRESSES;
    struct address_list now = {0};
    int result = locals_list(locals->netns, &now);

    if (result < 0) {
        free(now.items);
        return result;
    }
    if (now.count > limit)
        now.count = limit;
    address_list_sort(&now);

    forget_except(locals, &now);
    for (size_t i = 0; i < now.count; i++) {
        const struct local_key key = {locals->scope, now.items[i]};

        if ((locals->incomplete || !address_list_contains(&locals->known, &key.address)) &&
            bpf_map_update_elem(locals->map, &key, &locals->epoch, BPF_ANY) < 0)
            result = -errno;
    }
    locals->incomplete = result < 0;
    free(locals->known.items);
    locals->known = now;
    return result;
}

static void on_change(evutil_socket_t fd, short what, void *context)
{
    struct locals *locals = context;

    (void)fd;
    netlink_drain(locals->changes);

    const int result = synchronize(locals);
    if (result < 0 && what & EV_READ)
        log_message("cannot follow a change of local addresses, and will keep trying: %s",
                    strerror(-result));
    if (result < 0)
        event_add(locals->readable, &retry_delay);
    else
        event_remove_timer(locals->readable);
    if (locals->changed)
        locals->changed(locals->context);
}

int locals_notify(struct locals *locals, void (*changed)(void *context), void *context)
{
    int group = RTNLGRP_LINK;

    locals->changed = changed;
    locals->context = context;
    return mnl_socket_setsockopt(locals->changes, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)) < 0
               ? -errno
               : 0;
}

int locals_follow(struct kernel *kernel, struct event_base *loop, int netns, uint32_t scope,
                  uint32_t epoch, struct locals **locals)
{
    struct mnl_socket *changes =
        netlink_open(netns, NETLINK_ROUTE, RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR);
    if (!changes)
        return -errno;

    struct locals *created = xcalloc(1, sizeof(*created));
    *created = (struct locals){
        .map = kernel->maps[MAP_LOCALS],
        .netns = netns,
        .scope = scope,
        .epoch = epoch,
        .changes = changes,
        .readable =
            event_new(loop, mnl_socket_get_fd(changes), EV_READ | EV_PERSIST, on_change, created),
    };

    const int result = event_add(created->readable, NULL) < 0 ? -ENOMEM : synchronize(created);
    *locals = created;
    return result ?: route_sources_follow(kernel, loop, netns, scope, epoch, &created->sources);
}

void locals_close(struct locals *locals)
{
    if (!locals)
        return;
    forget_except(locals, &(struct address_list){0});
    route_sources_close(locals->sources);
    event_free(locals->readable);
    mnl_socket_close(locals->changes);
    free(locals->known.items);
    free(locals);
}

void locals_sweep(const struct kernel *kernel, uint32_t epoch)
{
    size_t count;
    AUTO_FREE struct local_key *keys = kernel_keys(kernel, MAP_LOCALS, sizeof(*keys), &count);

    for (size_t i = 0; i < count; i++) {
        uint32_t marked = 0;

        if (bpf_map_lookup_elem(kernel->maps[MAP_LOCALS], &keys[i], &marked) == 0 &&
            marked != epoch)
            bpf_map_delete_elem(kernel->maps[MAP_LOCALS], &keys[i]);
    }
    route_sources_sweep(kernel, epoch);
}
