/* The private and metadata ranges, which a broad rule does not open. */
#pragma once

#include "policy/prefix.h"
#include "verdict.h"

struct guarding {
    enum address_class address_class;
    uint8_t opening_bits; /* an address rule opens it only with a prefix at least this long */
};

/* How the addresses in `prefix` are guarded, leaving aside the guarded ranges inside it. */
struct guarding guard_find(const struct prefix *prefix, bool is_host);

/* Where the well-known NAT64 prefix has an IPv4 prefix. */
struct prefix guard_nat64_form(const struct prefix *v4);

/* Every guarded range, with the IPv6 forms that embed the IPv4 ones. */
const struct prefix_set *guard_ranges(void);
