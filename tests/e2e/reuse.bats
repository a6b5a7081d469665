#!/usr/bin/env bats
# A verdict for one destination cannot be spent on another.

load ../lab/lab
load ../lab/warm
load sockets

# assert_not_spent STEP...: with a rule for $ALLOWED4 alone, these steps get nothing to $DENIED4.
assert_not_spent() {
    assert_blocked ".address == \"$DENIED4\"" --far "dst=$DENIED4" --allow "$ALLOWED4" -- sock "$@"
    assert_output --partial "$EPERM"

    far_forget
    sandboxed 0 --allow "$ALLOWED4" --allow "$DENIED4" -- sock "$@"
    assert_far_received "dst=$DENIED4"
}

@test "TCP: connecting the same socket again" {
    assert_not_spent open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}" disconnect connect "$DENIED4" 7
}

@test "TCP: Fast Open on a socket that was allowed before" {
    assert_not_spent open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}" disconnect \
        flag fastopen sendto "$DENIED4" 7 secret
}

@test "TCP: connecting a socket that was accepted" {
    assert_not_spent open tcp4 bind 0.0.0.0 9000 listen open tcp4 connect "$HOST4" 9000 \
        accept send hello disconnect connect "$DENIED4" 7
}

@test "TCP: a refused second connect leaves the first connection working" {
    sandboxed 0 --allow "$ALLOWED4" -- \
        sock open tcp4 connect "$ALLOWED4" 7 try connect "$DENIED4" 7 "${ECHO[@]}"
    assert_line 'got hello'
    refute_far_received "dst=$DENIED4"
}

@test "UDP: connecting the same socket again" {
    assert_not_spent open udp4 connect "$ALLOWED4" 7 "${ECHO[@]}" connect "$DENIED4" 7 send secret
}

@test "UDP: an addressed datagram on a connected socket" {
    assert_not_spent open udp4 connect "$ALLOWED4" 7 "${ECHO[@]}" sendto "$DENIED4" 7 secret
}

@test "UDP: an allowed datagram on a socket that is connected to a denied address" {
    assert_not_spent open udp4 connect "$DENIED4" 7 sendto "$ALLOWED4" 7 hello send secret
}

@test "UDP: connecting after an allowed datagram" {
    assert_not_spent open udp4 sendto "$ALLOWED4" 7 hello recv connect "$DENIED4" 7 send secret
}

@test "UDP: a connect to an allowed address that the kernel then fails" {
    ip route replace unreachable 198.51.100.99
    assert_blocked "$(about no-rule packet udp "$DENIED4" 7)" --allow 198.51.100.99 -- \
        sock open udp4 connect "$DENIED4" 7 try connect 198.51.100.99 7 send secret
    assert_output $'connect: No route to host\nsend: '"$EPERM"
}

@test "UDP: a corked datagram that is finished after connecting to an allowed address" {
    assert_not_spent open udp4 connect "$DENIED4" 7 flag more send secret \
        connect "$ALLOWED4" 7 send rest
    assert_not_spent open udp4 connect "$DENIED4" 7 flag more send secret \
        disconnect sendto "$ALLOWED4" 7 rest
}

@test "UDP: the socket that made a lookup" {
    assert_not_spent open udp4 sendto "$DNS4" 53 noise connect "$DENIED4" 7 send secret
    assert_not_spent open udp4 connect "$DNS4" 53 send noise disconnect sendto "$DENIED4" 7 secret

    # While it is connected its address is 127.0.0.1, so no rule would let this one leave.
    assert_blocked ".address == \"$DENIED4\"" --far "dst=$DENIED4" --allow "$ALLOWED4" -- \
        sock open udp4 connect "$DNS4" 53 send noise sendto "$DENIED4" 7 secret
    assert_output "sendto: $EPERM"
}

@test "UDP: the socket that talked to the sandbox's own listener" {
    assert_not_spent open udp4 bind 0.0.0.0 7000 open udp4 connect "$HOST4" 7000 send hello \
        connect "$DENIED4" 7000 send secret
}

@test "UDP: a socket that had a refusal still reaches an allowed address" {
    sandboxed 0 --allow "$ALLOWED4" -- sock open udp4 connect "$DENIED4" 7 try send secret \
        connect "$ALLOWED4" 7 "${ECHO[@]}" try sendto "$DENIED4" 7 secret "${ECHO[@]}"
    refute_far_received "dst=$DENIED4"
}

@test "a wildcard listener does not open its port on remote hosts" {
    assert_not_spent open tcp4 bind 0.0.0.0 7000 listen open tcp4 connect "$DENIED4" 7000
    assert_not_spent open udp4 bind 0.0.0.0 7000 open udp4 sendto "$DENIED4" 7000 secret
}

@test "a listener bound to a remote address does not open that address" {
    assert_not_spent open tcp4 set freebind 1 bind "$DENIED4" 7000 listen \
        open tcp4 connect "$DENIED4" 7000
    assert_not_spent open udp4 set freebind 1 bind "$DENIED4" 7000 \
        open udp4 connect "$DENIED4" 7000 send secret
}

@test "binding to a device does not send loopback traffic to its gateway" {
    assert_blocked '.layer == "packet"' -- \
        sock open udp4 bind 127.0.0.1 7000 open udp4 device uplink sendto 127.0.0.1 7000 secret
}

@test "binding to a device keeps an allowed address in reach" {
    sandboxed 0 --allow "$ALLOWED4" -- sock open tcp4 device uplink connect "$ALLOWED4" 7 \
        "${ECHO[@]}" open udp4 device uplink bind "$HOST4" 0 sendto "$ALLOWED4" 7 hello recv
}

# assert_no_detour VIA STEP...: as root, since a kernel may keep source routes from other users.
assert_no_detour() {
    assert_blocked '.reason == "source-route" and .layer == "packet"' --far "dst=$1" --cgroup job \
        --allow "$ALLOWED4" --allow "$ALLOWED6" -- sock "${@:2}"
}

@test "an IP source route is dropped, on a socket with a verdict too" {
    make_cgroup job
    assert_no_detour "$DENIED4" open udp4 via "$DENIED4" sendto "$ALLOWED4" 7 secret
    assert_no_detour "$DENIED4" open udp4 connect "$ALLOWED4" 7 "${ECHO[@]}" \
        via "$DENIED4" send secret
    assert_no_detour "$DENIED4" open tcp4 via "$DENIED4" nonblocking connect "$ALLOWED4" 7
}

@test "an IPv6 routing header is dropped, on a socket with a verdict too" {
    make_cgroup job
    assert_no_detour "$DENIED6" open udp6 via "$DENIED6" sendto "$ALLOWED6" 7 secret
    assert_no_detour "$DENIED6" open tcp6 connect "$ALLOWED6" 7 "${ECHO[@]}" \
        via "$DENIED6" send secret
}
