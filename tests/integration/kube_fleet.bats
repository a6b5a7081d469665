#!/usr/bin/env bats
# Two nodes, installed by Helm. The second joins in the first test, and removal comes at the very end.

load ../lab/lab
load kube/cluster
load kube/pods

setup_file() {
    start_cluster
    install_chart
    policy web 'allow allowed.test tcp 80'
    namespace team egressctl/policy=web
    namespace free
    join_node second
    await_rollout
    {
        for node in lab second; do
            pod_json "team/on-$node" "on(\"$node\")"
            pod_json "free/on-$node" "on(\"$node\")"
        done
    } | kubectl create -f -
    await {team,free}/on-{lab,second}
}

teardown_file() {
    stop_cluster
    of_node lab lab_keep_events
    of_node second lab_keep_events
    lab_teardown_file
}

setup() {
    : >"$LAB/far/zone"
    far_forget
}

teardown() {
    _end_spawned
    [[ -z ${BATS_TEST_COMPLETED:-} ]] || return 0
    kubectl get pods -A -o wide
    kubectl get events -A --field-selector type=Warning | tail
    kubectl -n egressctl logs -l app.kubernetes.io/name=egressctl --prefix
}

@test "each node enforces its own pods, and has its own trail" {
    for node in lab second; do
        fetches "free/on-$node" "$DENIED4"
        fetches "team/on-$node" allowed.test
        far_forget
        not fetches "team/on-$node" "$DENIED4"
        refute_far_received
        of_node "$node" assert_event ".pod == \"on-$node\" and .verdict == \"deny\" and .address == \"$DENIED4\""
        assert_equal "$(on_node "$node" egressctl list --json | grep -oP 'team\.on-[a-z]+' | sort -u)" "team.on-$node"
    done
}
