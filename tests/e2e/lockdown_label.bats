#!/usr/bin/env bats
# The daemon's side of a pod's lockdown label. The node's agent is in integration/kube.bats.

load controls

LOCKED='{"egressctl/lockdown": "true", "tenant": "acme"}'
OPEN='{"tenant": "acme"}'

# attach_pod LABELS
attach_pod() {
    run_egressctl list
    api 200 POST sandboxes "$(jq -nc --arg cgroup "$CGROUP" --arg rule "allow $ALLOWED4 tcp 7" \
        --argjson labels "$1" '{name: "job", kind: "pod", namespace: "team", pod: "web", $cgroup,
        netns: "/proc/self/ns/net", policy: $rule, workload_labels: $labels}')"
}

relabel() {
    api 200 POST sandboxes/job/relabel "{\"workload_labels\": $1}"
}

@test "the label locks down from the start, and nothing but its removal unlocks" {
    attach_pod "$LOCKED"
    is_refused "$ALLOWED4"
    assert_event '.reason == "lockdown"'
    assert_event '.type == "lockdown" and .labels["egressctl/lockdown"] == "true"'

    make_cgroup other
    attach_cgroup other --label tenant=acme
    run_egressctl lockdown other
    restart_daemon
    run_egressctl 1 unlock job
    assert_stderr --partial 'the label egressctl/lockdown holds team/web locked down'
    run_egressctl 1 unlock --label tenant=acme
    assert_event '.type == "unlock" and .sandbox == "other"'
    refute_event '.type == "unlock" and .sandbox == "job"'
    is_refused "$ALLOWED4"

    relabel "$OPEN"
    echoes "$ALLOWED4"
    assert_event '.type == "unlock" and .sandbox == "job"'
}

@test "a person's lockdown outlasts the label: before it, during it, and with no daemon" {
    outlasts_label() {
        restart_daemon
        relabel "$OPEN"
        is_refused "$ALLOWED4"
        run_egressctl unlock job
        echoes "$ALLOWED4"
    }
    attach_pod "$OPEN"
    run_egressctl lockdown job
    relabel "$LOCKED"
    outlasts_label

    relabel "$LOCKED"
    run_egressctl lockdown job --reason during
    assert_event '.type == "lockdown" and .note == "during"'
    outlasts_label

    relabel "$LOCKED"
    kill_daemon
    run_egressctl lockdown job --reason direct
    run_egressctl list
    outlasts_label
    assert_event '.type == "lockdown" and .note == "direct"'
}

@test "the detach that follows the label's removal yields to a person's lockdown" {
    attach_pod "$LOCKED"
    relabel "$OPEN"
    echoes "$ALLOWED4"
    run_egressctl lockdown job
    api 409 DELETE 'sandboxes/job?unless_locked=true'
    is_refused "$ALLOWED4"
    assert_event '.reason == "lockdown"'
    run_egressctl unlock job
    api 200 DELETE 'sandboxes/job?unless_locked=true'
    echoes "$OTHER4"
}

@test "a label that does not fit into events still selects" {
    attach_pod "$OPEN"
    api 200 POST sandboxes/job/relabel '{"omitted_labels": ",a=b,zone=last,"}'
    run_egressctl 1 lockdown --label zone=las
    run_egressctl lockdown --label zone=last
    is_refused "$ALLOWED4"
}

@test "a reload can replace the ceiling alone" {
    attach_policy "allow $ALLOWED4 tcp 7" "allow $OTHER4 tcp 7"
    echoes "$OTHER4"
    api 200 POST sandboxes/job/reload \
        "{\"policy\": \"\", \"ceiling\": \"allow $ALLOWED4\", \"replace_ceiling\": true, \"keep_rules\": true}"
    echoes "$ALLOWED4"
    is_refused "$OTHER4"
}
