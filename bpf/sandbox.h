/* Which sandbox a program is running for, and what is known about its sockets. */
#pragma once

#include "maps.h"

/* What a cgroup program returns. */
enum outcome {
    REFUSE,
    PASS,
    UNDECIDED, /* between functions only */
};

/* A sandbox as one decision sees it: a reload meanwhile changes nothing here. */
struct sandbox {
    struct sandbox_slot *slot;
    union active_policy active;
    struct sandbox_ref ref;
};

/*
 * In a lockdown or after its lease, a sandbox has no table and no audit mode. Its generation is
 * HALTED plus the reason, which matches no cached verdict.
 */
#define HALTED (1U << 31)

static __always_inline bool sandbox_from_ref(struct sandbox_ref ref, struct sandbox *sandbox)
{
    const __u32 index = ref.slot;

    sandbox->ref = ref;
    sandbox->slot = bpf_map_lookup_elem(&sandboxes, &index);
    if (!sandbox->slot || !ref.id || sandbox->slot->id != ref.id)
        return false;
    sandbox->active.word = *(volatile __u64 *)&sandbox->slot->active.word;

    const __u64 halt_ns = *(volatile __u64 *)&sandbox->slot->halt_ns;
    if (halt_ns && bpf_ktime_get_boot_ns() >= halt_ns)
        sandbox->active.word =
            (union active_policy){
                .generation =
                    HALTED + (halt_ns == LOCKED_DOWN ? REASON_LOCKDOWN : REASON_LEASE_ENDED)}
                .word;
    return true;
}

/* Why the sandbox is halted, or else `reason`. */
static __always_inline enum reason halt_or(const struct sandbox *sandbox, enum reason reason)
{
    return sandbox->active.generation >= HALTED ? sandbox->active.generation - HALTED : reason;
}

static __always_inline bool sandbox_from_cgroup(struct sandbox *sandbox)
{
    const struct sandbox_ref *ref = bpf_get_local_storage(&cgroups, 0);

    return sandbox_from_ref(*ref, sandbox);
}

static __always_inline bool scope_has(__u32 scope, const struct address *address)
{
    const struct local_key key = {.scope = scope, .address = *address};

    return bpf_map_lookup_elem(&locals, &key);
}

static __always_inline __u32 local_scope(const struct sandbox *sandbox)
{
    return sandbox->slot->host_network ? HOST_SCOPE : sandbox->ref.id;
}

/* Whether the address belongs to the sandbox's own network namespace. */
static __always_inline bool is_local(const struct sandbox *sandbox, const struct address *address)
{
    return address_is_loopback(address) || scope_has(local_scope(sandbox), address);
}

static __always_inline bool is_host(const struct sandbox *sandbox, const struct address *address)
{
    return address_is_loopback(address) ? sandbox->slot->host_network
                                        : scope_has(HOST_SCOPE, address);
}

static __always_inline bool destination_equal(const struct destination *a,
                                              const struct destination *b)
{
    return a->port == b->port && address_equal(&a->address, &b->address);
}

/* NULL only when the kernel has no memory. What an earlier sandbox recorded is forgotten. */
static __always_inline struct socket_state *socket_state(const struct sandbox *sandbox, void *sk)
{
    struct socket_state *state = bpf_sk_storage_get(&sockets, sk, 0, BPF_SK_STORAGE_GET_F_CREATE);

    if (state && state->sandbox != sandbox->ref.id)
        *state = (struct socket_state){.sandbox = sandbox->ref.id, .role = ROLE_OLD};
    return state;
}

/* For the hooks that run in a system call. */
static __always_inline void socket_note_process(struct socket_state *state)
{
    const __u32 pid = bpf_get_current_pid_tgid() >> 32;

    state->process.pid = pid;
    state->process.uid = (__u32)bpf_get_current_uid_gid();
    state->process.cgroup = (__u32)bpf_get_current_cgroup_id();
    bpf_get_current_comm(state->process.comm, sizeof(state->process.comm));
}

/* The verifier wants each field of a context read by itself, and clang would merge the reads. */
#define FIELD(field) (*(const volatile __u32 *)&(field))
#define ADDRESS_FROM_V6(array)                                                                     \
    ((struct address){                                                                             \
        .words = {FIELD((array)[0]), FIELD((array)[1]), FIELD((array)[2]), FIELD((array)[3])}})

#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define SOCK_RAW 3

static __always_inline struct destination socket_local(const struct bpf_sock *sk)
{
    const struct address v4 = address_from_v4(FIELD(sk->src_ip4));
    const struct address v6 = ADDRESS_FROM_V6(sk->src_ip6);

    return (struct destination){.address = sk->family == AF_INET ? v4 : v6, .port = sk->src_port};
}

static __always_inline struct destination socket_peer(const struct bpf_sock *sk)
{
    const struct address v4 = address_from_v4(FIELD(sk->dst_ip4));
    const struct address v6 = ADDRESS_FROM_V6(sk->dst_ip6);

    return (struct destination){
        .address = sk->family == AF_INET ? v4 : v6,
        .port = bpf_ntohs(sk->dst_port),
        .protocol = sk->protocol,
    };
}

/* The socket that a packet from `from` to `to` would reach. The caller releases it. */
static __always_inline struct bpf_sock *socket_lookup(void *context, const struct destination *from,
                                                      const struct destination *to)
{
    struct bpf_sock_tuple tuple = {};
    __u32 size = sizeof(tuple.ipv6);

    if (address_is_v4(&to->address)) {
        size = sizeof(tuple.ipv4);
        tuple.ipv4.saddr = from->address.words[3];
        tuple.ipv4.daddr = to->address.words[3];
        tuple.ipv4.sport = bpf_htons(from->port);
        tuple.ipv4.dport = bpf_htons(to->port);
    } else {
        __builtin_memcpy(tuple.ipv6.saddr, &from->address, sizeof(tuple.ipv6.saddr));
        __builtin_memcpy(tuple.ipv6.daddr, &to->address, sizeof(tuple.ipv6.daddr));
        tuple.ipv6.sport = bpf_htons(from->port);
        tuple.ipv6.dport = bpf_htons(to->port);
    }
    if (to->protocol == IPPROTO_TCP)
        return bpf_sk_lookup_tcp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0);
    return bpf_sk_lookup_udp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0);
}
