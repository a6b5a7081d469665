/*
 * Seeded random policies and destinations. Both draw on the same few names, addresses and ports, so
 * that rules overlap and destinations fall on their edges. The addresses include cloud metadata
 * ones: ask the policy or BPF_PROG_TEST_RUN about them, and never send to them.
 */
#pragma once

#include <string.h>

#include "base/alloc.h"
#include "base/inet.h"
#include "policy/policy.h"
#include "policy/prefix.h"

struct random {
    uint64_t state; /* the seed, at first */
};

/* SplitMix64, so that a seed means the same everywhere. */
static inline uint32_t random_below(struct random *random, size_t bound)
{
    uint64_t z = random->state += 0x9e3779b97f4a7c15;

    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return (uint32_t)((z ^ (z >> 31)) % bound);
}

#define RANDOM_PICK(random, array) ((array)[random_below((random), ARRAY_SIZE(array))])

static inline struct address random_address(struct random *random)
{
    static const char *const anchors[] = {
        "0.0.0.0",
        "10.1.2.3",
        "10.1.9.9",
        "100.64.0.1",
        "100.100.100.200",
        "127.0.0.1",
        "168.63.129.16",
        "169.254.1.1",
        "169.254.169.254",
        "172.16.5.5",
        "192.168.1.1",
        "192.0.2.7",
        "198.51.100.20",
        "203.0.113.9",
        "203.0.113.200",
        "224.0.0.251",
        "255.255.255.255",
        "::",
        "::1",
        "::10.1.2.3",
        "::ffff:0:10.1.2.3",
        "64:ff9b::10.1.2.3",
        "64:ff9b::169.254.169.254",
        "64:ff9b::203.0.113.9",
        "64:ff9b:1::5",
        "2001:0:cb00:7109::1",
        "2002:a01:203::1",
        "2002:a9fe:a9fe::1",
        "2002:cb00:7109::1",
        "2001:db8::7",
        "2001:db8:1::7",
        "fd00::5",
        "fd00:ec2::254",
        "fe80::1",
        "ff02::1",
    };
    struct address address = {0};

    if (inet_parse(RANDOM_PICK(random, anchors), &address) < 0)
        abort();
    if (random_below(random, 3) == 0) {
        const unsigned bit = 127 - random_below(random, address_is_v4(&address) ? 32 : 128);

        address.bytes[bit / 8] ^= 0x80 >> (bit % 8);
    }
    return address;
}

static inline struct prefix random_prefix(struct random *random)
{
    const struct address address = random_address(random);
    const unsigned width = address_is_v4(&address) ? 32 : 128;
    const unsigned any = random_below(random, width + 1);
    const unsigned host_bits[] = {0, 0, 8, 16, 24, width, any, any};

    return prefix_around(&address, ADDRESS_BITS - RANDOM_PICK(random, host_bits));
}

/* Never 53, which goes to the resolver whatever the rules say. */
static inline uint16_t random_port(struct random *random)
{
    static const uint16_t ports[] = {1, 21, 22, 23, 80, 442, 443, 443, 444, 8000, 8999, 65535};

    return RANDOM_PICK(random, ports);
}

static inline struct destination random_destination(struct random *random)
{
    static const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_TCP,  IPPROTO_TCP,    IPPROTO_UDP,
                                        IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_GRE};
    struct destination destination = {.address = random_address(random)};

    destination.protocol = RANDOM_PICK(random, protocols);
    if (destination.protocol == IPPROTO_TCP || destination.protocol == IPPROTO_UDP)
        destination.port = random_port(random);
    return destination;
}

static inline void random_name_from(struct random *random, const char *const *labels, size_t count,
                                    char name[NAME_SIZE])
{
    for (unsigned depth = 1 + random_below(random, 3); depth > 0; depth--)
        name = stpcpy(stpcpy(name, labels[random_below(random, count)]), ".");
    stpcpy(name, "test");
}

static inline void random_name(struct random *random, char name[NAME_SIZE])
{
    static const char *const labels[] = {"a", "b", "ab", "a-b", "aab"};

    random_name_from(random, labels, ARRAY_SIZE(labels), name);
}

