#!/usr/bin/env bats
# A sandbox gains no lookup that its network namespace could not make by itself.
# shellcheck disable=SC2154  # The lab sets the addresses.

load ../lab/lab
load ../lab/warm
load dns.bash

box_ip() {
    nsenter --net="$NETNS" ip "$@"
}

# has_no_lookups NAME
has_no_lookups() {
    far_forget
    run_command in_box agent "${DIG[@]}" @127.0.0.1 "$1"
    assert_output --partial 'status: SERVFAIL'
    assert not far_queries
    assert_lookup_event deny no-route "$1"
}

# has_lookups NAME
has_lookups() {
    run_command in_box agent "${DIG[@]}" +short @127.0.0.1 "$1"
    assert_output "$ALLOWED4"
}

@test "lookups go upstream only while the namespace has a route to a name server" {
    dns_record '*.wild.test' A "$ALLOWED4"
    make_box agent
    box_ip link set eth0 down
    run_command '!' in_box agent dig +tries=1 +timeout=1 secret.wild.test
    spawn in_box agent sleep 1d
    wait_until grep -q . "$CGROUP/cgroup.procs"
    far_forget
    run_egressctl attach --cgroup "$CGROUP" --netns "$NETNS" --name agent --allow .wild.test
    assert not far_queries
    has_no_lookups no-link.wild.test
    run_command in_box agent "${DIG[@]}" +short @127.0.0.1 localhost
    assert_output 127.0.0.1

    run_egressctl reload agent --mode audit
    box_ip link set eth0 up
    box_ip route add default dev lo
    has_no_lookups audited.test
    box_ip route del default

    box_ip route add "$DNS4" via "$BOX_HOST4"
    has_lookups by-route.wild.test
    box_ip route del "$DNS4"
    has_no_lookups lost.wild.test
    box_ip -6 route add default via fe80::1 dev eth0
    has_lookups by-ipv6.wild.test
}
