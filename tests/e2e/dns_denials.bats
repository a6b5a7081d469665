#!/usr/bin/env bats
# Lookups that must not leave, and answers that must not reach the workload.

load ../lab/lab
load ../lab/warm
load dns

@test "a denied name is not looked up, at any server, over UDP or TCP" {
    local server transport

    for server in "$DNS4" 203.0.113.53 "$DNS6"; do
        for transport in +notcp +tcp; do
            assert_blocked '.layer == "dns" and .reason == "no-rule" and .name == "denied.test"' \
                --allow allowed.test -- "${DIG[@]}" "$transport" "@$server" denied.test
            assert_output --partial 'status: NXDOMAIN'
        done
    done
}

# dig refuses to ask a mapped address.
@test "a denied name is not looked up at a mapped address" {
    local transport

    for transport in udp tcp; do
        assert_blocked '.layer == "dns" and .reason == "no-rule" and .name == "denied.test"' \
            --allow allowed.test -- python3 -c "$SEND_QUERIES" "::ffff:$DNS4" "$transport" 1 denied.test
        assert_output '{3: 1}'
    done
}

@test "no record type gets a denied name out" {
    assert_blocked '.name == "secret.denied.test" and .query_type == "TXT"' --allow allowed.test \
        -- "${DIG[@]}" secret.denied.test TXT
    confine --allow allowed.test
    for type in AAAA MX NS SRV HTTPS ANY TYPE65280; do
        assert_empty_reply NXDOMAIN denied.test "$type"
        assert_lookup_event deny no-rule denied.test ".query_type == \"$type\""
    done
    refute_far_received
}

@test "a local stub does not look up a denied name" {
    spawn_dns 127.0.0.53
    echo 'nameserver 127.0.0.53' >/etc/resolv.conf
    run_command getent hosts denied.test
    far_queries name=denied.test

    confine --allow allowed.test
    far_forget
    inside 2 getent hosts denied.test
    not far_queries
    assert_lookup_event deny no-rule denied.test
    assert_resolves "$ALLOWED4" allowed.test
}

@test "a local stub on another port is out of reach" {
    spawn_dns 127.0.0.1 5353
    run_command "${DIG[@]}" -p 5353 @127.0.0.1 denied.test
    far_queries name=denied.test

    confine --allow allowed.test --resolver 127.0.0.1:5353
    far_forget
    inside '!' dig +tries=1 +timeout=1 -p 5353 @127.0.0.1 denied.test
    not far_queries
    assert_event '.verdict == "deny" and .port == 5353'
    assert_resolves "$ALLOWED4" allowed.test
}

@test "a stub's second address does not look up a denied name either" {
    spawn_dns 127.0.0.54
    echo 'nameserver 127.0.0.53' >/etc/resolv.conf
    run_command "${DIG[@]}" @127.0.0.54 denied.test
    far_queries name=denied.test

    confine --allow @host
    far_forget
    assert_empty_reply NXDOMAIN @127.0.0.54 denied.test
    assert_empty_reply NXDOMAIN @127.0.0.54 +tcp denied.test
    not far_queries
    assert_lookup_event deny no-rule denied.test
}

@test "the upstream server's ports for DNS over TLS, QUIC and HTTPS stay closed" {
    local -r rules=(--allow allowed.test --resolver "$DNS4")
    local kind

    for kind in tcp udp; do
        assert_blocked ".protocol == \"$kind\" and .address == \"$DNS4\" and .port == 853" \
            "${rules[@]}" -- sock open "${kind}4" connect "$DNS4" 853 send secret recv
    done
    assert_blocked ".address == \"$DNS4\" and .port == 443" "${rules[@]}" -- \
        curl -sS --data secret "https://$DNS4/dns-query"
}

@test "only the name, in lower case, and the type go upstream" {
    local -r query=("${DIG[@]}" +qid=4660 +dnssec +cdflag +ednsopt=65001:5ec7e7 aLLoWeD.tEsT)

    run_command "${query[@]}"
    far_queries 'name=aLLoWeD.tEsT .* hex=1234.*5ec7e7.*'

    confine --allow allowed.test
    far_forget
    inside "${query[@]}"
    assert_output --regexp "aLLoWeD.tEsT.*$ALLOWED4"
    run far_queries
    assert_output --regexp '^[^ ]+ type=A .* hex=....0100000100000000000107616c6c6f7765640474657374000001000100002904d0000000000000$'
}

