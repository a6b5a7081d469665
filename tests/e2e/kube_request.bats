#!/usr/bin/env bats
# A node's answers to `kubectl egressctl`, with cgroups that stand in for pods.

load ../lab/lab
load ../lab/warm

# sandbox NAME [NAMESPACE]
sandbox() {
    make_cgroup "$1"
    api 200 POST sandboxes "$(jq -cn --arg name "$1" --arg namespace "${2:-}" --arg cgroup "$CGROUP" \
        --arg policy "allow $ALLOWED4 tcp 80"$'\nask *' '{$name, $cgroup, $policy, labels: {tier: "web"}} +
        if $namespace == "" then {} else {$namespace, pod: $name, workload: "pod:uid-\($name)"} end')"
}

# ask STATUS VERB NAMESPACE JSON: the lines become an array.
ask() {
    run_command "$1" egressctl kube-request "$2" "$3" ann "$4"
    output=$(jq -s . <<<"$output")
}

request_of() {
    egressctl pending --sandbox "$1" --json | jq -er '.[0].id'
}

setup() {
    lab_setup
    run_egressctl list
    sandbox mine acme
    sandbox theirs acme-two
    sandbox host
}

@test "a request sees and touches only the pods of its namespace" {
    for name in mine theirs host; do
        spawn in_cgroup "$name" getent hosts other.test
        wait_until request_of "$name"
    done
    ask 0 view acme '{"sandboxes": true, "requests": true, "events": true}'
    assert_json '[.. | objects | .sandbox // .pod // empty] | unique == ["mine"]'
    ask 0 view '*' '{"sandboxes": true, "requests": true, "events": true}'
    assert_json '[.. | objects | .sandbox // .pod // empty] | unique == ["mine", "theirs"]'

    for name in theirs host; do
        id=$(egressctl status "$name" --json | jq -r .id)
        ask 1 approve acme "{\"request_id\": \"$(request_of "$name")\"}"
        ask 1 view acme "{\"body\": true, \"request_id\": \"$(request_of "$name")\"}"
        ask 1 view acme "{\"status\": true, \"sandbox_id\": \"$id\"}"
        ask 1 view acme "{\"traffic\": true, \"sandbox_id\": \"$id\"}"
        ask 1 grant acme "{\"sandbox_id\": \"$id\", \"rule\": \"other.test\"}"
        assert_json '.[-1].error.code == "not-found"'
    done
    ask 0 lockdown acme '{"labels": {"tier": "none"}, "pod_uids": ["uid-mine", "uid-theirs"]}'
    assert_json '.[0].results | map(.pod) == ["mine"]'
    ask 0 approve acme "{\"request_id\": \"$(request_of mine)\", \"by\": \"bob\"}"
    assert_event '.type == "approval" and .by.kubernetes_user == "ann" and .by.name == "bob"'
    refute_event '.by.kubernetes_user and .sandbox != "mine"'

    for request in '{}' '{"all": true, "except": "mine"}' '{"all": 1}' '[]' '{"all":'; do
        ask 1 unlock acme "$request"
        assert_json '.[-1].error.code == "invalid"'
    done
    ask 1 uninstall acme '{}'
    assert_json '.[-1].error.code == "forbidden"'
}

@test "a lockdown does not wait for a frozen daemon" {
    local -r pid=$(daemon_pid)

    in_cgroup mine curl -sSf "http://$ALLOWED4/"
    kill -STOP "$pid"
    ask '?' lockdown acme '{"pod": "mine"}'
    far_forget
    in_cgroup mine curl -sS "http://$ALLOWED4/" || true
    kill -CONT "$pid"
    assert_json '.[0].results[0].locked and .[1].done'
    refute_far_received "dst=$ALLOWED4"
    assert_event '.sandbox == "mine" and .reason == "lockdown"'
}

@test "a lockdown needs no daemon, and its user is recorded later" {
    local -r pid=$(daemon_pid)

    in_cgroup mine curl -sSf "http://$ALLOWED4/"
    kill_supervisor
    kill -KILL "$pid"
    wait_until not is_running "$pid"
    ask 0 lockdown acme '{"labels": {"tier": "web"}}'
    assert_json '.[0].results | map([.pod, .locked]) == [["mine", true]]'
    far_forget
    run_command '!' in_cgroup mine curl -sS "http://$ALLOWED4/"
    refute_far_received "dst=$ALLOWED4"
    in_cgroup theirs curl -sSf "http://$ALLOWED4/"

    run_egressctl list
    assert_event '.type == "lockdown" and .sandbox == "mine" and .by.kubernetes_user == "ann"'
    assert_event '.sandbox == "mine" and .reason == "lockdown"'
}
