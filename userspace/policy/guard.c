#include "policy/guard.h"

#include <pthread.h>

#include "base/inet.h"
#include "policy/policy.h"

enum range_kind {
    RANGE_PRIVATE,
    RANGE_LINK_LOCAL,
    RANGE_CLOUD,
};

static const struct range {
    const char *address;
    uint8_t length;
    enum range_kind kind;
} ranges[] = {
    {"0.0.0.0", 8, RANGE_PRIVATE},
    {"10.0.0.0", 8, RANGE_PRIVATE},
    {"100.64.0.0", 10, RANGE_PRIVATE},
    {"127.0.0.0", 8, RANGE_PRIVATE},
    {"172.16.0.0", 12, RANGE_PRIVATE},
    {"192.168.0.0", 16, RANGE_PRIVATE},
    {"224.0.0.0", 4, RANGE_PRIVATE},
    {"255.255.255.255", 32, RANGE_PRIVATE},
    /* :: and ::1 are in the IPv4-compatible form of 0.0.0.0/8. */
    {"fc00::", 7, RANGE_PRIVATE},
    {"fec0::", 10, RANGE_PRIVATE},
    {"ff00::", 8, RANGE_PRIVATE},
    /* No prefix can pick out the IPv4 address in these two, so all of each is guarded. */
    {"64:ff9b:1::", 48, RANGE_PRIVATE}, /* local-use NAT64 */
    {"2001::", 32, RANGE_PRIVATE},      /* Teredo */

    {"169.254.0.0", 16, RANGE_LINK_LOCAL},
    {"fe80::", 10, RANGE_LINK_LOCAL},

    {"169.254.169.254", 32, RANGE_CLOUD},     /* most clouds */
    {"169.254.170.2", 32, RANGE_CLOUD},       /* AWS ECS */
    {"169.254.170.23", 32, RANGE_CLOUD},      /* AWS EKS */
    {"169.254.42.42", 32, RANGE_CLOUD},       /* Scaleway */
    {"168.63.129.16", 32, RANGE_CLOUD},       /* Azure */
    {"100.100.100.200", 32, RANGE_CLOUD},     /* Alibaba */
    {"fd00:ec2::254", 128, RANGE_CLOUD},      /* AWS */
    {"fd00:ec2::23", 128, RANGE_CLOUD},       /* AWS EKS */
    {"fd20:ce::254", 128, RANGE_CLOUD},       /* Google */
    {"fd00:c1::a9fe:a9fe", 128, RANGE_CLOUD}, /* Oracle */
    {"fd00:a9fe:a9fe::1", 128, RANGE_CLOUD},  /* Akamai */
    {"fd00:42::42", 128, RANGE_CLOUD},        /* Scaleway */
    {"fe80::a9fe:a9fe", 128, RANGE_CLOUD},    /* OpenStack */
};

/* IPv6 prefixes that an IPv4 address follows. */
static const struct embedding {
    struct address address;
    uint8_t bits;
} embeddings[] = {
    {{.bytes = {0}}, 96},                                  /* IPv4-compatible */
    {{.bytes = {[8] = 0xff, 0xff}}, 96},                   /* IPv4-translated */
    {{.bytes = {0x00, 0x64, 0xff, 0x9b}}, 96},             /* NAT64 */
    {{.bytes = {0x00, 0x64, 0xff, 0x9b, 0x00, 0x01}}, 96}, /* local-use NAT64 */
    {{.bytes = {0x20, 0x01}}, 32},                         /* a Teredo server */
    {{.bytes = {0x20, 0x02}}, 16},                         /* 6to4 */
};

static struct prefix_set all_ranges;

struct prefix guard_nat64_form(const struct prefix *v4)
{
    struct prefix prefix = {{.bytes = {0x00, 0x64, 0xff, 0x9b}}, v4->bits};

    prefix.address.words[3] = v4->address.words[3];
    return prefix;
}

static void add_embedded(const struct range *range, const struct address *v4)
{
    for (size_t i = 0; i < ARRAY_SIZE(embeddings); i++) {
        struct prefix prefix = {embeddings[i].address, embeddings[i].bits + range->length};

        for (size_t byte = 0; byte < 4; byte++)
            prefix.address.bytes[embeddings[i].bits / 8 + byte] = v4->bytes[12 + byte];
        prefix_set_add(&all_ranges, &prefix, range->kind);
    }
}

static void build_ranges(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
        struct prefix prefix = {.bits = ranges[i].length};

        if (inet_parse(ranges[i].address, &prefix.address) < 0)
            abort();
        if (address_is_v4(&prefix.address)) {
            prefix.bits += ADDRESS_V4_OFFSET_BITS;
            add_embedded(&ranges[i], &prefix.address);
        }
        prefix_set_add(&all_ranges, &prefix, ranges[i].kind);
    }
    prefix_set_seal(&all_ranges);
}

const struct prefix_set *guard_ranges(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, build_ranges);
    return &all_ranges;
}

struct guarding guard_find(const struct prefix *prefix, bool is_host)
{
    const struct prefix_node *range = prefix_set_find(guard_ranges(), prefix);

    if (!range)
        return is_host ? (struct guarding){ADDRESS_PRIVATE, ADDRESS_BITS}
                       : (struct guarding){ADDRESS_PUBLIC, 0};
    return (struct guarding){
        .address_class = range->value == RANGE_PRIVATE ? ADDRESS_PRIVATE : ADDRESS_METADATA,
        .opening_bits = range->value == RANGE_CLOUD ? ADDRESS_BITS : range->prefix.bits,
    };
}

enum address_class policy_guard(const struct address *address, bool is_host)
{
    return guard_find(&(struct prefix){*address, ADDRESS_BITS}, is_host).address_class;
}
