#!/usr/bin/env bats
# What a name covers beside itself, and the lookups that are answered without a server.
# shellcheck disable=SC2154  # The lab sets the addresses.

load ../lab/lab
load ../lab/warm
load dns.bash

@test "localhost and the names below it are answered locally, and open nothing" {
    confine --allow allowed.test --deny denied.localhost
    far_forget
    assert_resolves 127.0.0.1 localhost
    assert_resolves ::1 AAAA App.LocalHost.
    assert_resolves localhost. -x 127.0.0.1
    assert_resolves localhost. -x ::1
    assert_empty_reply NOERROR TXT secret.localhost
    assert_empty_reply NXDOMAIN denied.localhost
    assert_empty_reply NXDOMAIN notlocalhost
    assert not far_queries

    spawn sock open tcp4 bind 127.0.0.1 7100 serve
    wait_for_port tcp 7100
    inside 1 sock open tcp4 connect 127.0.0.1 7100
    assert_event '.reason == "foreign-listener"'
    finish
    lookup_denials 'map(.name) | sort'
    assert_output '["denied.localhost","notlocalhost"]'
}

@test "the reverse lookup of a learned address is answered locally, and no other" {
    dns_record app.test CNAME allowed.test
    confine --allow app.test
    assert_empty_reply NXDOMAIN -x "$ALLOWED4"
    inside getent ahosts app.test
    far_forget
    assert_resolves app.test. -x "$ALLOWED4"
    assert_resolves app.test. -x "$ALLOWED6"
    assert_empty_reply NXDOMAIN -x "$OTHER4"
    assert_empty_reply NXDOMAIN 266.113.0.203.in-addr.arpa PTR
    run_egressctl lockdown agent
    assert_empty_reply NXDOMAIN -x "$ALLOWED4"
    assert not far_queries
}

# fetch STATUS NAME: asks $OTHER4 for that site, with no lookup.
fetch() {
    inside "$1" curl -sS --resolve "$2:443:$OTHER4" "https://$2/"
}

@test "a CNAME or SRV target passes under its own name, for as long as its origin is allowed" {
    dns_record app.test CNAME edge.test
    dns_record edge.test A "$OTHER4"
    dns_record shy.test CNAME denied.test
    dns_record denied.test A "$OTHER4"
    dns_record _https._tcp.service.test SRV '0 0 443 node.test'
    dns_record node.test A "$OTHER4"
    printf 'allow %s\n' app.test shy.test service.test >agent.policy
    echo 'deny denied.test' >>agent.policy
    confine --policy agent.policy

    inside curl -sS https://app.test/ https://shy.test/
    fetch 0 edge.test
    assert_resolves '0 0 443 node.test.' SRV _https._tcp.service.test
    inside curl -sS https://node.test/
    assert_output 'hello from node.test'

    run_egressctl daemon --stop
    run_egressctl reload agent
    fetch 0 edge.test
    fetch 0 node.test
    refute_event '.verdict == "deny"'

    sed -i /app.test/d agent.policy
    run_egressctl reload agent
    fetch 0 node.test
    run_command curl -sS https://edge.test/ https://denied.test/
    far_forget
    fetch '!' edge.test
    fetch '!' denied.test
    assert not far_requests
    assert_event '.reason == "wrong-name" and .name == "edge.test"'
    assert_event '.reason == "wrong-name" and .name == "denied.test"'
}

@test "a job that follows an SRV record and a CNAME passes under the policy learned from it" {
    local -r job='dig +short SRV _https._tcp.service.test && curl -sS https://node.test/ &&
        curl -sS https://app.test/ https://edge.test/'

    dns_record _https._tcp.service.test SRV '0 0 443 node.test'
    dns_record node.test A "$OTHER4"
    dns_record app.test CNAME edge.test
    dns_record edge.test A "$ALLOWED4"
    run_egressctl run --user "$LAB_USER" --mode audit --allow app.test -- sh -c "$job"
    egressctl learn >learned.policy
    run_egressctl run --user "$LAB_USER" --fail-on-deny --policy learned.policy -- sh -c "$job"
    assert_line 'hello from node.test'
    assert_line 'hello from edge.test'
}

@test "a withheld address beside a usable one is incidental, whichever is asked for first" {
    local name

    for name in tunnel.test backwards.test; do
        dns_record "$name" A "$ALLOWED4"
        dns_record "$name" AAAA "$PRIVATE6"
    done
    dns_record mixed.test A "$PRIVATE4"
    dns_record mixed.test A "$ALLOWED4"
    run_egressctl run --user "$LAB_USER" --fail-on-deny --allow '*.test' -- \
        curl -sS https://tunnel.test/ https://mixed.test/
    refute_stderr --partial denied

    confine --allow '*.test'
    inside "${DIG[@]}" backwards.test AAAA backwards.test A
    inside '!' curl -sS https://private.test/
    finish
    lookup_denials 'map([.name, .incidental]) | unique'
    assert_output "$(jq -cn '[["backwards.test", "spare-address"], ["mixed.test", "spare-address"],
        ["private.test", null], ["tunnel.test", "spare-address"]]')"
}

@test "an address under another owner name opens nothing, and an event says so" {
    spawn python3 -c '
import socket, sys
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 5353))
while True:
    query, peer = server.recvfrom(512)
    question = query[12:query.index(0, 12) + 5]
    record = b"\5other\4test\0\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(sys.argv[1])
    server.sendto(query[:2] + b"\x81\x80\0\1\0\1\0\0\0\0" + question + record, peer)' "$OTHER4"
    wait_for_port udp 5353
    run_command "${DIG[@]}" +short -p 5353 @127.0.0.1 allowed.test
    assert_output "$OTHER4"

    confine --allow allowed.test --resolver 127.0.0.1:5353
    assert_empty_reply NOERROR allowed.test
    assert_lookup_event deny wrong-owner allowed.test ".address == \"$OTHER4\""
    far_forget
    fetch 7 allowed.test
    refute_far_received "dst=$OTHER4"
}
