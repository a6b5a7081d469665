/*
 * The hash by which the trie `name_rules` knows a name. It takes the name's last character first,
 * so one pass over a name also gives the hash of each of its parent domains. A collision can only
 * hold back a name.
 */
#pragma once

#include <linux/types.h>

/* FNV-1a. */
#define NAME_HASH_START 0xcbf29ce484222325ULL

static inline __attribute__((always_inline)) __u64 name_hash_add(__u64 hash, __u8 byte)
{
    return (hash ^ byte) * 0x100000001b3ULL;
}

/* What stands for all names below the one with this hash. The empty name has every name below it.
 */
static inline __attribute__((always_inline)) __u64 name_hash_below(__u64 hash)
{
    return name_hash_add(hash, '.');
}