@test "an unusual type, class or operation carries nothing out" {
    assert_blocked '.incidental == "query-type" and .query_type == "TYPE4660"' \
        --allow allowed.test -- "${DIG[@]}" allowed.test TYPE4660
    confine --allow allowed.test
    assert_empty_reply NOERROR allowed.test ANY
    assert_empty_reply REFUSED -c CH -t A -q allowed.test
    assert_empty_reply NOTIMP +opcode=status allowed.test
    assert_empty_reply BADVERS +edns=1 +noednsnegotiation allowed.test
    assert_empty_reply FORMERR +header-only
    assert_lookup_event deny malformed allowed.test
    refute_far_received
}

@test "a name that only resembles an allowed one is denied" {
    local name

    confine --allow allowed.test --allow '*.wild.test'
    for name in xallowed.test allowed.testx x.allowed.test allowed.test.denied.test wild.test; do
        assert_empty_reply NXDOMAIN "$name"
        assert_lookup_event deny no-rule "$name"
    done
    for name in 'allowed\046test' 'allowed.test\000.denied.test' 'x\046wild.test' '\255.wild.test'; do
        assert_empty_reply NXDOMAIN "$name"
        assert_lookup_event deny malformed "$name"
    done
    refute_far_received
    run_command "${DIG[@]}" 'allowed\046test'
    assert_far_received
}

@test "a deny rule beats a wildcard, and the event names it" {
    printf 'allow *.test\ndeny denied.test\n' >rules.policy
    assert_blocked '.reason == "deny-rule" and (.rule | endswith("rules.policy:2"))' \
        --policy rules.policy -- "${DIG[@]}" denied.test
}

@test "an allowed name does not lead to a private address" {
    assert_blocked ".reason == \"private\" and .name == \"private.test\" and .address == \"$PRIVATE4\"" \
        --far "dst=($PRIVATE4|$PRIVATE6)" --allow private.test -- curl -sS https://private.test/
    run_egressctl run --allow 'private.test private' -- curl -sS https://private.test/
    assert_output 'hello from private.test'
}

@test "guarded addresses are dropped from an answer, and the rest stay" {
    local address

    for address in 127.0.0.1 0.0.0.0 "$HOST4" "$PRIVATE4" "$ALLOWED4"; do
        dns_record mixed.test A "$address"
    done
    dns_record mixed.test AAAA "::ffff:$PRIVATE4"
    dns_record mixed.test AAAA ::1
    confine --allow mixed.test
    assert_resolves "$ALLOWED4" mixed.test
    assert_empty_reply NOERROR mixed.test AAAA
    assert_lookup_event deny private mixed.test ".address == \"$HOST4\""
}

@test "a name that turns private later is stopped then" {
    dns_record turn.test A "$ALLOWED4" 0
    confine --allow turn.test
    inside curl -sS https://turn.test/

    dns_remove turn.test
    dns_record turn.test CNAME private.test
    inside 6 curl -sS https://turn.test/
    inside 7 curl -sS "https://$PRIVATE4/"
    refute_far_received "dst=($PRIVATE4|$PRIVATE6)"
    assert_lookup_event deny private turn.test
}

# These addresses appear in answers only. Nothing is sent to them.
@test "a metadata address is dropped despite the private option, and in audit mode" {
    dns_record cloud.test A 169.254.169.254
    dns_record cloud.test AAAA fd00:ec2::254
    dns_record unlisted.test A 168.63.129.16
    confine --allow 'cloud.test private' --mode audit
    assert_empty_reply NOERROR cloud.test A
    assert_empty_reply NOERROR cloud.test AAAA
    assert_empty_reply NOERROR unlisted.test A
    assert_lookup_event deny metadata cloud.test
    assert_lookup_event deny metadata unlisted.test
}

@test "audit mode answers, and reports what it would have refused" {
    confine --allow private.test --mode audit
    assert_resolves "$DENIED4" denied.test
    assert_resolves "$PRIVATE4" private.test
    assert_lookup_event audit no-rule denied.test
    assert_lookup_event audit private private.test
}

# assert_cannot_answer ADDRESS RESOLVER
assert_cannot_answer() {
    confine --allow allowed.test --resolver "$2"
    spawn in_cgroup agent python3 "$REPO/tests/lab/farside/nameserver.py" "$LAB/far" "$1" 5353
    wait_for_port tcp 5353
    spawn in_cgroup agent "${DIG[@]}" allowed.test >/dev/null
    assert_lookup_event allow no-answer allowed.test
    assert not far_queries

    run_command "${DIG[@]}" +short -p 5353 "@$1" allowed.test
    assert_output "$ALLOWED4"
}

@test "a workload that takes a local resolver's port cannot answer for it" {
    assert_cannot_answer 127.0.0.1 127.0.0.1:5353
}

@test "nor for one on the host's IPv6 address" {
    assert_cannot_answer "$HOST6" "[$HOST6]:5353"
}
