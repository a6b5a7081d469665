/* The sockets that a sandbox's port 53 is turned to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi.h"
#include "base/error.h"
#include "datapath/kernel.h"

enum dns_listener {
    DNS_LISTENER_UDP4,
    DNS_LISTENER_TCP4,
    DNS_LISTENER_UDP6,
    DNS_LISTENER_TCP6,
    DNS_LISTENER_TAGS6, /* UDP, one for each further tag */
    DNS_LISTENER_COUNT = DNS_LISTENER_TAGS6 + DNS_TAGS6 - 1,
};

struct dns_listeners {
    int fds[DNS_LISTENER_COUNT]; /* -1 for a family that has no address */
    uint16_t port;               /* of the first four */
    uint16_t tag_ports[DNS_TAGS6 - 1];
};

/* With no socket. */
struct dns_listeners dns_listeners_none(void);

/*
 * Listens for what comes over loopback in the namespace `netns` (or NETNS_OWN), on `preferred_port`
 * if that is not 0 and is free, else on a fresh port. That is at every address, behind the filter
 * in `kernel`; with NULL for it, only at 127.0.0.1 and ::1.
 */
int dns_listeners_open(const struct kernel *kernel, int netns, uint16_t preferred_port,
                       struct dns_listeners *listeners, struct error *error);

/* Where a guest's lookups are answered. An address that is all zeros is left out. */
struct dns_place {
    struct address v4, v6;
    uint32_t ifindex; /* the one device that lookups and replies may use */
    uint16_t port;    /* 0 for any */
};

/* The same in the caller's own namespace. `preferred_port` counts when the place has no port. */
int dns_listeners_open_at(const struct dns_place *place, uint16_t preferred_port,
                          struct dns_listeners *listeners, struct error *error);

void dns_listeners_close(struct dns_listeners *listeners);
