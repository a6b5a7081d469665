/* What a machine must send to be on a link at all. None of it can be routed, or has much room. */
#pragma once

#include "headers.h"
#include "judge.h"

#define MAX_ARP_FRAME 64
#define MAX_DISCOVERY_BYTES 48
#define MAX_REPORT_BYTES 512
#define DHCP_SERVER_PORT 67
#define DHCP6_SERVER_PORT 547

enum icmp_type {
    ICMP_ECHO_REPLY = 0,
    ICMP_ECHO = 8,
    ICMP6_ECHO = 128,
    ICMP6_ECHO_REPLY = 129,
    ICMP6_LISTENER_REPORT = 131,
    ICMP6_LISTENER_DONE = 132,
    ICMP6_ROUTER_SOLICITATION = 133,
    ICMP6_NEIGHBOUR_SOLICITATION = 135,
    ICMP6_NEIGHBOUR_ADVERTISEMENT = 136,
    ICMP6_LISTENER_REPORT2 = 143,
};

/* The ICMP or ICMPv6 type, or -1. */
static __always_inline int icmp_type(struct __sk_buff *skb, const struct packet *packet)
{
    const __u8 icmp = address_is_v4(&packet->to.address) ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    __u8 type;

    if (packet->to.protocol != icmp || packet->fragment == FRAGMENT_LATER ||
        bpf_skb_load_bytes(skb, packet->transport, &type, sizeof(type)))
        return -1;
    return type;
}

static __always_inline bool is_link_multicast(const struct address *address)
{
    return address->bytes[0] == 0xff && address->bytes[1] == 0x02;
}

static __always_inline bool is_dhcp(const struct sandbox *sandbox, const struct packet *packet,
                                    __u32 sources)
{
    const struct address *to = &packet->to.address, *from = &packet->from.address;

    if (packet->to.protocol != IPPROTO_UDP)
        return false;
    if (!address_is_v4(to))
        return packet->to.port == DHCP6_SERVER_PORT && is_link_multicast(to) &&
               table_admits(sources, from);
    return packet->to.port == DHCP_SERVER_PORT &&
           (to->words[3] == 0xffffffff || (is_host(sandbox, to) && table_admits(sources, to))) &&
           (!from->words[3] || table_admits(sources, from));
}

/* A listener's report or neighbour discovery. `on_link` says whether its destination is. */
static __always_inline bool is_discovery(struct __sk_buff *skb, const struct packet *packet,
                                         bool on_link)
{
    const bool is_multicast = is_link_multicast(&packet->to.address);
    const __u32 size = skb->len - packet->transport;

    switch (icmp_type(skb, packet)) {
    case ICMP6_LISTENER_REPORT:
    case ICMP6_LISTENER_DONE:
    case ICMP6_LISTENER_REPORT2:
        return is_multicast && size <= MAX_REPORT_BYTES;
    case ICMP6_ROUTER_SOLICITATION:
    case ICMP6_NEIGHBOUR_SOLICITATION:
    case ICMP6_NEIGHBOUR_ADVERTISEMENT:
        return (is_multicast || on_link) && size <= MAX_DISCOVERY_BYTES;
    default:
        return false;
    }
}

/*
 * For a raw socket from before the attach. runc makes a container's network namespace from inside
 * its cgroup, so the kernel's own sockets for discovery belong to the sandbox, and nothing that a
 * program can read tells them from the workload's.
 */
static OWN_FRAME bool is_own_discovery(struct __sk_buff *skb, const struct sandbox *sandbox,
                                       const struct packet *packet)
{
    const struct address *to = &packet->to.address, *from = &packet->from.address;

    if (packet->fragment != FRAGMENT_NONE || address_is_v4(to) ||
        packet->to.protocol != IPPROTO_ICMPV6 || sandbox->slot->host_network)
        return false;

    /* No router forwards what has a link-local source. */
    const bool on_link = address_is_link_local(from) || address_is_link_local(to) ||
                         (from->words[0] == to->words[0] && from->words[1] == to->words[1] &&
                          is_local(sandbox, from));
    return is_discovery(skb, packet, on_link);
}

/* For a guest. `sources` is the table of the link's own addresses. */
static OWN_FRAME bool is_link_control(struct __sk_buff *skb, const struct sandbox *sandbox,
                                      const struct packet *packet, __u32 sources)
{
    const struct address *to = &packet->to.address, *from = &packet->from.address;

    if (packet->fragment != FRAGMENT_NONE)
        return false;
    if (address_is_v4(to) || packet->to.protocol != IPPROTO_ICMPV6)
        return is_dhcp(sandbox, packet, sources);

    /* A probe for a duplicate address has no source yet. */
    if (!address_equal(from, &(struct address){}) && !table_admits(sources, from))
        return false;
    return is_discovery(skb, packet, table_admits(sources, to));
}
