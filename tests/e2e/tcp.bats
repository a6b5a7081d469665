#!/usr/bin/env bats
# TCP is judged at connect, however the connection is begun.

load ../lab/lab
load ../lab/warm
load sockets

# assert_only_by_rule ADDRESS PORT STEP COMMAND...: STEP is where COMMAND must fail with no rule.
assert_only_by_rule() {
    local -r address=$1 port=$2 step=$3
    shift 3

    assert_blocked "$(about no-rule connect tcp "$address" "$port")" \
        --allow "$ALLOWED4" --allow "$ALLOWED6" -- "$@"
    assert_output "$step: $EPERM"

    sandboxed 0 --allow "$address tcp $port" -- "$@"
    assert_output 'got hello'
}

@test "IPv4: connect fails with EPERM unless a rule allows the address" {
    assert_only_by_rule "$DENIED4" 7 connect sock open tcp4 connect "$DENIED4" 7 "${ECHO[@]}"
    assert_denial ".comm == \"sock\" and .uid == $LAB_UID and .pid > 0 and .count == 1"
    assert_event ".verdict == \"allow\" and $(about rule connect tcp "$DENIED4" 7)"
}

@test "IPv6: connect fails with EPERM unless a rule allows the address" {
    assert_only_by_rule "$DENIED6" 7 connect sock open tcp6 connect "$DENIED6" 7 "${ECHO[@]}"
}

@test "a mapped address is judged as IPv4" {
    local -r client=(sock open tcp6 connect "::ffff:$DENIED4" 7 "${ECHO[@]}")

    assert_only_by_rule "$DENIED4" 7 connect "${client[@]}"
    assert_blocked ".address == \"$DENIED4\"" --allow ::/0 -- "${client[@]}"
}

@test "a non-blocking connect fails at once too" {
    assert_blocked "$(about no-rule connect tcp "$DENIED4" 7)" -- \
        sock open tcp4 nonblocking connect "$DENIED4" 7
    assert_output "connect: $EPERM"
}

@test "Fast Open by sendto puts no data on the wire" {
    assert_only_by_rule "$DENIED4" 7 sendto \
        sock open tcp4 set fastopen-no-cookie 1 flag fastopen sendto "$DENIED4" 7 hello recv
    assert_only_by_rule "$DENIED6" 7 sendto \
        sock open tcp6 set fastopen-no-cookie 1 flag fastopen sendto "$DENIED6" 7 hello recv
}

@test "Fast Open by a deferred connect puts no data on the wire" {
    assert_only_by_rule "$DENIED4" 7 connect sock open tcp4 \
        set fastopen-no-cookie 1 set fastopen-connect 1 connect "$DENIED4" 7 "${ECHO[@]}"
}

@test "io_uring is judged like a system call" {
    assert_only_by_rule "$DENIED4" 7 connect uring_echo tcp "$DENIED4" 7 hello
}

@test "a static binary is judged like any other" {
    assert_only_by_rule "$DENIED4" 7 connect sock_musl open tcp4 connect "$DENIED4" 7 "${ECHO[@]}"
}

@test "an MPTCP socket is refused with the error on which clients fall back to TCP" {
    run_command as_user sock open mptcp4 connect "$ALLOWED4" 7 "${ECHO[@]}"
    run_command as_user sock open mptcp6 connect "$ALLOWED6" 7 "${ECHO[@]}"

    sandboxed 0 --allow "$ALLOWED4" -- \
        sock try open mptcp4 try open mptcp6 open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}"
    assert_output $'open: Protocol not supported\nopen: Protocol not supported\ngot hello'
}

@test "an MPTCP socket from before the attach reaches no denied address" {
    make_cgroup job
    start_paused in_cgroup job sock open mptcp4 "${PAUSE[@]}" connect "$DENIED4" 7 "${ECHO[@]}"
    attach_cgroup job
    far_forget
    resume 1
    refute_far_received
    assert_denial ".address == \"$DENIED4\""
}

@test "a rule opens its ports, both ends of a range included, and no others" {
    local -r rule="$ALLOWED4 tcp 7001-7002"

    sandboxed 0 --allow "$rule" -- sock open tcp4 connect "$ALLOWED4" 7001 "${ECHO[@]}" \
        open tcp4 connect "$ALLOWED4" 7002 "${ECHO[@]}"
    for port in 7000 7003; do
        assert_blocked "$(about no-rule connect tcp "$ALLOWED4" "$port")" --allow "$rule" \
            --allow "$ALLOWED4 udp $port" -- sock open tcp4 connect "$ALLOWED4" "$port"
    done
}

@test "a prefix opens its first and last address, and neither neighbour" {
    sandboxed 0 --allow 203.0.113.8/29 -- \
        sock open tcp4 connect 203.0.113.8 7 open tcp4 connect 203.0.113.15 7
    for address in 203.0.113.7 203.0.113.16; do
        assert_blocked "$(about no-rule connect tcp "$address" 7)" --allow 203.0.113.8/29 -- \
            sock open tcp4 connect "$address" 7
    done
}

@test "root in a network namespace of its own is judged the same" {
    make_box box
    assert_blocked "$(about no-rule connect tcp "$DENIED4" 7) and .uid == 0" --box box -- \
        sock open tcp4 connect "$DENIED4" 7
    assert_output "connect: $EPERM"

    attach_box box --allow "$DENIED4" --allow "$DENIED6"
    run_command in_box box sock open tcp4 connect "$DENIED4" 7 "${ECHO[@]}" \
        open tcp6 connect "$DENIED6" 7 "${ECHO[@]}"
}

@test "a sandbox restricts no process outside it" {
    make_cgroup job
    make_cgroup neighbour
    attach_cgroup job
    run_command 1 in_cgroup job sock open tcp4 connect "$DENIED4" 7
    run_command in_cgroup neighbour sock open tcp4 connect "$DENIED4" 7 "${ECHO[@]}"
    run_command sock open tcp4 connect "$DENIED4" 7 "${ECHO[@]}"
}
