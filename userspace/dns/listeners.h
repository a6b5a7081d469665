/* The sockets on loopback that a sandbox's port 53 is turned to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

enum dns_listener {
    DNS_LISTENER_UDP4,
    DNS_LISTENER_TCP4,
    DNS_LISTENER_UDP6,
    DNS_LISTENER_TCP6,
    DNS_LISTENER_COUNT,
};

static inline bool dns_listener_is_stream(enum dns_listener kind)
{
    return kind == DNS_LISTENER_TCP4 || kind == DNS_LISTENER_TCP6;
}

struct dns_listeners {
    int fds[DNS_LISTENER_COUNT]; /* the IPv6 pair is -1 where IPv6 is off */
    uint16_t port;               /* the same for all */
};

/*
 * Binds 127.0.0.1 and ::1 in the namespace `netns` (or NETNS_OWN), on `preferred_port` if that is
 * not 0 and is free, else on a fresh port.
 */
int dns_listeners_open(int netns, uint16_t preferred_port, struct dns_listeners *listeners,
                       struct error *error);
void dns_listeners_close(struct dns_listeners *listeners);
