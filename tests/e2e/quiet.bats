#!/usr/bin/env bats
# `quiet NAME`: still denied and logged, but not printed, counted or learned.
# shellcheck disable=SC2154  # bats sets $stderr.

load ../lab/lab
load ../lab/warm
load sockets

setup() {
    lab_setup
    echo 'quiet denied.test' >quiet.policy
}

# tolerated STATUS [OPTION...] -- COMMAND...: `run --fail-on-deny` of a command whose failure is
# ignored. STATUS is 0 unless a denial counts.
tolerated() {
    local options=()
    local -r expected=$1

    shift
    while [[ $1 != -- ]]; do
        options+=("$1")
        shift
    done
    sandboxed "$expected" --fail-on-deny --policy quiet.policy "${options[@]}" -- \
        sh -c '"$@" 2>/dev/null || true' "$@"
}

@test "a quiet name is denied and logged with its hint, and no other denial is hidden" {
    assert_blocked '.incidental == "quiet" and .name == "denied.test"' --policy quiet.policy -- \
        curl -sS https://denied.test/
    run_egressctl events
    assert_line --regexp 'denied: lookup of denied.test .*to permit it: --allow denied.test$'

    tolerated 0 -- curl -sS https://denied.test/
    assert_stderr ''
    tolerated '!' -- curl -sS https://denied.test/ https://other.test/
    assert_stderr --partial 'lookup of other.test'
    refute_stderr --partial denied.test
}

@test "a quiet name is quiet on the wire, at an address that another name opened" {
    local -r fronted=(--connect-to ::allowed.test:)

    run_command curl -sS "${fronted[@]}" https://denied.test/
    far_requests
    far_forget
    tolerated 0 --allow allowed.test -- curl -sS "${fronted[@]}" https://denied.test/
    assert_stderr ''
    not far_requests
    assert_denial '.reason == "wrong-name" and .incidental == "quiet"'
    tolerated '!' --allow allowed.test -- curl -sS "${fronted[@]}" https://other.test/
}

@test "a quiet name is quiet with a search domain after it, and raises no request under ask *" {
    echo 'search corp.test' >>/etc/resolv.conf
    tolerated 0 --ask '*' -- curl -sS https://denied.test/
    assert_stderr ''
    assert_denial '.incidental == "quiet" and .reason == "no-rule"'
    refute_event '.request_id'
}

@test "an allow of a quiet name works, and its other denials count" {
    tolerated 0 --allow denied.test -- curl -sS https://denied.test/
    assert_output 'hello from denied.test'
    tolerated '!' --allow denied.test -- curl -sS http://denied.test/
    assert_stderr --partial "--allow 'denied.test tcp 80'"
    refute_event '.incidental == "quiet"'
}

@test "audit mode passes a quiet name, and learn leaves it out but keeps one that shares its address" {
    sandboxed 0 --mode audit --policy quiet.policy --events alone.jsonl -- \
        curl -sS https://denied.test/ https://other.test/
    assert_line 'hello from denied.test'
    refute_stderr --partial denied.test
    run_egressctl learn alone.jsonl
    assert_output --partial 'allow other.test'
    refute_output --partial denied.test

    dns_record twin.test A "$DENIED4"
    sandboxed 0 --mode audit --policy quiet.policy --events shared.jsonl -- \
        sh -c "dig twin.test && dig denied.test && curl -sS http://$DENIED4/"
    run_egressctl learn shared.jsonl
    assert_line --regexp '^allow twin.test tcp 80'
}

@test "quiet outlasts a restart of the daemon, and a reload takes it away" {
    make_cgroup job
    attach_cgroup job --policy quiet.policy
    run_egressctl daemon --stop
    run_egressctl list
    run_command in_cgroup job dig denied.test
    assert_denial '.incidental == "quiet"'

    : >quiet.policy
    run_egressctl reload job
    assert_line -- '- quiet denied.test'
    run_command in_cgroup job dig denied.test
    assert_denial '.name == "denied.test" and (has("incidental") | not)'
}