static inline void random_print_pattern(struct random *random, FILE *out)
{
    static const char *const scopes[] = {"", "", "*.", "."};
    static const char *const labels[] = {"a",  "a", "b",   "b",   "ab", "a*",
                                         "*b", "?", "a*b", "*a?", "*"};
    char name[NAME_SIZE];

    random_name_from(random, labels, ARRAY_SIZE(labels), name);
    if (random_below(random, 16) == 0)
        fputs("*", out);
    else
        fprintf(out, "%s%s", RANDOM_PICK(random, scopes), name);
}

static inline void random_print_ports(struct random *random, const char *protocol, FILE *out)
{
    fprintf(out, " %s ", protocol);
    if (random_below(random, 6) == 0) {
        fputs("any", out);
        return;
    }
    for (unsigned count = 1 + random_below(random, 3); count > 0; count--) {
        const uint16_t first = random_port(random), last = random_port(random);

        fprintf(out, "%u", first);
        if (last > first)
            fprintf(out, "-%u", last);
        if (count > 1)
            fputc(',', out);
    }
}

/* Leaves the line open. Returns whether the rule allows or asks. */
static inline bool random_print_rule(struct random *random, bool may_ask, FILE *out)
{
    static const char *const classes[] = {"@host", "@internet", "@private"};
    static const char *const checks[] = {"", "", " tls", " http", " tls http", " opaque"};
    const bool allows = random_below(random, 4) != 0;
    const unsigned kind = random_below(random, 10);

    if (may_ask && allows && kind < 4 && random_below(random, 3) == 0)
        fputs("ask ", out);
    else
        fputs(allows ? "allow " : "deny ", out);
    if (kind < 4) {
        random_print_pattern(random, out);
    } else if (kind < 9) {
        const struct prefix prefix = random_prefix(random);

        fputs(prefix_format(&prefix).text, out);
    } else {
        fputs(RANDOM_PICK(random, classes), out);
    }
    if (random_below(random, 2) == 0) {
        random_print_ports(random, "tcp", out);
        if (allows && kind < 4)
            fputs(RANDOM_PICK(random, checks), out);
    }
    if (random_below(random, 4) == 0)
        random_print_ports(random, "udp", out);
    if (random_below(random, 8) == 0)
        fputs(" icmp", out);
    if (allows && kind < 4 && random_below(random, 3) == 0)
        fputs(" private", out);
    return allows;
}

static inline void random_print_conditions(struct random *random, bool zoned, FILE *out)
{
    static const char *const sizes[] = {"0", "1", "1000", "1024", "1536K", "20M", "2048g"};
    static const char *const zones[] = {" shared", " zone web", " zone data", " zone A-1_b"};

    if (zoned)
        fputs(RANDOM_PICK(random, zones), out);
    if (random_below(random, 3) == 0)
        fprintf(out, " upload %s", RANDOM_PICK(random, sizes));
}

static inline void random_print_inbound(struct random *random, FILE *out)
{
    const unsigned count = random_below(random, 4);

    fputs(count ? "inbound from" : "inbound none", out);
    for (unsigned i = 0; i < count; i++) {
        const struct prefix prefix = random_prefix(random);

        fprintf(out, " %s", prefix_format(&prefix).text);
    }
}

enum random_kinds {
    RANDOM_PLAIN,    /* allow and deny */
    RANDOM_CONTROLS, /* also ask, upload, zone and inbound */
};

/* The text of a valid policy of up to `most` rules. The caller frees it. */
static inline char *random_policy_text(struct random *random, unsigned most,
                                       enum random_kinds kinds)
{
    const bool controls = kinds == RANDOM_CONTROLS;
    const bool zoned = controls && random_below(random, 2) == 0;
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        abort();
    for (unsigned count = random_below(random, most + 1); count > 0; count--) {
        if (controls && random_below(random, 8) == 0)
            random_print_inbound(random, out);
        else if (random_print_rule(random, controls, out) && controls)
            random_print_conditions(random, zoned, out);
        fputc('\n', out);
    }
    fclose(out);
    return text;
}
