#!/usr/bin/env bats
# Two nodes, installed by Helm. The second joins in the first test, and removal comes at the very end.

load ../lab/lab
load kube/cluster
load kube/pods
load squid

CHAIN=/etc/cni/net.d/00-egressctl.conflist

# Only a node with that label gets an agent, so a test can keep one without.
install_fleet() {
    install_chart --set nodeSelector.agent=wanted --set "policies.fixed=allow $OTHER4 tcp 80" \
        --set 'webhook.replicas=1,webhook.nodeSelector.kubernetes\.io/hostname=lab' "$@"
}

setup_file() {
    start_cluster
    kubectl label node lab agent=wanted
    install_fleet
    policy web 'allow allowed.test tcp 80'
    namespace team egressctl/policy=web
    namespace kept egressctl/policy=fixed
    namespace free
    {
        for node in lab second; do
            pod_json "team/on-$node" "on(\"$node\")"
            pod_json "free/on-$node" "on(\"$node\")"
        done
        pod_json kept/locked 'on("second")'
        pod_json kept/open 'on("second")'
    } | kubectl create -f -
}

complete_fleet() {
    [[ ! -e $CLUSTER/complete ]] || return 0
    [[ -e $CLUSTER/node-second.pid ]] || join_node second
    kubectl label node second agent=wanted
    await {team,free}/on-{lab,second} kept/{locked,open}
    await_rollout
    : >"$CLUSTER/complete"
}

has_no_agents() {
    [[ -z $(kubectl -n egressctl get pods -l app.kubernetes.io/name=egressctl -o name) ]]
}

# assert_cannot_fetch NAMESPACE/NAME HOST
assert_cannot_fetch() {
    in_pod "$1" true
    far_forget
    not fetches "$1" "$2"
    refute_far_received
}

teardown_file() {
    stop_cluster
    of_node lab lab_keep_events
    of_node second lab_keep_events
    lab_teardown_file
}

