#!/usr/bin/env bats
# The C library of an attached cgroup must not ask the host's resolvers over their Unix sockets.
# Each is a stand-in, in the lab's own /run. vm/systemd.bats has the real systemd-resolved.

load ../lab/lab
load sockets.bash
load unix.bash

SOCKETS=(/run/nscd/socket /run/avahi-daemon/socket /run/systemd/resolve/io.systemd.Resolve)

@test "a cgroup's lookups go to DNS and not to the host's resolvers, or attach says that they do" {
    local socket

    make_cgroup agent
    for socket in "${SOCKETS[@]}" /run/nscd/other; do
        serve "$socket"
        run_command in_cgroup agent unixpeer send stream "$socket"
    done
    attach_cgroup agent --allow allowed.test
    if ! kernel_is_at_least 6.7; then
        for socket in "${SOCKETS[@]}"; do
            assert_stderr --partial "not covered: lookups through $socket"
        done
        return
    fi
    refute_stderr --partial lookups

    run_command in_cgroup agent curl -sS https://allowed.test/
    run_command 2 in_cgroup agent getent hosts denied.test
    assert_event '.verdict == "deny" and .name == "denied.test"'
    for socket in "${SOCKETS[@]}"; do
        run_command 1 in_cgroup agent unixpeer send stream "$socket" "/var$socket"
        assert_output ''
    done
    run_command in_cgroup agent unixpeer send stream /run/nscd/other
    assert_reached 1 "${SOCKETS[1]}"
    assert_reached 1 "${SOCKETS[2]}"

    run_egressctl detach agent
    run_command in_cgroup agent unixpeer send stream "${SOCKETS[@]}"
}
