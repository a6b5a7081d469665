/* The network interfaces of a namespace. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct link {
    uint32_t index;
    char name[IF_NAMESIZE];
    char kind[16]; /* "veth", "macvlan"; empty for loopback and hardware */
    bool is_up;
    bool is_ethernet;
    uint8_t mac[6];
    uint32_t master;    /* the bridge that it is a port of, or 0 */
    uint32_t peer;      /* of a veth, the other end's index */
    int32_t peer_netns; /* that end's namespace as this one numbers it; negative for this one */
};

struct link_list {
    struct link *items;
    size_t count;
};

/* `netns` may be NETNS_OWN. Each returns 0 or a negative errno. */
int links_list(int netns, struct link_list *list);
void link_list_clear(struct link_list *list);

/* One link of the caller's own namespace. -ENODEV when there is none. */
int links_get(uint32_t index, struct link *link);
int links_set_down(uint32_t index);

/* The number that `netns` has for the caller's own namespace, or -ENOENT when it has none. */
int links_own_netns_id(int netns);
