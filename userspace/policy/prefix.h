/* Address prefixes, and a set of them that finds those around an address. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "address.h"

struct prefix {
    struct address address; /* zero past `bits` */
    uint8_t bits;           /* of 128: an IPv4 /8 has 104 */
};

struct prefix_text {
    char text[64];
};

/* The prefix of that length around `address`. */
struct prefix prefix_around(const struct address *address, unsigned bits);

/* An IPv6 prefix never contains IPv4, although IPv4 is held in its mapped form. */
bool prefix_contains(const struct prefix *outer, const struct prefix *inner);

/* By address, then shortest first, so a prefix comes before all that it contains. */
int prefix_compare(const struct prefix *a, const struct prefix *b);

/* With no length for a single address. */
struct prefix_text prefix_format(const struct prefix *prefix);

struct prefix_node {
    struct prefix prefix;
    uint32_t value;
    const struct prefix_node *parent; /* the next that contains this one, or an equal one */
};

struct prefix_set {
    struct prefix_node *nodes; /* in the order of prefix_compare(), once sealed */
    size_t count;
};

void prefix_set_add(struct prefix_set *set, const struct prefix *prefix, uint32_t value);
void prefix_set_seal(struct prefix_set *set);
void prefix_set_clear(struct prefix_set *set);

/* How many of the set sort before `prefix`, or equal it. The longer ones inside it come next. */
size_t prefix_set_count_up_to(const struct prefix_set *set, const struct prefix *prefix);

/* The longest that contains `prefix`, or NULL. Its parents are all the others that do. */
const struct prefix_node *prefix_set_find(const struct prefix_set *set,
                                          const struct prefix *prefix);
