#!/usr/bin/env bats
# How rules combine in the kernel: deny, the groups of addresses, and audit mode.

load ../lab/lab
load ../lab/warm
load sockets

@test "deny beats allow, whichever is the narrower" {
    printf '%s\n' 'allow 203.0.113.0/24' "deny $DENIED4" "allow $DENIED6" 'deny 2001:db8:1::/48' \
        >both.policy

    assert_blocked "$(about deny-rule connect tcp "$DENIED4" 7) and (.rule | endswith(\":2\"))" \
        --policy both.policy -- sock open tcp4 connect "$DENIED4" 7
    assert_blocked "$(about deny-rule connect tcp "$DENIED6" 7) and (.rule | endswith(\":4\"))" \
        --policy both.policy -- sock open tcp6 connect "$DENIED6" 7
    sandboxed 0 --policy both.policy -- sock open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}"
}

@test "a deny rule for one port leaves the others open" {
    printf '%s\n' "allow $ALLOWED4" 'deny 203.0.113.0/24 tcp 7001' >port.policy

    assert_blocked "$(about deny-rule connect tcp "$ALLOWED4" 7001)" --policy port.policy -- \
        sock open tcp4 connect "$ALLOWED4" 7001
    sandboxed 0 --policy port.policy -- sock open tcp4 connect "$ALLOWED4" 7000 \
        open udp4 sendto "$ALLOWED4" 7001 hello recv
}

@test "a denied address stays closed when an allowed name resolves to it" {
    printf '%s\n' 'allow allowed.test tcp 7,7000' "deny $ALLOWED4 tcp 7" >name.policy

    assert_blocked "$(about deny-rule connect tcp "$ALLOWED4" 7)" --far "dst=$ALLOWED4 dport=7" \
        --policy name.policy -- sock lookup allowed.test \
        open tcp4 connect "$ALLOWED4" 7000 open tcp4 connect "$ALLOWED4" 7
    assert_far_received "dst=$ALLOWED4 dport=7000"
}

@test "@internet opens public addresses and no private one" {
    sandboxed 0 --allow @internet -- sock open tcp4 connect "$OTHER4" 7 \
        open tcp6 connect "$OTHER6" 7 open udp4 sendto "$OTHER4" 7 hello recv
    assert_blocked "$(about private connect tcp "$PRIVATE4" 7)" --allow @internet -- \
        sock open tcp4 connect "$PRIVATE4" 7
    assert_blocked "$(about private connect tcp "$PRIVATE6" 7)" --allow @internet -- \
        sock open tcp6 connect "$PRIVATE6" 7
}

@test "a prefix opens a private range only from inside it" {
    local -r client=(sock open tcp4 connect "$PRIVATE4" 7)

    assert_blocked "$(about private connect tcp "$PRIVATE4" 7)" \
        --allow 0.0.0.0/0 --allow 10.0.0.0/7 -- "${client[@]}"
    sandboxed 0 --allow 10.20.0.0/16 -- "${client[@]}"
}

@test "@private opens private addresses and no public one" {
    sandboxed 0 --allow '@private tcp 7' -- \
        sock open tcp4 connect "$PRIVATE4" 7 open tcp6 connect "$PRIVATE6" 7
    assert_blocked "$(about no-rule connect tcp "$OTHER4" 7)" --allow @private -- \
        sock open tcp4 connect "$OTHER4" 7
}

@test "audit mode lets through what it reports" {
    echo "deny $OTHER4" >audit.policy

    sandboxed 0 --mode audit --policy audit.policy --allow "$ALLOWED4" -- sock \
        open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}" \
        open tcp6 connect "$DENIED6" 7 "${ECHO[@]}" "${ECHO[@]}" \
        open tcp4 connect "$OTHER4" 7 "${ECHO[@]}" \
        open udp4 sendto "$PRIVATE4" 7 hello recv \
        open udp4 connect "$DENIED4" 123 "${ECHO[@]}" \
        open ping4 ping "$DENIED4"

    for filter in "$(about no-rule connect tcp "$DENIED6" 7) and .count == 1" \
        "$(about deny-rule connect tcp "$OTHER4" 7)" "$(about private connect udp "$PRIVATE4" 7)" \
        "$(about no-rule packet udp "$DENIED4" 123)" "$(about no-rule packet icmp "$DENIED4")"; do
        assert_event ".verdict == \"audit\" and $filter"
    done
    refute_event ".verdict == \"deny\" or (.verdict == \"audit\" and .address == \"$ALLOWED4\")"
}
