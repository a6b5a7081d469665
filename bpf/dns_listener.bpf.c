/*
 * The filter on a resolver's sockets that listen on every address. All sandboxes share it, where a
 * classic filter would be compiled again for each socket.
 */
#include "headers.h"

#define DROP 0

/* An IPv6 packet must come from the very address that it is for, which proves that one local. */
SEC("socket")
int egress_listener(struct __sk_buff *skb)
{
    struct address ends[2];

    if (skb->ifindex != LOOPBACK_IFINDEX)
        return DROP;
    if (skb->protocol == bpf_htons(ETH_P_IP))
        return (int)skb->len;
    if (bpf_skb_load_bytes_relative(skb, offsetof(struct ipv6hdr, saddr), ends, sizeof(ends),
                                    BPF_HDR_START_NET))
        return DROP;
    return address_equal(&ends[0], &ends[1]) ? (int)skb->len : DROP;
}
