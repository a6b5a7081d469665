#include "policy/prefix.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/inet.h"

struct prefix prefix_around(const struct address *address, unsigned bits)
{
    struct prefix prefix = {.bits = (uint8_t)bits};

    for (size_t i = 0; i < 4 && bits > 0; i++) {
        const unsigned kept = bits < 32 ? bits : 32;

        prefix.address.words[i] = address->words[i] & htonl(UINT32_MAX << (32 - kept));
        bits -= kept;
    }
    return prefix;
}

bool prefix_contains(const struct prefix *outer, const struct prefix *inner)
{
    if (outer->bits > inner->bits ||
        address_is_v4(&outer->address) != address_is_v4(&inner->address))
        return false;

    const struct prefix shortened = prefix_around(&inner->address, outer->bits);

    return address_equal(&shortened.address, &outer->address);
}

int prefix_compare(const struct prefix *a, const struct prefix *b)
{
    /* IPv4 goes first, or it would part an IPv6 prefix such as ::/0 from what it contains. */
    const int family = address_is_v4(&b->address) - address_is_v4(&a->address);
    if (family)
        return family;

    for (size_t i = 0; i < 4; i++)
        if (a->address.words[i] != b->address.words[i])
            return ntohl(a->address.words[i]) < ntohl(b->address.words[i]) ? -1 : 1;
    return a->bits - b->bits;
}

struct prefix_text prefix_format(const struct prefix *prefix)
{
    const int offset = address_is_v4(&prefix->address) ? ADDRESS_V4_OFFSET_BITS : 0;
    struct prefix_text out;
    char *end = stpcpy(out.text, inet_format(&prefix->address).text);

    if (prefix->bits < ADDRESS_BITS)
        snprintf(end, sizeof(out.text) - (size_t)(end - out.text), "/%d", prefix->bits - offset);
    return out;
}

void prefix_set_add(struct prefix_set *set, const struct prefix *prefix, uint32_t value)
{
    APPEND(set->nodes, set->count, (struct prefix_node){.prefix = *prefix, .value = value});
}

static int compare_nodes(const void *left, const void *right)
{
    const struct prefix_node *a = left, *b = right;
    const int order = prefix_compare(&a->prefix, &b->prefix);

    /* Searches walk backwards, and so meet the lowest value first. */
    return order ? order : (a->value < b->value) - (a->value > b->value);
}

static const struct prefix_node *climb(const struct prefix_node *node, const struct prefix *prefix)
{
    while (node && !prefix_contains(&node->prefix, prefix))
        node = node->parent;
    return node;
}

void prefix_set_seal(struct prefix_set *set)
{
    if (set->count < 2)
        return;
    qsort(set->nodes, set->count, sizeof(*set->nodes), compare_nodes);
    for (size_t i = 1; i < set->count; i++)
        set->nodes[i].parent = climb(&set->nodes[i - 1], &set->nodes[i].prefix);
}

void prefix_set_clear(struct prefix_set *set)
{
    free(set->nodes);
    *set = (struct prefix_set){0};
}

size_t prefix_set_count_up_to(const struct prefix_set *set, const struct prefix *prefix)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (prefix_compare(&set->nodes[middle].prefix, prefix) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct prefix_node *prefix_set_find(const struct prefix_set *set, const struct prefix *prefix)
{
    const size_t count = prefix_set_count_up_to(set, prefix);

    return count ? climb(&set->nodes[count - 1], prefix) : NULL;
}
