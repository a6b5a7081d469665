#!/usr/bin/env bats
# Ping sockets, raw sockets and other IP protocols are judged by their header.

load ../lab/lab
load ../lab/warm
load sockets

@test "a ping socket needs an icmp rule" {
    assert_blocked "$(about no-rule packet icmp "$DENIED4")" \
        --allow "$DENIED4 tcp 1-65535" --allow "$ALLOWED4 icmp" -- sock open ping4 ping "$DENIED4"
    assert_output "ping: $EPERM"

    # The kernel does not tell an IPv6 ping socket that its packet was dropped.
    assert_blocked "$(about no-rule packet icmp "$DENIED6")" \
        --allow "$DENIED6 udp 1-65535" -- sock open ping6 send-ping "$DENIED6"

    sandboxed 0 --allow "$DENIED4 icmp" --allow "$DENIED6 icmp" -- \
        sock open ping4 ping "$DENIED4" open ping6 ping "$DENIED6"
}

@test "a ping socket that is connected to an allowed address pings no other" {
    assert_blocked "$(about no-rule packet icmp "$DENIED4")" --far "dst=$DENIED4" \
        --allow "$ALLOWED4" -- \
        sock open ping4 connect "$ALLOWED4" 0 ping "$ALLOWED4" ping "$DENIED4"
}

# assert_raw_only_by_rule KIND SOURCE DESTINATION RULE
assert_raw_only_by_rule() {
    local -r client=(rawsend "$1" "$2" 4000 "$3" 7)

    assert_blocked ".reason == \"no-rule\" and .layer == \"packet\" and .address == \"$3\"" \
        --far "dst=$3" --cgroup job --allow "$3 tcp 8" --allow "$3 udp 8" -- "${client[@]}"
    assert_output "send: $EPERM"

    attach_cgroup job --allow "$4"
    far_forget
    run_command in_cgroup job "${client[@]}"
    assert_far_received "dst=$3"
    run_egressctl detach job
}

@test "raw ICMP needs an icmp rule" {
    make_cgroup job
    assert_raw_only_by_rule ping "$HOST4" "$DENIED4" "$DENIED4 icmp"
    assert_raw_only_by_rule ping "$HOST6" "$DENIED6" "$DENIED6 icmp"
}

@test "raw TCP needs a rule for its port, even when it looks like a reply" {
    make_cgroup job
    assert_raw_only_by_rule syn "$HOST4" "$DENIED4" "$DENIED4 tcp 7"
    assert_raw_only_by_rule syn-ack "$HOST6" "$DENIED6" "$DENIED6 tcp 7"
}

@test "raw UDP needs a rule for its port, behind options too" {
    make_cgroup job
    assert_raw_only_by_rule options-udp "$HOST4" "$DENIED4" "$DENIED4 udp 7"
    assert_raw_only_by_rule options-udp "$HOST6" "$DENIED6" "$DENIED6 udp 7"
}

@test "any other IP protocol needs a rule for the whole address" {
    local -r gre=47 sctp=132

    make_cgroup job
    assert_raw_only_by_rule "$gre" "$HOST4" "$DENIED4" "$DENIED4"
    assert_raw_only_by_rule "$sctp" "$HOST6" "$DENIED6" "$DENIED6"
}

@test "a raw packet is judged by its header, not by the address given to sendto" {
    make_cgroup job
    assert_blocked "$(about no-rule packet udp "$DENIED4" 7)" --cgroup job --allow "$ALLOWED4" -- \
        rawsend udp "$HOST4" 4000 "$DENIED4" 7 "$ALLOWED4"
}

@test "a handmade fragment, which hides its port, is dropped" {
    make_cgroup job
    assert_blocked '.reason == "malformed"' --cgroup job --allow "$ALLOWED4 udp 7" -- \
        rawsend fragment "$HOST4" 4000 "$ALLOWED4" 7
    assert_blocked '.reason == "malformed"' --cgroup job --allow "$ALLOWED6 udp 7" -- \
        rawsend fragment "$HOST6" 4000 "$ALLOWED6" 7
}

@test "a name rule admits no raw socket" {
    make_box box
    assert_blocked "$(about raw-socket packet tcp "$ALLOWED4" 7)" --box box \
        --far "sport=4000 proto=tcp dst=$ALLOWED4" --allow 'allowed.test tcp 7' -- sh -ec "
            sock lookup allowed.test open tcp4 connect $ALLOWED4 7 send hello recv
            rawsend syn $BOX4 4000 $ALLOWED4 7"
    assert_line 'got hello'
    assert_line "send: $EPERM"
}

@test "a raw datagram reaches no name server, whatever the rules say" {
    make_cgroup job
    assert_blocked "$(about dns-bypass packet udp "$DNS4" 53)" --cgroup job --allow "$DNS4" -- \
        rawsend udp "$HOST4" 4000 "$DNS4" 53
}

@test "under run there is no raw socket to begin with" {
    sandboxed 1 --allow "$ALLOWED4" -- rawsend udp "$HOST4" 4000 "$ALLOWED4" 7
    assert_output "open: $EPERM"
}
