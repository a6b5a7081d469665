#!/usr/bin/env bats
# The API, through curl. The end of the file checks every exchange against openapi.json.

load controls

teardown_file() {
    lab_teardown_file || return
    # With a filter, or after a failure, operations are missing for another reason.
    (($(wc -l <"$LAB/passed") < $(grep -c '^@test' "$BATS_TEST_FILENAME"))) || check_replies --all
}

teardown() {
    echo -n "${BATS_TEST_COMPLETED:+$'\n'}" >>"$LAB/passed"
    lab_teardown
}

# create MEMBERS: the sandbox `job`, with this jq object's members added.
create() {
    run_egressctl list
    api 200 POST sandboxes "$(jq -nc "{name: \"job\", cgroup: \"$CGROUP\"} + $1")"
}

assert_error() {
    assert_json ".error.code == \"$1\""
}

@test "the daemon serves its description, which has its routes and no others" {
    run_egressctl list
    api 200 GET version
    assert_json "\"egressctl \" + .version == \"$(egressctl --version)\""
    api 200 GET openapi.json
    assert_equal "$(jq -S . <<<"$output")" "$(jq -S . "$REPO/userspace/api/openapi.json")"
    assert_equal "$(jq -r '.paths | to_entries[] | (.value | keys - ["parameters"])[] as $method |
        "\($method | ascii_upcase) \(.key | ltrimstr("/v1/") | gsub("{.*}"; "*"))"' <<<"$output" | sort)" \
        "$(sed -n 's|^ *{"\([A-Z]*\)", "/v1/\([^"]*\)".*|\1 \2|p' "$REPO/userspace/daemon/api/routes.c" | sort)"
}

@test "a sandbox is created from text, steered and detached" {
    create "{policy: \"allow $ALLOWED4 tcp 7 upload 1M\nallow allowed.test\", for: 600, labels: {team: \"a\"}}"
    assert_json '.rule_count == 2 and .sources.text'
    echoes "$ALLOWED4"
    is_refused "$OTHER4"

    api 200 POST sandboxes/job/grant "{\"rule\": \"$OTHER4 tcp 7\", \"for\": 60}"
    echoes "$OTHER4"
    job 0 sock lookup allowed.test
    api 200 GET sandboxes/job
    assert_json '[.grants, .uploads] | all(length == 1)'
    api 200 GET sandboxes/job/traffic
    assert_json 'map(.connections) == [1, 1]'
    api 200 POST sandboxes/job/revoke "{\"rule\": \"$OTHER4 tcp 7\"}"
    assert_json .revoked
    is_refused "$OTHER4"
    api 200 POST sandboxes/job/renew '{"for": 6000}'
    assert_json '.lease > 600'

    api 200 POST sandboxes/job/lockdown
    is_refused "$ALLOWED4"
    api 200 POST unlock '{"labels": {"team": "a"}}'
    api 200 POST lockdown '{"labels": {"team": "a"}}'
    assert_json 'map(.changed) == [true]'
    api 200 POST sandboxes/job/unlock
    api 200 POST sandboxes/job/ca
    assert_json '.ca | startswith("-----BEGIN CERTIFICATE") and (contains("PRIVATE") | not)'

    # The command has no file to read again.
    run_egressctl reload job --mode enforce
    echoes "$ALLOWED4"
    api 200 POST sandboxes/job/reload "{\"policy\": \"allow $OTHER4 tcp 7\"}"
    is_refused "$ALLOWED4"
    api 200 POST sandboxes/job/refusals '{"reason": "unix-socket", "count": 1}'

    api 200 GET 'sandboxes/job?brief=true'
    local -r id=$(jq -r .id <<<"$output")
    api 200 GET sandboxes
    # The lease counts down between the two readings.
    local -r timeless='.[].lease |= type'
    assert_equal "$(jq "$timeless" <<<"$output")" "$(egressctl list --json | jq "$timeless")"
    api 200 DELETE "sandboxes/$id"
    events '.type == "detach"'
    echoes "$ALLOWED4"
    api 404 DELETE sandboxes/job
    assert_error not-found
    run_egressctl 1 status job --json
    assert_error not-found
    assert_stderr --partial "no sandbox is named 'job'"
    run_egressctl 2 renew --for never job --json
    assert_error invalid
}

