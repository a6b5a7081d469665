/* An ICMP or ICMPv6 message, and the IP header around it. */
#pragma once

#include <netinet/icmp6.h>
#include <stddef.h>

#include "address.h"

enum icmp_kind {
    ICMP_KIND_OTHER,
    ICMP_KIND_REQUEST,
    ICMP_KIND_REPLY,
    ICMP_KIND_ERROR, /* unreachable or expired: its data quotes the packet */
};

struct icmp_message {
    struct address from, to;
    int hops, traffic_class;
    bool forbids_fragments;
    struct icmp6_hdr *header; /* ICMP's is laid out alike */
    size_t size;              /* from `header` on */
};

/* False unless it holds an ICMP header, and is no fragment. `packet` is aligned to four bytes. */
bool icmp_parse(void *packet, size_t size, struct icmp_message *message);

enum icmp_kind icmp_kind(const struct icmp_message *message);

void icmp_set_checksum(const struct icmp_message *message);

/* Writes it to a tun, with an IP header. */
void icmp_write(int tun, const struct icmp_message *message);
