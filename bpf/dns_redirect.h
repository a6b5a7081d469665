/*
 * Where a lookup goes in place of port 53, and which server a reply stands for. docs/datapath.md
 * has the table of endpoints.
 */
#pragma once

#include "sandbox.h"

#define NO_TAG (-1)

/* Longer than the resolver takes over a reply. */
#define TAG_PATIENCE_SECONDS 32

static __always_inline struct address loopback_like(const struct address *address)
{
    if (address_is_v4(address))
        return address_from_v4(bpf_htonl(INADDR_LOOPBACK));
    return (struct address){.words = {0, 0, 0, bpf_htonl(1)}};
}

static __always_inline bool is_unspecified(const struct address *address)
{
    return address_is_loopback(address) && !address->words[3];
}

/* The IPv6 tag that a port stands for. `dns_port` is the first. */
static __always_inline int tag_of_port(const struct sandbox_slot *slot, __u16 port)
{
    if (port == slot->dns_port)
        return 0;
    for (int tag = 1; tag < DNS_TAGS6; tag++)
        if (port && port == slot->dns_tag_ports[tag - 1])
            return tag;
    return NO_TAG;
}

static __always_inline bool is_resolver_port(const struct sandbox_slot *slot, __u16 port)
{
    return tag_of_port(slot, port) != NO_TAG;
}

static __always_inline int tag_of(const struct sandbox *sandbox, const struct destination *peer)
{
    if (address_is_v4(&peer->address)) {
        const __u32 offset = bpf_ntohl(peer->address.words[3]) - INADDR_LOOPBACK;

        return peer->port == sandbox->slot->dns_port && offset < DNS_TAGS4 ? DNS_TAGS6 + (int)offset
                                                                           : NO_TAG;
    }

    const int tag = tag_of_port(sandbox->slot, peer->port);
    return tag != NO_TAG && is_local(sandbox, &peer->address) ? tag : NO_TAG;
}

static __always_inline void apply_tag(const struct sandbox_slot *slot, int tag,
                                      struct destination *resolver)
{
    if (tag >= DNS_TAGS6)
        resolver->address.words[3] = bpf_htonl(INADDR_LOOPBACK + tag - DNS_TAGS6);
    for (int i = 1; i < DNS_TAGS6; i++)
        if (tag == i && slot->dns_tag_ports[i - 1])
            resolver->port = slot->dns_tag_ports[i - 1];
}

struct tag_search {
    struct dns_tags *tags;
    const struct address *server;
    __u32 first, now;
    int found;
    __u32 oldest;
};

/* The server's own tag, or else the longest unused of those that await no reply. */
static long consider_tag(__u32 index, struct tag_search *search)
{
    const __u64 number = (__u64)search->first + index;

    if (number >= DNS_TAGS6 + DNS_TAGS4)
        return 1;

    const struct dns_tag *tag = &search->tags->tags[number];
    const bool is_own = address_equal(&tag->server, search->server);
    const bool is_free = !tag->unanswered || search->now - tag->used > TAG_PATIENCE_SECONDS;

    if (is_own || (is_free && tag->used < search->oldest)) {
        search->found = (int)number;
        search->oldest = tag->used;
    }
    return is_own || !tag->used;
}

/* For one query. NO_TAG if every tag awaits another server's reply. The socket is locked. */
static OWN_FRAME int take_tag(struct bpf_sock *sk, const struct address *server)
{
    const bool v4 = address_is_v4(server);
    struct tag_search search = {
        .tags = bpf_sk_storage_get(&dns_tags, sk, 0, BPF_SK_STORAGE_GET_F_CREATE),
        .server = server,
        .first = v4 ? DNS_TAGS6 : 0,
        .now = bpf_ktime_get_boot_ns() / 1000000000 + 1,
        .found = NO_TAG,
        .oldest = ~0U,
    };

    if (!search.tags)
        return NO_TAG;
    bpf_loop(v4 ? DNS_TAGS4 : DNS_TAGS6, consider_tag, &search, 0);

    /* Or the verifier may believe that the loop left it as it was. */
    const __u64 number = *(volatile __u32 *)&search.found;
    if (number >= DNS_TAGS6 + DNS_TAGS4)
        return NO_TAG;

    struct dns_tag *tag = &search.tags->tags[number];
    const __u32 earlier = address_equal(&tag->server, server) ? tag->unanswered : 0;

    *tag = (struct dns_tag){.server = *server, .used = search.now, .unanswered = earlier + 1};
    return (int)number;
}

/* For one reply. NULL if the socket never used the tag. */
static __always_inline const struct address *release_tag(struct bpf_sock *sk, __u64 number)
{
    struct dns_tags *tags = bpf_sk_storage_get(&dns_tags, sk, 0, 0);

    if (!tags || number >= DNS_TAGS6 + DNS_TAGS4)
        return NULL;

    struct dns_tag *tag = &tags->tags[number];

    if (tag->unanswered)
        tag->unanswered--;
    return tag->used ? &tag->server : NULL;
}

/* The source address that the kernel would give a packet for `server`. NULL if it is not known. */
static __always_inline const struct address *route_source(const struct sandbox *sandbox,
                                                          const struct address *server)
{
    const struct route_key key = {
        .bits = KEY_BITS(struct route_key), .scope = local_scope(sandbox), .address = *server};
    const struct route_value *route = bpf_map_lookup_elem(&route_sources, &key);

    /* A link-local address is of no use without the zone that comes with a link-local server. */
    return route && address_is_link_local(&route->source) == address_is_link_local(server)
               ? &route->source
               : NULL;
}

/*
 * The kernel gives a packet for a local address that same address as its source. So this is where
 * the socket must go to keep the source that it has, or to get the one that it would have had.
 */
static OWN_FRAME void choose_resolver_address(const struct sandbox *sandbox,
                                              const struct destination *server,
                                              const struct address *source, bool connects,
                                              struct address *resolver)
{
    const struct address *own = NULL;

    /*
     * A hook can neither read nor write a zone, so the link is a guess. It is made only for a
     * socket that is not connected: that one checks the zone of a reply, and has nothing to lose.
     */
    if (!is_unspecified(source))
        own = address_is_v4(source) ? NULL : source;
    else if (server->protocol == IPPROTO_UDP && connects != address_is_link_local(&server->address))
        own = route_source(sandbox, &server->address);

    if (own && address_is_v4(own) == address_is_v4(&server->address) && !address_is_loopback(own) &&
        is_local(sandbox, own))
        *resolver = *own;
    else
        *resolver = loopback_like(&server->address);
}