is_asked() {
    (($(egressctl pending --json | jq length) == $1))
}

@test "requests are listed and answered" {
    create '{policy: "ask * tcp 7", labels: {team: "a"}}'
    spawn in_cgroup job sock lookup allowed.test
    wait_until is_asked 1
    spawn in_cgroup job sock lookup other.test
    wait_until is_asked 2
    api 200 GET requests
    local -r requests=$output

    api 200 POST "requests/$(jq -r '.[0].id' <<<"$requests")/approve" '{"for": 60}'
    api 200 POST "requests/$(jq -r '.[1].id' <<<"$requests")/reject"
    echoes allowed.test
    job '!' sock lookup other.test
    api 404 POST requests/none/approve
}

@test "the body of a request that waits is read in pages" {
    create '{policy: "ask POST http://allowed.test"}'
    head -c 131073 /dev/zero | tr '\0' a >data
    spawn in_cgroup job curl -s --data-binary @data http://allowed.test/
    wait_until is_asked 1
    api 200 GET requests
    local -r body=requests/$(jq -r '.[0].id' <<<"$output")/body

    api 200 GET "$body"
    assert_json '.next == 131072 and (.body | length) == 131072'
    api 200 GET "$body?after=131072"
    assert_json '. == {body: "a"}'
    api 400 GET "$body?after=131074"
    api 404 GET requests/none/body
}

@test "a stopped sandbox keeps its state, and is resumed and moved" {
    create "{policy: \"allow $ALLOWED4 tcp 7\", workload: \"unit:job\", kind: \"unit\"}"
    api 409 POST sandboxes/job/resume "{\"cgroup\": \"$CGROUP\"}"
    rmdir "$CGROUP"
    assert_event '.type == "detach"'
    api 200 GET sandboxes
    assert_json '. == []'
    api 200 GET 'sandboxes?stopped=true'
    assert_json 'map(.stopped) == [true]'
    api 200 POST sandboxes/job/lockdown
    api 200 GET sandboxes/job
    run_egressctl status job
    api 200 POST sandboxes/job/gaps '{"docker_started": "then", "why": "a test"}'

    make_box job
    api 200 POST sandboxes/job/resume "{\"cgroup\": \"$CGROUP\", \"netns\": \"$NETNS\"}"
    is_refused "$ALLOWED4"
    make_box next
    api 200 POST sandboxes/job/relabel '{"container_name": "web", "workload_labels": {"tier": "web"}}'
    api 200 POST sandboxes/web/move "{\"netns\": \"$NETNS\", \"labels\": {\"moved\": \"yes\"}}"
    assert_json '.locked and .labels.moved'
    api 200 DELETE sandboxes
    assert_json 'length == 1'
}

