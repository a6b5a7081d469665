#!/usr/bin/env bats
# The first byte that no hello or request could have ends the connection, and its segment stays in.

load ../lab/lab
load ../lab/warm
load sockets.bash
load wire.bash

setup() {
    lab_setup
    spawn in_far python3 -IS "$WIRE/recorder.py" 9000 >received
    wait_for_port tcp 9000 in_far
    make_cgroup agent
}

has_lines() {
    (($(wc -l <received) == $1))
}

in_hex() {
    printf %b "$@" | od -An -v -tx1 | tr -d ' \n'
}

# assert_cut SOUND REST: of the two segments, the server gets both with no sandbox, and else SOUND.
assert_cut() {
    local -r send=(python3 -IS "$WIRE/trickle.py" 9000 "$@") before=$(wc -l <received)

    run_command "${send[@]}"
    run_command 1 in_cgroup agent "${send[@]}"
    wait_until has_lines $((before + 2))
    assert_equal "$(tail -n 2 received | tr '\n' ,)" "$(in_hex "$@"),$(in_hex "$1"),"
}

@test "bytes that cannot begin a hello do not reach the server" {
    attach_cgroup agent --allow 'allowed.test tcp 9000 tls'
    assert_cut '' '\x16\x03\x01\xff\xffsecret'
    assert_cut '\x16\x03\x01' '\x00\x00'
    assert_cut '\x16\x03\x01\x01\x00' '\x02'
    assert_cut '\x16\x03\x01\x01\x00\x01' '\xff\xff\xffsecret'
    assert_denial '.reason == "no-name" and .name == "allowed.test" and .port == 9000'
}

@test "bytes that cannot begin a request do not reach the server" {
    local bytes

    attach_cgroup agent --allow 'allowed.test tcp 9000 http'
    for bytes in '{"key":"secret"}' 0123456789abcdef0123456789abcdef0 'GET secret\r\n'; do
        run_command python3 -IS "$WIRE/trickle.py" 9000 "$bytes"
        wait_until grep -qx "$(in_hex "$bytes")" received
        far_forget
        run_command '?' in_cgroup agent python3 -IS "$WIRE/trickle.py" 9000 "$bytes"
        refute_far_received 'dport=9000 syn'
    done
    assert_denial '.reason == "no-name" and .name == "allowed.test" and .port == 9000'
}
