/*
 * The connect hook cannot ask for a route. So the prefixes of the routes and rules divide up the
 * addresses, and the kernel is asked about one address of each part: it alone knows which table
 * applies, and which source it prefers.
 */
#include "datapath/route_sources.h"

#include <bpf/bpf.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "datapath/netlink.h"

/* Of each dump. A router's full table must not hold up the loop. */
#define ROUTES_MAX 256

#define GROUP(number) (1U << ((number)-1))
#define CHANGES                                                                                    \
    (RTMGRP_LINK | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE |                    \
     GROUP(RTNLGRP_IPV4_RULE) | GROUP(RTNLGRP_IPV6_RULE))

_Static_assert(sizeof(struct fib_rule_hdr) == sizeof(struct rtmsg) && (int)FRA_DST == (int)RTA_DST,
               "a rule is read as a route");

static const struct timeval pause_after_change = {.tv_usec = 100000};

struct part {
    struct address first;
    uint32_t bits;
    struct address source; /* zero with no route */
};

struct part_list {
    struct part *items;
    size_t count;
    size_t room; /* left for the dump in hand */
};

struct route_sources {
    int map;
    int netns;
    uint32_t scope;
    uint32_t epoch;
    struct mnl_socket *changes;
    struct event *readable, *pause;
    struct part_list known; /* sorted */
};

/* A prefix comes just before those inside it. */
static int compare_parts(const void *a, const void *b)
{
    const struct part *left = a, *right = b;

    return memcmp(&left->first, &right->first, sizeof(left->first))
               ?: (int)left->bits - (int)right->bits;
}

static const struct part *find_part(const struct part_list *list, const struct part *part)
{
    return list->count ? bsearch(part, list->items, list->count, sizeof(*part), compare_parts)
                       : NULL;
}

static bool part_contains(const struct part *part, const struct address *address)
{
    const size_t whole = part->bits / 8, rest = part->bits % 8;

    return memcmp(&part->first, address, whole) == 0 &&
           (!rest || !((part->first.bytes[whole] ^ address->bytes[whole]) >> (8 - rest)));
}

static struct address address_after(const struct part *part)
{
    struct address next = part->first;
    unsigned carry = 0x80U >> (part->bits - 1) % 8;

    for (int i = ((int)part->bits - 1) / 8; i >= 0; i--, carry >>= 8) {
        carry += next.bytes[i];
        next.bytes[i] = (uint8_t)carry;
    }
    return next;
}

/* Finds an address of the part that no longer prefix takes from it. */
static bool find_sample(const struct part_list *list, size_t index, struct address *sample)
{
    const struct part *part = &list->items[index], *end = list->items + list->count;

    *sample = part->first;
    for (const struct part *inner = part + 1; inner < end && part_contains(part, &inner->first);
         inner++)
        if (inner->bits > part->bits && part_contains(inner, sample))
            *sample = address_after(inner);
    return part_contains(part, sample);
}

static int collect_part(const struct nlmsghdr *message, void *context)
{
    struct part_list *list = context;
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    const bool v4 = header->rtm_family == AF_INET;
    const struct nlattr *attribute;

    if (!v4 && header->rtm_family != AF_INET6)
        return MNL_CB_STOP; /* the kernel lacks the family, and dumps the others */
    mnl_attr_for_each(attribute, message, sizeof(*header)) {
        if (mnl_attr_get_type(attribute) != RTA_DST || !header->rtm_dst_len)
            continue;

        const struct part part = {
            .first = inet_from_bytes(header->rtm_family, mnl_attr_get_payload(attribute)),
            .bits = header->rtm_dst_len + (v4 ? ADDRESS_V4_OFFSET_BITS : 0)};

        if (!address_is_link_local(&part.first))
            APPEND(list->items, list->count, part);
    }
    return --list->room ? MNL_CB_OK : MNL_CB_STOP;
}

static struct nlmsghdr *start_request(void *buffer, uint16_t type, uint8_t family)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct rtmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    request->nlmsg_type = type;
    header->rtm_family = family;
    return request;
}

/* A dump that fails leaves coarser parts, and one that a change interrupts is made again anyway. */
static void dump_parts(int netns, uint16_t type, uint8_t family, struct part_list *list)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    struct nlmsghdr *request = start_request(buffer, type, family);

    request->nlmsg_flags = NLM_F_DUMP;
    list->room = ROUTES_MAX;
    netlink_route(netns, request, collect_part, list);
}

static struct part_list list_parts(int netns)
{
    /* What a default route covers, divided where the kernel's choice of a source differs. */
    static const struct {
        const char *first;
        uint32_t bits;
    } fixed[] = {
        {"0.0.0.0", ADDRESS_V4_OFFSET_BITS},
        {"0.0.0.0", ADDRESS_V4_OFFSET_BITS + 8},
        {"127.0.0.0", ADDRESS_V4_OFFSET_BITS + 8},
        {"2000::", 3},
        {"64:ff9b::", 32},
        {"fc00::", 7},
        {"fe80::", 64},
    };
    struct part_list list = {0};

    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++) {
        struct part part = {.bits = fixed[i].bits};

        inet_parse(fixed[i].first, &part.first);
        APPEND(list.items, list.count, part);
    }
    dump_parts(netns, RTM_GETROUTE, AF_INET, &list);
    dump_parts(netns, RTM_GETROUTE, AF_INET6, &list);
    dump_parts(netns, RTM_GETRULE, AF_INET, &list);
    dump_parts(netns, RTM_GETRULE, AF_INET6, &list);
    qsort(list.items, list.count, sizeof(*list.items), compare_parts);
    return list;
}