@test "a container's neighbours resolve while the directory has them" {
    local -r engine="engine: \"$WORK/absent.sock\""
    describe() {
        api 200 PUT "directory/$1" "$(jq -nc "{$engine,
            endpoints: [{network_id: \"1\", network: \"back\", names: [\"$1\"], addresses: [\"$2\"]}]}")"
    }

    create "{policy: \"allow db tcp 7\nallow cache tcp 7\", container: \"$(printf %064d 1)\",
        docker_socket: \"$WORK/absent.sock\"}"
    describe "$(printf %064d 1)" 10.0.0.2
    describe db "$ALLOWED4"
    describe cache "$OTHER4"
    api 200 PUT directory "$(jq -nc "{$engine, containers: [\"$(printf %064d 1)\", \"db\"]}")"
    echoes db
    job '!' sock lookup cache
    api 200 DELETE directory/db
    job '!' sock lookup db
    api 400 PUT directory/db '{"endpoints": [{}]}'
}

@test "only an owner hands over a secret's value, which no reply has" {
    local -r policy='allow allowed.test\nsecret KEY for allowed.test'
    local -r value='{"name": "KEY", "value": "the-first-value"}'

    run_egressctl list
    api 400 POST sandboxes "{\"cgroup\": \"$CGROUP\", \"kind\": \"pod\", \"policy\": \"$policy\"}"
    assert_json '.error.message | contains("the TLS of a pod")'
    api 400 POST sandboxes "{\"cgroup\": \"$CGROUP\", \"secret_values\": [$value]}"

    spawn sleep 1d
    create "{policy: \"$policy\", owner: $SPAWNED, secret_values: [$value],
        secrets: [{name: \"KEY\", source: \"command:echo the-first-value\"}]}"
    assert_json '.secrets[0].state == "ready"'
    refute_output --partial the-first-value
    api 400 PUT sandboxes/job/secrets '{"secret_values": [{"name": "KEY", "value": "one line\nanother"}]}'
    api 200 PUT sandboxes/job/secrets '{"secret_values": [{"name": "KEY", "fault": "gone"}]}'
    assert_json '.secrets[0] | .state == "failed" and .fault == "gone"'
    run_command 1 grep -r the-first-value "$EGRESSCTL_DIR/state"
    api 200 DELETE sandboxes/job
}

@test "the directory of containers takes entries" {
    run_egressctl list
    api 200 PUT directory/abc '{"engine": "/none", "endpoints": [{"network_id": "1",
        "network": "net", "addresses": ["192.0.2.1"], "names": ["db"]}]}'
    api 200 PUT directory '{"engine": "/none", "containers": ["abc"]}'
    api 200 DELETE directory/abc
}

@test "the daemon itself keeps the ceiling through a reload and a grant" {
    local -r both="allow $ALLOWED4 tcp 7\nallow $OTHER4 tcp 7"

    create "{policy: \"$both\", ceiling: \"allow $ALLOWED4 tcp 7\"}"
    api 200 POST sandboxes/job/reload "{\"policy\": \"$both\nallow $DENIED4\"}"
    assert_json .ceiling
    is_refused "$OTHER4"
    api 403 POST sandboxes/job/reload "{\"policy\": \"$both\", \"ceiling\": \"$both\"}"
    api 403 POST sandboxes/job/grant "{\"rule\": \"$OTHER4 tcp 7\"}"
    run_egressctl reload job --allow "$ALLOWED4 tcp 7" --allow "$OTHER4 tcp 7"
    is_refused "$OTHER4"
    echoes "$ALLOWED4"

    api 200 POST sandboxes/job/reload "{\"policy\": \"$both\", \"ceiling\": \"$both\", \"replace_ceiling\": true}"
    echoes "$OTHER4"
}

# follow QUERY: into the file `stream`.
follow() {
    spawn curl -sSN --unix-socket "$EGRESSCTL_DIR/api.sock" \
        "http://localhost/v1/events?follow=true$1" >stream
}

@test "events stream as they come, and resume after a number" {
    create '{policy: ""}'
    follow ''
    wait_until grep -q '"attach"' stream
    api 200 POST sandboxes/job/lockdown
    wait_until grep -q '"lockdown"' stream
    kill "$SPAWNED"
    wait_until not is_running "$SPAWNED"
    mv stream before

    api 200 POST sandboxes/job/unlock
    follow "&after=$(jq -s '.[-1].seq' before)"
    is_refused "$OTHER4"
    api 200 POST events/flush
    wait_until grep -q '"decision"' stream
    api 200 GET 'events?after=0'
    assert_output "$(cat before stream)"
    assert_output "$(<"$EGRESSCTL_DIR/events.jsonl")"
}

ends_in_newline() {
    [[ -z $(tail --bytes=1 "$1") ]]
}

@test "clients that never read, or never finish a request, hold up nobody" {
    # Each event has the label, so that these few are more than a socket holds.
    create '{policy: "", labels: {filler: ("x" * 60000)}}'
    spawn python3 -c '
import signal, socket, sys
links = []
for text in b"GET /v1/events?follow=true HTTP/1.1\r\n\r\n", b"POST /v1/lockdown HTTP/1.1\r\nContent-Length: 9\r\n\r\n{":
    links.append(socket.socket(socket.AF_UNIX))
    links[-1].connect(sys.argv[1])
    links[-1].sendall(text)
open("connected", "w").close()
signal.pause()' "$EGRESSCTL_DIR/api.sock"
    wait_until test -e connected
    follow ''
    for _ in {1..15}; do
        egressctl lockdown job && egressctl unlock job
    done
    run_egressctl detach job
    wait_until grep -q '"detach"' stream
    wait_until ends_in_newline stream
    cmp stream "$EGRESSCTL_DIR/events.jsonl"
}

@test "a malformed or oversized request gets an error and changes nothing" {
    local expected code method path body

    create "{policy: \"allow $ALLOWED4 tcp 7\", for: 600}"
    local -r before=$(egressctl list --json | jq 'del(.[].lease)')
    make_cgroup other
    echo "allow $OTHER4 tcp 7" >wider.policy

    while read -r expected code method path body; do
        api "$expected" "$method" "$path" "$body"
        assert_error "$code"
    done <<END
404 not-found GET nothing
404 not-found GET sandboxes/job/
404 not-found DELETE sandboxes/
404 not-found DELETE sandboxes/job%00
405 bad-method GET sandboxes/job/lockdown
400 invalid GET events?after=x
400 invalid DELETE sandboxes?name=other
400 invalid POST lockdown {"labels": {}}
400 invalid POST sandboxes/job/lockdown {"for": 1}
400 invalid POST sandboxes {"policy": ""}
400 invalid POST sandboxes {"cgroup": "relative", "policy": ""}
400 invalid POST sandboxes {"cgroup": "$CGROUP", "policy": "", "celing": ""}
400 invalid POST sandboxes {"cgroup": "$CGROUP", "policy": "", "for": 0}
409 conflict POST sandboxes {"cgroup": "$CGROUP", "policy": "", "name": "job"}
400 invalid-policy POST sandboxes/job/reload {"policy": "allow"}
400 invalid-policy POST sandboxes/job/reload {"policy": "include $WORK/wider.policy"}
400 invalid POST sandboxes/job/reload {"policy": "", "policy": "allow $OTHER4"}
400 invalid POST sandboxes/job/reload {"mode": "off"}
400 invalid POST sandboxes/job/grant {"rule": "$OTHER4", "for": -1}
400 invalid POST sandboxes/job/renew {}
END
    jq -n "{rule: (\"$OTHER4\" + \" \" * 1048576)}" >large
    api 413 POST sandboxes/job/grant @large
    assert_error too-large
    run_command curl -sS --unix-socket "$EGRESSCTL_DIR/api.sock" -w '%{stderr}%{http_code}' \
        -H 'Content-Length: 4000000000' -d '{' http://localhost/v1/sandboxes/job/reload
    assert_stderr 413
    assert_equal "$(egressctl list --json | jq 'del(.[].lease)')" "$before"
    is_refused "$OTHER4"
}

@test "a caller's baselines are replaced only from their latest revision, and within a limit" {
    run_egressctl list
    api 200 GET baselines
    api 200 PUT baselines '{"document": "first"}'
    local -r revision=$(jq .revision <<<"$output")
    api 409 PUT baselines '{"document": "stale"}'
    jq -n "{document: (\"x\" * 458753), revision: $revision}" >large
    api 413 PUT baselines @large
    api 200 GET baselines
    assert_json ".document == \"first\" and .revision == $revision"
}
