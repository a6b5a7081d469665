/* IP addresses and destinations, as both the kernel programs and userspace hold them. */
#pragma once

#include <asm/byteorder.h>
#include <linux/types.h>
#include <stdbool.h>

/* Network byte order. An IPv4 address is always held in its mapped form, ::ffff:a.b.c.d. */
struct address {
    union {
        __u8 bytes[16];
        __be32 words[4];
    };
};

#define ADDRESS_BITS 128
#define ADDRESS_V4_OFFSET_BITS 96

struct destination {
    struct address address;
    __u16 port;    /* host byte order; 0 for a protocol without ports */
    __u8 protocol; /* IPPROTO_* */
    __u8 padding;
};

_Static_assert(sizeof(struct destination) == 20, "part of the kernel ABI");

static inline struct address address_from_v4(__be32 v4)
{
    return (struct address){.words = {0, 0, __constant_cpu_to_be32(0xffff), v4}};
}

static inline bool address_is_v4(const struct address *a)
{
    return !(a->words[0] | a->words[1]) && a->words[2] == __constant_cpu_to_be32(0xffff);
}

static inline bool address_equal(const struct address *a, const struct address *b)
{
    return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) |
             (a->words[2] ^ b->words[2]) | (a->words[3] ^ b->words[3]));
}

/* Of IPv6, where such an address means nothing without its link. */
static inline bool address_is_link_local(const struct address *a)
{
    return a->words[0] == __constant_cpu_to_be32(0xfe800000) && !a->words[1];
}

/* 127.0.0.0/8 and ::1, and the unspecified addresses, which the kernel connects to loopback. */
static inline bool address_is_loopback(const struct address *a)
{
    if (address_is_v4(a))
        return a->bytes[12] == 127 || !a->words[3];
    return !(a->words[0] | a->words[1] | a->words[2]) &&
           !(a->words[3] & ~__constant_cpu_to_be32(1));
}

/* Behind a company's proxy, a lookup returns one of 198.18.0.0/15 in place of the name's own. */
#define STAND_IN_FIRST 0xc6120000
#define STAND_IN_COUNT (1 << 17)

static inline bool address_is_stand_in(const struct address *a)
{
    return address_is_v4(a) && (a->words[3] & __constant_cpu_to_be32(~(STAND_IN_COUNT - 1))) ==
                                   __constant_cpu_to_be32(STAND_IN_FIRST);
}
