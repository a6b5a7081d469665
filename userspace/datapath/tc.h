/*
 * Attaches a program to a network interface: first among TCX's programs where the kernel has TCX,
 * since those run before any filter, and otherwise as the first clsact filter that it can be.
 * Like the cgroup programs it is attached directly, and stays without the daemon.
 */
#pragma once

#include "datapath/kernel.h"

struct tc_hook {
    int netns; /* may be NETNS_OWN; any other gets a filter, never TCX */
    uint32_t ifindex;
    bool egress;
    enum kernel_program program;
    uint16_t class_id;    /* a filter's: tells one attachment from another */
    uint16_t class_flags; /* the program reads both as one number */
};

/* Idempotent. It replaces another build's program with no instant at which neither runs. */
int tc_attach(const struct kernel *kernel, const struct tc_hook *hook);

/* Succeeds when the program or the interface is gone already. TCX waits some 20 ms here. */
int tc_detach(const struct kernel *kernel, const struct tc_hook *hook);

enum tc_standing {
    TC_ABSENT,
    TC_BEHIND, /* another program runs before it, and could pass or redirect a frame */
    TC_FIRST,
};

enum tc_standing tc_standing(const struct kernel *kernel, const struct tc_hook *hook);
