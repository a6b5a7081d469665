/*
 * Who sent a frame, noted on it at the workload's end of a veth for the filter at the host's end.
 *
 * That filter goes by the frame's socket where it can. But with GRO on its end the driver takes the
 * socket off all but datagrams, and for XDP it copies the frame without it. `tc_index` survives
 * both, and only CAP_NET_ADMIN can set it. A frame that skips the workload's end has no stamp.
 */
#pragma once

#include "sandbox.h"

/* The bits above a slot. The highest keeps them apart from the usual class ids of other filters. */
enum sender {
    SENDER_UNKNOWN = 0,
    SENDER_KERNEL = 0x9000,
    SENDER_IP_SOCKET = 0xa000,
    SENDER_SANDBOX = 0xb000, /* an IP socket of the sandbox in the slot */
    SENDER_SANDBOX_RAW = 0xc000,
};

#define STAMP_SLOT 0x0fff

_Static_assert(MAX_SANDBOXES - 1 <= STAMP_SLOT, "a stamp has no room for the slot");

static __always_inline enum sender stamp_sender(__u32 stamp)
{
    return stamp & ~STAMP_SLOT;
}

static __always_inline bool stamp_has_slot(__u32 stamp)
{
    return stamp_sender(stamp) == SENDER_SANDBOX || stamp_sender(stamp) == SENDER_SANDBOX_RAW;
}

static __always_inline enum sender socket_sender(const struct bpf_sock *sk)
{
    return sk->family == AF_INET || sk->family == AF_INET6 ? SENDER_IP_SOCKET : SENDER_UNKNOWN;
}
