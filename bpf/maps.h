/* The maps that every program shares. include/abi.h describes their keys and values. */
#pragma once

#include <linux/bpf.h>
#include <linux/in.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "abi.h"
#include "traffic_abi.h"

/* A trie takes memory only for what it holds, and the daemon keeps each sandbox to its quota. */
#define TRIE_ENTRIES (1 << 28)

#define TRIE(key_type, value_type)                                                                 \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_LPM_TRIE);                                                       \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                      \
        __uint(max_entries, TRIE_ENTRIES);                                                         \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    }

/* Weak, so that the linker makes one map of each from the hook families' copies. */
#define MAP SEC(".maps") __weak

/*
 * A global function, which the verifier checks once and not on every path that leads to it: Linux
 * 6.1 would run out of steps. It must test its pointers for NULL, and they may lead to no pointer.
 */
#define VERIFIED_ONCE __weak __noinline

/* For a function in a header whose locals would deepen every other call from its caller. */
#define OWN_FRAME __noinline __attribute__((unused))

TRIE(struct rule_key, struct rule_value) rules MAP;
TRIE(struct port_key, struct port_value) ports MAP;
TRIE(struct name_key, __u32) names MAP;
TRIE(struct name_rule_key, __u32) name_rules MAP;
TRIE(struct learned_key, struct learned_value) learned MAP;
TRIE(struct route_key, struct route_value) route_sources MAP;
TRIE(struct origin_key, struct origin) origins MAP;
TRIE(struct proxy_key, __u32) proxies MAP;
TRIE(struct traffic_key, struct traffic_sum) traffic MAP;
TRIE(struct traffic_key, struct traffic_logged) traffic_logged MAP;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct instance);
} instance MAP;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, MAX_SANDBOXES);
    __type(key, __u32);
    __type(value, struct sandbox_slot);
} sandboxes MAP;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, MAX_SANDBOXES);
    __type(key, __u32);
    __type(value, struct traffic_account);
} traffic_totals MAP;

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_STORAGE);
    __type(key, __u64);
    __type(value, struct sandbox_ref);
} cgroups MAP;

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE);
    __type(key, int);
    __type(value, struct socket_state);
} sockets MAP;

/* Apart from `sockets`, so that only a connection whose name is checked pays for the room. */
struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct hello);
} hellos MAP;

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct dns_tags);
} dns_tags MAP;

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct tcp_stream);
} tcp_streams MAP;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_LOCALS);
    __type(key, struct local_key);
    __type(value, __u32);
} locals MAP;

/* For the index of each filtered veth, the sandbox that its denials are reported for. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 4 * MAX_SANDBOXES);
    __type(key, __u32);
    __type(value, struct sandbox_ref);
} veths MAP;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_SANDBOXES);
    __type(key, __u32);
    __type(value, struct interface_value);
} interfaces MAP;

/* Each guest has tables of its own, so that it can evict no other's connections. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, CONNECTION_TABLES *MAX_SANDBOXES);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_LRU_HASH);
            __uint(max_entries, 1);
            __uint(key_size, sizeof(struct connection_key));
            __uint(value_size, sizeof(struct connection));
        });
} connections MAP;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 16 * MAX_SANDBOXES);
    __type(key, struct meter_key);
    __type(value, __u64);
} meters MAP;

#define FLOW_TABLE                                                                                 \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_LRU_HASH);                                                       \
        __uint(max_entries, 32768);                                                                \
        __type(key, struct flow_key);                                                              \
        __type(value, struct flow_value);                                                          \
    }

/* Who spoke first in each UDP flow. The peer's next datagram restores an evicted entry. */
FLOW_TABLE flows MAP;

/* The flows beyond a sandbox's budget, where they can evict only others of their kind. */
FLOW_TABLE excess_flows MAP;

/*
 * The destinations that have had their "allow" event. An eviction only repeats one. It also has the
 * users of sidecars, each noted again at its next call.
 */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, struct flow_key);
    __type(value, __u32);
} seen MAP;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 32768);
    __type(key, struct deny_count_key);
    __type(value, struct deny_count);
} folds MAP;

#define RING_BYTES (4 << 20)

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, RING_BYTES);
} events MAP;
