#!/usr/bin/env bats
# The name on the wire, however it is framed and delivered.
# shellcheck disable=SC2154  # bats sets $stderr.

load ../lab/lab
load ../lab/clients
load sockets.bash
load wire.bash

RULE='allowed.test tcp 9000 tls'
SENDER=(python3 -IS sender.py)
SEND=("${SENDER[@]}" 4 9000)

setup() {
    lab_setup
    cp "$WIRE/sender.py" .
    spawn in_far python3 -IS "$WIRE/recorder.py" 9000 >received
    wait_for_port tcp 9000 in_far
}

teardown() {
    in_far nft flush ruleset
    lab_teardown
}

# How many times the last message has arrived whole. The recorder takes connections in turn, so its
# answer to one more shows that the earlier ones have ended on its side too.
arrivals() {
    timeout "$TIMEOUT" socat -t "$TIMEOUT" - "TCP:$ALLOWED4:9000" </dev/null >/dev/null || return
    grep -cxFf sent received || true
}

# assert_stopped REASON NAME COMMAND...: its message arrives with no sandbox, and not from one.
assert_stopped() {
    run_command as_user "${@:3}"

    local -r before=$(arrivals)

    assert [ "$before" -gt 0 ]
    run_refused "$1" "$2" "$RULE" "${@:3}"
    assert_stderr --regexp 'connection abort|not connected|Broken pipe'
    assert_equal "$(arrivals)" "$before"
}

assert_passes() {
    run_allowed --allow "$RULE" -- "$@"
    assert grep -qxFf sent received
}

# check_names COMMAND...: with a name added, it passes for the allowed site alone.
check_names() {
    assert_passes "$@" allowed.test
    assert_stopped wrong-name denied.test "$@" denied.test
}

@test "a hello is read whole, a byte a segment, and a byte a record" {
    check_names "${SEND[@]}" hello whole
    check_names "${SEND[@]}" hello bytes
    check_names "${SEND[@]}" records pieces
}

@test "a hello of several segments is read, over IPv4 and IPv6" {
    check_names "${SEND[@]}" large whole
    check_names "${SENDER[@]}" 6 9000 large pieces
}

# Under a name rule, the relay reads plain HTTP first.
@test "beside an address rule, a request is read whole and a byte a segment, and so is its URL" {
    local -r options=(--allow "$ALLOWED4 tcp 9000" --allow allowed.test --deny denied.test)
    local how

    for how in 'request whole' 'request bytes' 'url whole'; do
        # shellcheck disable=SC2086  # Two words.
        set -- "${SEND[@]}" $how
        run_allowed "${options[@]}" -- "$@" allowed.test
        assert grep -qxFf sent received
        truncate --size=0 received
        sandboxed 1 "${options[@]}" -- "$@" denied.test
        assert_equal "$(arrivals)" 0
    done
    assert_denial '.reason == "deny-rule" and .layer == "packet" and .form == "http"'
}

@test "a second hello is read, after early data too" {
    check_names "${SEND[@]}" retry pieces
    check_names "${SEND[@]}" early bytes
    assert_stopped no-name allowed.test "${SEND[@]}" retry whole
    assert_stopped no-name allowed.test "${SEND[@]}" short-retry whole denied.test
}

# bats test_tags=race
@test "data in a SYN is read" {
    check_names "${SEND[@]}" hello fastopen
}

# bats test_tags=race
@test "a reconnected socket is read afresh" {
    check_names "${SEND[@]}" hello reconnect
}

@test "a connection that names no site is stopped" {
    assert_stopped no-name allowed.test "${SEND[@]}" hello whole
    assert_stopped no-name allowed.test "${SEND[@]}" records bytes
    assert_stopped no-name allowed.test "${SEND[@]}" request bytes
    assert_stopped no-name allowed.test "${SEND[@]}" other whole
}

@test "urgent data cannot change the name that the server reads" {
    local -r changed=$(printf '\x0cllowed.test' | od -An -tx1 | tr -d ' \n')

    run_command as_user "${SEND[@]}" hello urgent allowed.test
    run_refused no-name allowed.test "$RULE" "${SEND[@]}" hello urgent allowed.test
    assert_equal "$(arrivals)" 0
    assert_equal "$(grep -c "$changed" received)" 1
}

@test "case and a trailing dot do not change the name, and a longer name is another" {
    assert_passes "${SEND[@]}" hello whole ALLOWED.Test.
    assert_stopped wrong-name allowed.test.x "${SEND[@]}" hello whole allowed.test.x
    assert_stopped wrong-name allowed.tes "${SEND[@]}" hello whole allowed.tes
}

@test "an allowed name passes only at an address that it gave" {
    local -r ask=(--allow "$RULE" --allow "other.test tcp 9000 tls" --
        sh -c 'getent ahostsv4 other.test && exec "$@"' sh "${SEND[@]}" hello whole other.test)

    sandboxed 1 "${ask[@]}"
    assert_denial ".reason == \"wrong-name\" and .name == \"other.test\""
    assert_equal "$(arrivals)" 0

    dns_record other.test A "$ALLOWED4"
    run_allowed "${ask[@]}"
}

