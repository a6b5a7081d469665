#!/usr/bin/env bats
# The events of requests, and what `run`, `why`, `events` and `learn` make of them.

load ../lab/lab
load ../lab/warm
load ../lab/clients

# job OPTION... -- SCRIPT: its events go to job.jsonl.
job() {
    run_egressctl run --user "$LAB_USER" --name job --events job.jsonl "${@:1:$#-1}" sh -c "${*: -1}"
}

# has_request FILTER: exactly one.
has_request() {
    jq -se "map(select(.layer == \"http\" and ($1))) | length == 1" job.jsonl ||
        fail "not one request with $1 in: $(<job.jsonl)"
}

@test "each request has one event, with its reply, and only a refused one keeps its query's values" {
    job --allow 'read https://allowed.test' --allow http://other.test -- "
        curl -sS 'https://allowed.test/redirect?to=/next%3Fkey=hidden' https://allowed.test/bytes/1234
        curl -sS -d abc 'https://allowed.test/gists?key=kept' http://other.test/plain
        curl -sS -X GET -d abc https://allowed.test/body
        curl -sS 'https://allowed.test/other?_method=DELETE'
        egressctl why"
    assert_line --partial '- denied: POST https://allowed.test/gists?key=kept, no rule allows it.'
    assert_line --partial "grant job 'POST https://allowed.test/gists'"
    assert_stderr --regexp "denied curl \(pid [0-9]+\): POST https://allowed.test/gists\?key=kept, no rule \
allows it; to permit it: --allow 'POST https://allowed.test/gists'"

    check_events <job.jsonl
    has_request '.verdict == "allow" and .method == "GET" and .url == "https://allowed.test/redirect?to=" and
        .status == 302 and .location == "/next?key=" and .inspected and .comm == "curl" and (.write | not)'
    has_request '.url == "https://allowed.test/bytes/1234" and .received_bytes == 1234 and .sent_bytes == 0'
    has_request '.verdict == "deny" and .url == "https://allowed.test/gists?key=kept" and .status == 403'
    has_request '.url == "http://other.test/plain" and .sent_bytes == 3 and (.inspected | not)'
    has_request '.method == "GET" and .write and (.method_override | not)'
    has_request '.method_override'
    not grep hidden job.jsonl
    jq -se '(map(select(.verdict == "deny").count) | add) == .[-1].totals.denied' job.jsonl

    run_egressctl events --sandbox job
    assert_line --partial 'GET https://allowed.test/redirect?to=, status 302 to /next?key=, a rule allows it'
    run_egressctl events --sandbox job --summary
    assert_line --regexp '^2 +job +allow +GET https://allowed.test +rule'
}

@test "many refused URLs are a few short lines, and a pasted hint runs nothing and permits its request" {
    local -r hostile="/\$(id>pwned)'\`id>pwned\`\"!*"
    local hint

    echo "url = https://allowed.test$hostile" >hostile
    job --allow 'read https://allowed.test/a' -- "
        curl -sS -o /dev/null -K hostile
        curl -sS -o /dev/null https://allowed.test/$(printf 'x%.0s' {1..5000})
        curl -sS 'https://allowed.test/page[1-50]' >/dev/null
        until egressctl why | grep -q page50,; do sleep 0.01; done
        egressctl why"
    assert_equal "$(grep -c '^- denied' <<<"$output")" 20
    # shellcheck disable=SC2154  # bats' `run` sets it.
    assert_equal "$(grep -c 'denied curl' <<<"$stderr")" 10
    assert_stderr --partial 'and 42 more to allowed.test'
    assert [ "$(wc -L <<<"$stderr")" -lt 400 ]

    hint=$(sed -n '1s/.*; to permit it: //p' <<<"$stderr")
    eval "job $hint -- 'curl -sS -o /dev/null -K hostile'"
    has_request '.verdict == "allow"'
    assert [ ! -e pwned ]
}

@test "a policy that is learned from an inspected run admits its requests and no others" {
    local -r script="curl -sS --fail 'https://allowed.test/bytes/[1-5]?a=b' http://other.test/ &&
        curl -sS --fail -d abc https://allowed.test/upload && curl -sS -X GET -d abc https://allowed.test/"

    job --mode audit --inspect '*' -- "$script"
    egressctl learn job.jsonl >learned.policy
    assert_learned 'allow GET https://allowed.test/' 'allow read https://allowed.test/bytes/*' \
        'allow POST https://allowed.test/upload' 'allow read http://other.test/'
    job --policy learned.policy --fail-on-deny -- "$script"
    job --policy learned.policy -- 'curl -sS -d abc https://allowed.test/bytes/1'
    has_request '.verdict == "deny" and .status == 403'
}
