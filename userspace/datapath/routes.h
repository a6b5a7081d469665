/* The routes of a network namespace. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/resolv_conf.h"

struct route {
    struct address address;
    uint8_t bits; /* of 128 */
    bool has_gateway;
    uint32_t ifindex;
};

static inline bool route_is_default(const struct route *route)
{
    return route->bits == (address_is_v4(&route->address) ? ADDRESS_V4_OFFSET_BITS : 0);
}

struct route_list {
    struct route *items;
    size_t count;
};

/* The caller's own unicast routes with one next hop, in every table. Returns 0 or a negative errno.
 */
int routes_list(struct route_list *list);
void route_list_clear(struct route_list *list);

struct mnl_socket;

/*
 * Whether the namespace of this rtnetlink socket has a route over a link to one of these servers,
 * or to the internet's. It only asks the kernel, and sends no packet.
 */
bool routes_reach_dns(struct mnl_socket *socket, const struct dns_servers *servers);