struct path {
    struct address source;
    uint32_t ifindex;
};

static int read_path(const struct nlmsghdr *message, void *context)
{
    struct path *path = context;
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    const struct nlattr *attribute;

    mnl_attr_for_each(attribute, message, sizeof(*header)) {
        if (mnl_attr_get_type(attribute) == RTA_PREFSRC)
            path->source = inet_from_bytes(header->rtm_family, mnl_attr_get_payload(attribute));
        else if (mnl_attr_get_type(attribute) == RTA_OIF)
            path->ifindex = mnl_attr_get_u32(attribute);
    }
    return MNL_CB_OK;
}

/* All zeros with no route. `ifindex` may be 0. */
static struct path find_path(struct mnl_socket *socket, const struct address *to, uint32_t ifindex)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_REQUEST_SIZE];
    const bool v4 = address_is_v4(to);
    struct nlmsghdr *request = start_request(buffer, RTM_GETROUTE, v4 ? AF_INET : AF_INET6);
    struct path path = {0};

    if (v4)
        mnl_attr_put_u32(request, RTA_DST, to->words[3]);
    else
        mnl_attr_put(request, RTA_DST, sizeof(*to), to);
    mnl_attr_put_u32(request, RTA_OIF, ifindex);
    netlink_request(socket, request, read_path, &path);
    return path;
}

static void find_sources(struct mnl_socket *socket, struct part_list *list)
{
    /* A link-local name server is nearly always the router that leads to the internet. */
    const uint32_t uplink = find_path(socket, &(struct address){.bytes = {0x20}}, 0).ifindex;

    for (size_t i = 0; i < list->count; i++) {
        struct address sample;

        if (find_sample(list, i, &sample))
            list->items[i].source =
                find_path(socket, &sample, address_is_link_local(&sample) ? uplink : 0).source;
    }
}

static struct route_key key_of(const struct route_sources *sources, const struct part *part)
{
    return (struct route_key){KEY_BITS(struct route_key) - ADDRESS_BITS + part->bits,
                              sources->scope, part->first};
}

/* Takes `now`. A part that cannot be written only leaves its sockets on another local address. */
static void replace_parts(struct route_sources *sources, struct part_list now)
{
    for (size_t i = 0; i < now.count; i++) {
        const struct part *part = &now.items[i], *old = find_part(&sources->known, part);
        const struct route_key key = key_of(sources, part);
        const struct route_value value = {part->source, sources->epoch};

        if (!old || !address_equal(&old->source, &part->source))
            bpf_map_update_elem(sources->map, &key, &value, BPF_ANY);
    }
    for (size_t i = 0; i < sources->known.count; i++) {
        const struct route_key key = key_of(sources, &sources->known.items[i]);

        if (!find_part(&now, &sources->known.items[i]))
            bpf_map_delete_elem(sources->map, &key);
    }
    free(sources->known.items);
    sources->known = now;
}

static int synchronize(struct route_sources *sources)
{
    CLEANUP(mnl_socket_closep)
    struct mnl_socket *socket = netlink_open(sources->netns, NETLINK_ROUTE, 0);
    if (!socket)
        return -errno;

    struct part_list now = list_parts(sources->netns);

    find_sources(socket, &now);
    replace_parts(sources, now);
    return 0;
}

/* The pause bounds the cost of a stream of changes. */
static void on_change(evutil_socket_t fd, short what, void *context)
{
    struct route_sources *sources = context;

    (void)fd, (void)what;
    synchronize(sources);
    evtimer_add(sources->pause, &pause_after_change);
}

/* Always looks again: a link that goes down takes its IPv4 routes later, and with no message. */
static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
    struct route_sources *sources = context;

    (void)fd, (void)what;
    netlink_drain(sources->changes);
    if (synchronize(sources) < 0 || event_add(sources->readable, NULL) < 0)
        evtimer_add(sources->pause, &pause_after_change);
}

int route_sources_follow(struct kernel *kernel, struct event_base *loop, int netns, uint32_t scope,
                         uint32_t epoch, struct route_sources **sources)
{
    struct mnl_socket *changes = netlink_open(netns, NETLINK_ROUTE, CHANGES);
    if (!changes)
        return -errno;

    struct route_sources *created = *sources = xcalloc(1, sizeof(*created));
    *created = (struct route_sources){
        .map = kernel->maps[MAP_ROUTE_SOURCES],
        .netns = netns,
        .scope = scope,
        .epoch = epoch,
        .changes = changes,
        .readable = event_new(loop, mnl_socket_get_fd(changes), EV_READ, on_change, created),
        .pause = evtimer_new(loop, on_pause_over, created),
    };
    return event_add(created->readable, NULL) < 0 ? -ENOMEM : synchronize(created);
}

void route_sources_close(struct route_sources *sources)
{
    if (!sources)
        return;
    replace_parts(sources, (struct part_list){0});
    event_free(sources->readable);
    event_free(sources->pause);
    mnl_socket_close(sources->changes);
    free(sources);
}

void route_sources_sweep(const struct kernel *kernel, uint32_t epoch)
{
    const int map = kernel->maps[MAP_ROUTE_SOURCES];
    size_t count;
    AUTO_FREE struct route_key *keys =
        kernel_keys(kernel, MAP_ROUTE_SOURCES, sizeof(*keys), &count);

    for (size_t i = 0; i < count; i++) {
        struct route_value value;

        if (bpf_map_lookup_elem(map, &keys[i], &value) == 0 && value.epoch != epoch)
            bpf_map_delete_elem(map, &keys[i]);
    }
}
