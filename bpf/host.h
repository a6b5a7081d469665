/*
 * Whether a frame that arrives from a workload's link is for this host, by the kernel's own tables.
 * The map `locals` lacks an address that came while the daemon was down, and every `local` route.
 */
#pragma once

#include "link_control.h"

/* What the host's routes say of a packet that arrives on this link. */
static __always_inline long route_lookup(struct __sk_buff *skb, const struct packet *packet)
{
    struct bpf_fib_lookup route = {
        .l4_protocol = packet->to.protocol,
        .sport = bpf_htons(packet->from.port),
        .dport = bpf_htons(packet->to.port),
        .ifindex = skb->ifindex,
    };

    if (address_is_v4(&packet->to.address)) {
        route.family = AF_INET;
        route.ipv4_src = packet->from.address.words[3];
        route.ipv4_dst = packet->to.address.words[3];
    } else {
        route.family = AF_INET6;
        __builtin_memcpy(route.ipv6_src, &packet->from.address, sizeof(route.ipv6_src));
        __builtin_memcpy(route.ipv6_dst, &packet->to.address, sizeof(route.ipv6_dst));
    }
    return bpf_fib_lookup(skb, &route, sizeof(route), 0);
}

/* No route is ever found for these, whoever has them. */
static __always_inline bool is_link_scoped(const struct address *address)
{
    if (address_is_v4(address))
        return address->bytes[12] >= 224;
    return address->bytes[0] == 0xff || address_is_link_local(address);
}

/*
 * The routes tell only that the host would not forward a packet, and NAT, which comes later, may
 * yet send it elsewhere. So TCP and UDP count only if a socket of the host is there to receive
 * them.
 *
 * With forwarding off the routes tell nothing, and the frame may be frame_context a bridge. Then
 * `to_host_mac` decides: whether it is addressed to the host's own device.
 */
VERIFIED_ONCE bool reaches_host(struct __sk_buff *skb, const struct packet *packet,
                                bool to_host_mac)
{
    if (!packet || is_link_scoped(&packet->to.address))
        return false;
    if (packet->to.port) {
        struct bpf_sock *listener = socket_lookup(skb, &packet->from, &packet->to);

        if (!listener)
            return false;
        bpf_sk_release(listener);
    }

    const long route = route_lookup(skb, packet);
    return route == BPF_FIB_LKUP_RET_FWD_DISABLED
               ? to_host_mac
               : route == BPF_FIB_LKUP_RET_NOT_FWDED || route < 0;
}
