#!/usr/bin/env bats
# UDP: an addressed datagram is judged at sendmsg, a connected one as a packet.

load ../lab/lab
load ../lab/warm
load sockets

# assert_only_by_rule LAYER ADDRESS STEP COMMAND...: STEP is where COMMAND must fail with no rule.
assert_only_by_rule() {
    local -r layer=$1 address=$2 step=$3
    shift 3

    assert_blocked "$(about no-rule "$layer" udp "$address" 7) and .uid == $LAB_UID" \
        --allow "$address tcp 7" --allow "$address udp 123" -- "$@"
    assert_output "$step: $EPERM"

    sandboxed 0 --allow "$address udp 7" -- "$@"
    assert_output 'got hello'
}

@test "an addressed datagram needs a rule" {
    assert_only_by_rule connect "$DENIED4" sendto sock open udp4 sendto "$DENIED4" 7 hello recv
    assert_only_by_rule connect "$DENIED6" sendto sock open udp6 sendto "$DENIED6" 7 hello recv
}

@test "a connected socket is refused at its first send, not at connect" {
    assert_only_by_rule packet "$DENIED4" send sock open udp4 connect "$DENIED4" 7 "${ECHO[@]}"
    assert_only_by_rule packet "$DENIED6" send sock open udp6 connect "$DENIED6" 7 "${ECHO[@]}"
}

@test "an IPv6 socket's IPv4 destinations are judged as IPv4" {
    assert_only_by_rule connect "$DENIED4" sendto \
        sock open udp6 sendto "::ffff:$DENIED4" 7 hello recv
    assert_only_by_rule connect "$DENIED4" sendto sock open udp6 sendto "$DENIED4" 7 hello recv
}

@test "a socket connected to a mapped address is judged as IPv4" {
    local -r client=(sock open udp6 connect "::ffff:$DENIED4" 7 "${ECHO[@]}")

    assert_blocked ".reason == \"no-rule\" and .address == \"$DENIED4\"" --allow ::/0 -- \
        "${client[@]}"
    assert_output "send: $EPERM"
    sandboxed 0 --allow "$DENIED4 udp 7" -- "${client[@]}"
}

@test "an address with no family is still a destination" {
    assert_only_by_rule connect "$DENIED4" sendto-unspec \
        sock open udp4 sendto-unspec "$DENIED4" 7 hello recv
}

@test "a datagram that needs fragments passes whole or not at all" {
    assert_only_by_rule connect "$DENIED4" sendto \
        sock open udp4 pad 9000 sendto "$DENIED4" 7 hello recv
    assert_only_by_rule packet "$DENIED6" send \
        sock open udp6 pad 9000 connect "$DENIED6" 7 "${ECHO[@]}"
}

@test "a segmented send passes whole or not at all" {
    assert_only_by_rule packet "$DENIED4" send \
        sock open udp4 set segment 1000 pad 4000 connect "$DENIED4" 7 "${ECHO[@]}"
}

@test "io_uring is judged like a system call" {
    assert_only_by_rule connect "$DENIED4" send uring_echo udp "$DENIED4" 7 hello
}

@test "each datagram of a sendmmsg is judged alone" {
    assert_blocked "$(about no-rule connect udp "$DENIED4" 7)" --far "dst=$DENIED4" \
        --allow "$ALLOWED4" -- sock open udp4 send-pair "$ALLOWED4" 7 "$DENIED4" 7 hello recv
    assert_output $'sent 1\ngot hello'
}

denials_add_up_to() {
    [[ $(events '.verdict == "deny" or .type == "lost"' | jq -s 'map(.count) | add') == "$1" ]]
}

@test "every datagram of a burst is refused and counted" {
    local steps=()

    for _ in {1..100}; do
        steps+=(try send secret)
    done
    assert_blocked "$(about no-rule packet udp "$DENIED4" 7)" -- \
        sock open udp4 connect "$DENIED4" 7 "${steps[@]}"
    assert_equal "$(grep -c "send: $EPERM" <<<"$output")" 100
    wait_until denials_add_up_to 100
}

@test "QUIC's port stays closed unless a name rule says udp" {
    local -r client=(sock lookup allowed.test open udp4 connect "$ALLOWED4" 443 "${ECHO[@]}")

    assert_blocked "$(about no-rule packet udp "$ALLOWED4" 443)" --far "dst=$ALLOWED4" \
        --allow allowed.test -- "${client[@]}"
    sandboxed 0 --allow 'allowed.test udp 443' -- "${client[@]}"
}

@test "multicast and broadcast are private" {
    assert_blocked "$(about private connect udp 239.1.2.3 7)" --allow @internet -- \
        sock open udp4 sendto 239.1.2.3 7 hello
    assert_blocked "$(about private connect udp 255.255.255.255 7)" --allow @internet -- \
        sock open udp4 set broadcast 1 sendto 255.255.255.255 7 hello

    far_forget
    sandboxed 0 --allow 239.1.2.3 -- sock open udp4 sendto 239.1.2.3 7 hello
    assert_far_received dst=239.1.2.3
}

@test "a connect that sends nothing is neither refused nor logged" {
    sandboxed 0 -- sock open udp4 connect "$DENIED4" 7 disconnect connect "$PRIVATE4" 9 \
        open udp6 connect "$DENIED6" 0 connect "::ffff:$DENIED4" 7
    refute_denials
    refute_event '.type == "decision"'
}

@test "glibc sorts a name's addresses as it does outside, with no denial" {
    dns_record many.test AAAA 2001:db8:dead::1
    dns_record many.test AAAA "$ALLOWED6"
    dns_record many.test A "$ALLOWED4"
    ip route replace unreachable 2001:db8:dead::/48
    run_command as_user sock lookup many.test
    assert_line --index 2 2001:db8:dead::1
    local -r order=$output

    sandboxed 0 --allow 'many.test tcp 7' -- sock lookup many.test
    assert_output "$order"
    refute_denials
}
