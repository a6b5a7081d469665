/*
 * Where the workload's ping sockets live when the host refuses its user one: a network namespace
 * that has the host's addresses and one link, a tun, at whose other end is broker/ping_relay.h.
 *
 * The sockets belong to the sandbox's cgroup, so its hooks judge each packet before the tun has it.
 * A raw socket would not do: it can forge headers, and reads all of the host's ICMP.
 */
#pragma once

#include <sys/types.h>

/*
 * A descriptor of the namespace, which stays open, or a negative errno. The first call makes it,
 * for the members of `group`. Each call brings its addresses up to date.
 */
int ping_network_prepare(gid_t group);
