#!/usr/bin/env bats
# `learn` on a file of events.

load ../lab/common

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# event FIELDS: appends a connection, with jq's FIELDS in place of the usual ones.
event() {
    jq -nc '{type: "decision", verdict: "audit", reason: "no-rule", layer: "connect",
        protocol: "tcp", address: "203.0.113.9", port: 443, comm: "curl"} + {'"$1"'}' >>events
}

rules() {
    egressctl learn events 2>/dev/null >learned.policy
    run_egressctl check learned.policy
}

@test "a name or a program that the workload chose cannot add or widen a rule" {
    event 'name: "*.example.com", reason: "wrong-name"'
    event 'name: ".example.com"'
    event 'name: "a.example private"'
    event 'name: "0.0.0.0"'
    event 'name: "b-.example"'
    event 'name: "c.example", comm: "x\nallow *\r"'
    event 'layer: "dns", verdict: "allow", reason: "rule", name: "*"'
    rules
    assert_output $'allow 203.0.113.9 tcp 443\nallow c.example tcp 443'
}

@test "what was denied, forbidden, guarded or incidental is never allowed" {
    event 'name: "a.example", verdict: "deny"'
    event 'name: "b.example", reason: "deny-rule"'
    event 'name: "asked.example", reason: "ask"'
    event 'name: "c.example", beyond_ceiling: true'
    event 'name: "d.example", verdict: "allow", reason: "rule", address: "10.1.2.3"'
    event 'address: "fe80::1", reason: "metadata"'
    event 'reason: "inbound"'
    event 'layer: "dns", name: "e.example.corp.example", incidental: "search-suffix"'
    rules
    assert_output ''
    run_egressctl learn --json events
    assert_json '[.rules[].doubt] == ["private", "forbidden", "forbidden", "forbidden", "denied"]'
}

@test "QUIC becomes TCP, a nameless protocol is opaque, and a raw socket needs the address" {
    event 'name: "a.example", protocol: "udp"'
    event 'name: "b.example", reason: "no-name"'
    event 'name: "c.example", reason: "raw-socket", protocol: "icmp", port: null'
    event 'name: "d.example", protocol: "udp", port: 123'
    rules
    assert_output - <<'END'
allow 203.0.113.9 icmp
allow a.example tcp 443
allow b.example tcp 443 opaque
allow d.example udp 123
END
}

@test "what a person approved or granted is kept, with the ports that were used" {
    event 'layer: "dns", verdict: "ask", reason: "ask", name: "asked.example"'
    event 'type: "approval", approved: true, grant: "asked.example tcp 22 upload 1M zone web"'
    event 'type: "approval", approved: false, grant: "rejected.example tcp 443"'
    event 'type: "grant", grant: "db.example tcp any private opaque"'
    event 'name: "db.example", verdict: "allow", reason: "rule", address: "10.1.2.3"'
    event 'type: "grant", grant: "revoked.example tcp 443"'
    event 'type: "revoke", grant: "revoked.example tcp 443"'
    event 'layer: "dns", verdict: "deny", name: "a.wild.example"'
    event 'type: "grant", grant: "*.wild.example tcp 443"'
    event 'layer: "dns", verdict: "allow", reason: "rule", name: "a.wild.example"'
    event 'name: "late.example", verdict: "deny"'
    event 'type: "grant", grant: "late.example tcp 443"'
    rules
    assert_output "$(printf 'allow %s\n' 'a.wild.example tcp 443' 'asked.example tcp 22' \
        'db.example tcp 443 private opaque' 'late.example tcp 443')"
    not grep '# allow' learned.policy
}

@test "lost events are a warning, and a file with no events an error" {
    event 'type: "lost", count: 7'
    run_egressctl learn - <events
    assert_stderr --partial '7 events were lost'
    echo 'allow a.example' >>events
    run_egressctl 1 learn events
    assert_output ''
    assert_stderr --partial 'events:2: this is not an event'
    run_egressctl 1 learn /dev/null
    run_egressctl 1 learn missing
    run_egressctl 2 learn --since yesterday events
}