setup() {
    [[ $BATS_TEST_DESCRIPTION == 'a node that joins'* ]] || complete_fleet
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

@test "a node that joins while a pod waits for it lets nothing out" {
    sends() {
        pod_json "$1/early" 'on("second") |
            .spec.initContainers = [container("first"; "nc -w 9 '"$DENIED4 $2"' -e true; true")]'
    }
    { sends free 7000 && sends kept 7001; } | kubectl create -f -
    join_node second
    await free/early
    assert_far_received "dst=$DENIED4 dport=7000"

    # Its network is up, with no plugin in the chain.
    kubectl -n kept wait pod/early --timeout "${TIMEOUT}s" \
        --for 'jsonpath={.status.initContainerStatuses[0].state.running.startedAt}'
    run_command kubectl -n kept get pod early -o json
    assert_json '.status.initContainerStatuses | .[0].name == "egressctl-wait" and .[1].state.waiting'
    [[ ! -e $(node_root second)$CHAIN ]]

    complete_fleet
    await kept/early
    refute_far_received "dst=$DENIED4 dport=7001"
    of_node second assert_event '.namespace == "kept" and .verdict == "deny" and .port == 7001'
}

@test "each node enforces its own pods, and has its own trail" {
    for node in lab second; do
        fetches "free/on-$node" "$DENIED4"
        fetches "team/on-$node" allowed.test
        assert_cannot_fetch "team/on-$node" "$DENIED4"
        of_node "$node" assert_event ".pod == \"on-$node\" and .verdict == \"deny\" and .address == \"$DENIED4\""
        assert_equal "$(on_node "$node" egressctl list --json | grep -oP 'team\.on-[a-z]+' | sort -u)" "team.on-$node"
    done
}

@test "a plugin that another installer appends runs beside egressctl's" {
    root=$(node_root second)
    cp /usr/lib/cni/tuning "$root/opt/cni/bin"
    jq '.plugins += [{type: "tuning", mtu: 1300}]' "$root$CHAIN" >"$root$CHAIN.new"
    mv "$root$CHAIN.new" "$root$CHAIN"
    jq '.plugins[0].ipMasq = false' "$root/etc/cni/net.d/10-lab.conflist" >"$root$CHAIN.new"
    mv "$root$CHAIN.new" "$root/etc/cni/net.d/10-lab.conflist"
    eventually jq -e '.plugins[0].ipMasq == false' "$root$CHAIN"

    pod kept/tuned 'on("second")'
    await kept/tuned
    assert_equal "$(in_pod kept/tuned cat /sys/class/net/eth0/mtu)" 1300
    fetches kept/tuned "$OTHER4"
    assert_cannot_fetch kept/tuned "$DENIED4"
    of_node second assert_event '.pod == "tuned" and .verdict == "deny" and .labels.pod_sandbox'
}

@test "helm upgrade turns on a sink, metrics and the proxy, with their passwords in Secrets" {
    cd "$BATS_TEST_TMPDIR"
    start_squid
    spawn "$("$REPO/tests/integration/sinks/programs")/python" "$REPO/tests/integration/sinks/receiver.py"
    wait_for_port tcp 4318
    kubectl -n egressctl create secret generic company --from-literal 'headers=Authorization: Zq7' \
        --from-literal "url=${PROXY_URL/proxy.corp.test/$PROXY4}"
    install_fleet --set sinks.otlp.endpoint=http://127.0.0.1:4318,sinks.otlp.headersSecret=company \
        --set metrics.enabled=true,proxy.urlSecret=company --set 'policies.far=allow plain.example tcp 80'
    has_two_agents() {
        (($(kubectl -n egressctl get pods -l app.kubernetes.io/name=egressctl -o name | wc -l) == 2))
    }
    eventually has_two_agents
    helm -n egressctl get all egressctl >release
    not grep Zq7 release

    namespace proxied egressctl/policy=far
    pod proxied/pod 'on("lab")'
    await proxied/pod
    fetches proxied/pod plain.example
    eventually squid_requests 'url=\S*plain.example\S* user=worker status=200'
    eventually grep -qs '"k8s.namespace.name": "proxied"' records
    jq -se 'all(.Authorization == "Zq7")' requests
    for node in lab second; do
        run_command curl -sS "http://$(<"$CLUSTER/$node/address"):9464/metrics"
        assert_line 'egressctl_settings_valid 1'
    done
}

@test "deleting the release and installing it again frees no pod and lifts no lockdown" {
    fetches kept/locked "$OTHER4"
    sandbox=$(of_node second events '.type == "attach" and .pod == "locked"' | jq -r .sandbox)
    on_node second egressctl lockdown "$sandbox"
    in_pod kept/locked sh -c "until [ -e /stop ]; do nc -w 1 $OTHER4 80 -e true; sleep 0.05; done >/log 2>&1 &"
    locked=$(kubectl -n kept get pod locked -o 'jsonpath={.status.podIP}')
    far_forget

    helm -n egressctl uninstall egressctl 3>&-
    eventually has_no_agents
    { pod_json kept/meanwhile 'on("second")' && pod_json free/meanwhile 'on("second")'; } | kubectl create -f -
    await free/meanwhile
    assert_held kept/meanwhile 'egressctl is down on this node'
    kubectl -n kept delete pod meanwhile --wait=false
    fetches kept/open "$OTHER4"
    not fetches kept/open "$DENIED4"
    not fetches kept/locked "$OTHER4"

    install_fleet
    not fetches kept/locked "$OTHER4"
    in_pod kept/locked sh -c 'echo >/stop'
    refute_far_received "src=$locked|dst=$DENIED4"
    of_node second assert_event '.pod == "locked" and .verdict == "deny" and .reason == "lockdown"'
    on_node second egressctl unlock "$sandbox"
    fetches kept/locked "$OTHER4"
}

@test "uninstall frees each node until a new agent comes, and works with no agent left" {
    assert_free() {
        [[ ! -e $(node_root "$1")$CHAIN ]]
        fetches "team/on-$1" denied.test
    }
    others=$(jq -c '[.plugins[].type] - ["egressctl-cni"]' "$(node_root second)$CHAIN")
    for node in lab second; do kubectl -n egressctl exec "$(agent_pod "$node")" -- egressctl kube-agent --uninstall; done
    assert_free lab
    assert_free second
    assert_equal "$(jq -c '[.plugins[].type]' "$(node_root second)/etc/cni/net.d/10-lab.conflist")" "$others"

    # The agent on lab restarts in its pod, and the one on second is replaced.
    old=$(agent_pid)
    kill "$old"
    kubectl -n egressctl delete pod "$(agent_pod second)"
    wait_until not is_running "$old"
    eventually agent_is_ready
    assert_free lab
    is_enforced() { on_node second egressctl list | grep team.on-second; }
    eventually is_enforced

    helm -n egressctl uninstall egressctl 3>&-
    eventually has_no_agents
    assert_cannot_fetch team/on-second "$DENIED4"
    on_node second egressctl kube-agent --uninstall
    assert_free second
    assert_free lab
}
