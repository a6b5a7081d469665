#!/usr/bin/env bats
# Everything works over IPv4 where IPv6 is turned off.

load ../lab/lab
load sockets

OFF=(sysctl -qw net.ipv6.conf.all.disable_ipv6=1 net.ipv6.conf.default.disable_ipv6=1)
RULES=(--allow allowed.test --allow 'allowed.test udp 7')

# assert_ipv4_works PREFIX...
assert_ipv4_works() {
    run_command "$@" curl -sS https://allowed.test/
    assert_output 'hello from allowed.test'
    run_command "$@" dig +short +tcp allowed.test
    assert_output "$ALLOWED4"
    run_command "$@" sock_musl open udp4 connect allowed.test 7 "${ECHO[@]}"
    refute_event '.verdict == "deny"'
}

@test "a box with no IPv6" {
    make_box box
    in_box box "${OFF[@]}"
    attach_box box "${RULES[@]}"
    assert_ipv4_works in_box box
}

@test "a box that loses IPv6 after the attach" {
    make_box box
    attach_box box "${RULES[@]}"
    in_box box "${OFF[@]}"
    assert_ipv4_works in_box box
}

@test "IPv6 that is turned on after the attach is enforced" {
    make_box box
    in_box box "${OFF[@]}"
    attach_box box --allow "$ALLOWED6"
    in_box box sysctl -qw net.ipv6.conf.all.disable_ipv6=0
    in_box box ip address add "$BOX6/64" dev eth0 nodad
    in_box box ip route add default via "$BOX_HOST6"

    run_command 1 in_box box \
        sock open tcp6 connect "$ALLOWED6" 7 "${ECHO[@]}" open tcp6 connect "$DENIED6" 7
    assert_output $'got hello\nconnect: '"$EPERM"
    refute_far_received "dst=$DENIED6"
}

# The host's addresses do not come back, so the tests that take its IPv6 away are the last.

@test "run, on a host with no IPv6" {
    "${OFF[@]}"
    assert_ipv4_works egressctl run --user "$LAB_USER" "${RULES[@]}" --
    assert_blocked "$(about no-rule connect tcp "$DENIED4" 7)" "${RULES[@]}" -- \
        sock open tcp4 connect "$DENIED4" 7
}

@test "a policy with IPv6 rules loads on a host with no IPv6" {
    "${OFF[@]}"
    sandboxed 0 --allow "$ALLOWED6" --allow "$ALLOWED4" -- \
        sock open tcp6 connect "::ffff:$ALLOWED4" 7 "${ECHO[@]}"
}