# lose_segments HOOK [PREFIX]: drops every third segment with data.
lose_segments() {
    "${@:2}" nft -f - <<END
table inet loss {
    chain segments {
        type filter hook $1 priority 0
        tcp dport 9000 meta length > 200 numgen inc mod 3 == 1 counter drop
    }
}
END
}

@test "segments lost on the link are sent again and pass" {
    lose_segments input in_far
    assert_passes "${SEND[@]}" large pieces allowed.test
    assert_regex "$(in_far nft list ruleset)" 'counter packets [1-9]'
    assert_stopped wrong-name denied.test "${SEND[@]}" large pieces denied.test
}

@test "segments lost before the check are sent again and pass" {
    lose_segments output
    assert_passes "${SEND[@]}" large pieces allowed.test
    assert_regex "$(nft list ruleset)" 'counter packets [1-9]'
}

# reload_in_hello NAME STATUS RULE: reloads when half of the name is out.
reload_in_hello() {
    make_cgroup agent
    attach_cgroup agent --allow "$RULE"
    start_paused in_cgroup agent "${SEND[@]}" hello pause "$1"
    run_egressctl reload agent --allow "$3" --allow other.test
    resume "$2"
}

@test "a reload in the middle of a hello breaks nothing" {
    reload_in_hello allowed.test 0 "$RULE"
    assert_equal "$(arrivals)" 1
    refute_denials
}

@test "a reload in the middle of a hello does not end the check" {
    reload_in_hello denied.test 1 "$RULE"
    assert_equal "$(arrivals)" 0
    assert_denial '.reason == "wrong-name" and .name == "denied.test"'
}

@test "a hello is judged by the policy that holds when its name is complete" {
    reload_in_hello allowed.test 1 'allowed.test tcp 9000 http'
    assert_equal "$(arrivals)" 0
    assert_denial '.port == 9000'
}

@test "tls and http each admit their own form alone" {
    assert_passes "${SEND[@]}" hello whole allowed.test
    assert_stopped no-name allowed.test "${SEND[@]}" request whole allowed.test

    truncate --size=0 received
    run_allowed --allow 'allowed.test tcp 9000 tls http' -- "${SEND[@]}" hello bytes allowed.test
    sandboxed 1 --allow 'allowed.test tcp 9000 http' -- "${SEND[@]}" hello whole allowed.test
    assert_denial '.reason == "no-name" and .layer == "http" and .form == "tls"'
    assert_equal "$(arrivals)" 1
}

@test "another port, opaque and an address rule have no check" {
    local -r fetch=(curl -sS --connect-to ::allowed.test: https://denied.test/)

    run_allowed --allow 'allowed.test tcp 9000' -- "${SEND[@]}" other whole
    run_allowed --allow 'allowed.test opaque' -- "${fetch[@]}"
    assert_output 'hello from denied.test'
    run_allowed --allow allowed.test --allow "$ALLOWED4" -- "${fetch[@]}" -4
    assert_output 'hello from denied.test'
}

@test "ports 443, 8443 and 80 are checked with no option" {
    local url count=0

    for url in https://denied.test{,:8443}/ http://denied.test/; do
        run_command curl -sS --connect-to ::allowed.test: "$url"
        far_forget
        sandboxed '!' --name "by-$((++count))" --allow 'allowed.test tcp 80,443,8443' -- \
            curl -sSf --connect-to ::allowed.test: "$url"
        assert_denial ".sandbox == \"by-$count\" and .reason == \"wrong-name\" and .name == \"denied.test\""
        assert not far_requests
    done
}

@test "audit mode reports another site once, and lets it through" {
    sandboxed 0 --mode audit --allow "$RULE" -- "${SEND[@]}" hello bytes denied.test
    assert_stderr --regexp 'would deny .*\(denied\.test\)'
    assert_equal "$(arrivals)" 1
    run events '.verdict == "audit" or .verdict == "deny"'
    assert_equal "$(jq -c '[.verdict, .reason, .name, .count]' <<<"$output")" \
        '["audit","wrong-name","denied.test",1]'
}

@test "run names the program and the site, and gives a rule" {
    sandboxed '!' --allow allowed.test -- curl -s4 --connect-to ::allowed.test: https://denied.test/
    assert_stderr --regexp "^egressctl: denied curl .*$ALLOWED4:443 \(denied.test\), it asked for a site .*must look up the name"

    sandboxed '!' --allow allowed.test -- curl -s4 http://allowed.test:443/
    assert_stderr --regexp "names no site .*--allow 'allowed.test tcp 443 opaque'$"
}

@test "the rule for a refused site keeps the check of its port" {
    local port
    dns_record denied.test A "$ALLOWED4"
    for port in 8080 443; do
        sandboxed '!' --allow "allowed.test tcp $port http" --allow 'denied.test tcp 7' -- sh -c "
            getent ahostsv4 allowed.test && curl -sf4 http://denied.test:$port/"
        assert_stderr --regexp " site .*--allow 'denied.test tcp $port http'$"
    done
}
