#!/usr/bin/env bats
# Two nodes, installed by Helm. The second joins in the first test, and removal comes at the very end.

load ../lab/lab
load kube/cluster
load kube/pods
load kube/plugin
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
    policy asks "allow $OTHER4 tcp 80" 'ask *'
    namespace acme egressctl/policy=asks
    bind_plugin_roles
    {
        for node in lab second; do
            pod_json "team/on-$node" "on(\"$node\")"
            pod_json "free/on-$node" "on(\"$node\")"
            pod_json "acme/on-$node" "on(\"$node\") | .metadata.labels.tenant = \"acme\""
        done
        pod_json kept/locked 'on("second")'
        pod_json kept/open 'on("second")'
    } | kubectl create -f -
}

complete_fleet() {
    [[ ! -e $CLUSTER/complete ]] || return 0
    [[ -e $CLUSTER/node-second.pid ]] || join_node second
    kubectl label node second agent=wanted
    await {team,free,acme}/on-{lab,second} kept/{locked,open}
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
    end_silence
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

@test "one command approves a request on one node, and records who the API server says it was" {
    ask_for acme/on-second other.test
    refute_far_received "dst=$OTHER4"
    plugin approver pending -n acme
    assert_line --regexp "^$REQUEST +acme/on-second on second +[0-9]+s +other.test"

    plugin approver approve -n acme "$REQUEST" --for 1h --by mallory --reason 'ticket 7'
    assert_output --regexp '^acme/on-second on second: approved other.test .* for 3600 seconds$'
    fetches acme/on-second other.test
    of_node second assert_event '.type == "approval" and .by.kubernetes_user == "approver" and
        .by.name == "mallory" and .note == "ticket 7"'
    plugin approver events -n acme
    assert_line --regexp 'Z acme/on-second on second: approval by approver.*name: mallory'
    assert_line --partial 'acme/on-lab on lab: attach'
    refute_output --partial team

    plugin admin grant acme/on-lab "$DENIED4 tcp 80" --for 1h --json
    assert_json '.node == "lab" and .expires_in == 3600'
    fetches acme/on-lab "$DENIED4"
    plugin approver status on-lab -n acme
    assert_line --regexp '^Node: +lab$'
    assert_line --regexp "$DENIED4 tcp 80 .* admin$"
}

@test "one command locks a tenant down on both nodes, and another right lifts that" {
    fetches acme/on-lab "$OTHER4"
    fetches acme/on-second "$OTHER4"
    plugin operator lockdown -A -l tenant=acme
    assert_output $'acme/on-lab on lab: locked down\nacme/on-second on second: locked down'
    for node in lab second; do
        assert_locked "acme/on-$node"
        of_node "$node" assert_event '.type == "lockdown" and .by.kubernetes_user == "operator"'
    done
    fetches team/on-second allowed.test
    plugin operator status -A
    assert_line --regexp '^second +egressctl-[a-z0-9]+ +[0-9]+ +1 '

    plugin 1 operator unlock -A --all
    assert_stderr --partial 'the user operator may not unlock in all namespaces'
    plugin admin unlock -A -l egressctl/policy=asks
    fetches acme/on-second "$OTHER4"

    kubectl -n acme label pod on-lab egressctl/lockdown=true
    eventually not fetches acme/on-lab "$OTHER4"
    plugin 1 admin unlock acme/on-lab
    assert_stderr --regexp 'acme/on-lab on lab is NOT unlocked: .*egressctl/lockdown'
    kubectl -n acme label pod on-lab egressctl/lockdown-
    eventually fetches acme/on-lab "$OTHER4"

    plugin 1 operator lockdown free/on-lab
    assert_stderr --partial 'free/on-lab on lab is NOT locked down: it has no sandbox'
}

@test "the roles allow one command in an agent, in the user's own name and namespace" {
    local -r agent=$(agent_pod lab)
    local -r exec=(kubectl -n egressctl exec "$agent" -c egressctl --as viewer -- egressctl)

    ask_for acme/on-lab denied.test
    run_command "${exec[@]}" kube-request view team viewer '{}'

    run_command 1 "${exec[@]}" events
    assert_stderr --partial "only 'kubectl egressctl' may run in these pods"
    run_command 1 "${exec[@]}" kube-request approve team approver "{\"request_id\":\"$REQUEST\"}"
    assert_stderr --partial 'names another user than you'
    for words in 'view acme' 'view *' 'unlock team'; do
        run_command 1 "${exec[@]}" kube-request "${words% *}" "${words#* }" viewer '{"all":true}'
        assert_stderr --partial 'you may not do that'
    done
    run_command 1 "${exec[@]}" kube-request approve team viewer "{\"request_id\":\"$REQUEST\"}"
    assert_output --partial 'no request with the id'
    plugin 1 stranger pending -n acme
    assert_stderr --partial 'the user stranger may not view in the namespace acme'

    plugin 1 admin pending -n acme --egressctl-namespace free
    assert_stderr --partial 'egressctl-exec is not in force for the namespace free'

    # A context with a namespace, and a credential plugin.
    kubectl config view --flatten -o json | jq '"client.authentication.k8s.io/v1beta1" as $apiVersion |
        .contexts += [{name: "sso", context: {cluster: "lab", user: "sso", namespace: "acme"}}] |
        .users += [{name: "sso", user: {exec: {$apiVersion, command: "echo", args:
            [{$apiVersion, kind: "ExecCredential", status: {token: "approver-token"}} | tojson]}}}]' \
        >"$CLUSTER/sso.kubeconfig"
    plugin sso reject "$REQUEST" --context sso
    of_node lab assert_event '.approved == false and .by.kubernetes_user == "approver"'
    run_command kubectl -n egressctl exec daemonset/egressctl -- egressctl events
}

@test "a node that does not answer is named, and a lockdown that missed it fails" {
    silence second
    plugin 1 operator lockdown -A -l tenant=acme --json
    assert_json 'map([.node, .locked, .pods]) == [["lab", true, null], ["second", null, ["acme/on-second"]]]'
    assert_stderr --partial 'acme/on-second on second may NOT be locked down'
    assert_stderr --partial 'egressctl/lockdown=true'
    end_silence
    fetches acme/on-second "$OTHER4"
    plugin admin unlock acme/on-lab
}

@test "watch shows both nodes, approves with one key, and names a node that falls silent" {
    # Only here, since it has an `await` of its own.
    load ../e2e/watch
    export WORK=$BATS_TEST_TMPDIR
    open_terminal
    terminal resize-window -x 160 -y 40
    enter "kubectl egressctl watch -n acme --as approver"
    await 'acme/on-lab +enforce .* node=lab '
    await 'acme/on-second +enforce .* node=second '
    await "tcp .*$OTHER4"
    dns_record watched.test A "$OTHER4"
    ask_for acme/on-second watched.test
    await 'cannot be saved'
    use a approve
    await 'approved watched.test'
    of_node second assert_event '(.grant // "" | test("watched")) and .by.kubernetes_user == "approver"'

    silence second
    await 'NO ANSWER from 1 node: second'
    end_silence
    await_gone 'NO ANSWER'
    press q
    await 'shell>'
    eventually not pgrep --ns $$ --nslist net -f 'kube-request|kubectl proxy'
}

@test "events --follow goes on where it was after an agent is replaced" {
    local -r seen=$BATS_TEST_TMPDIR/seen

    spawn kubectl egressctl events -n acme --follow --json >"$seen" 2>"$seen.messages" </dev/null
    wait_until grep -q '"node":"second"' "$seen"
    kubectl -n egressctl delete pod "$(agent_pod second)"
    wait_until grep -q 'node second: it answers again' "$seen.messages"
    await_rollout
    plugin admin grant acme/on-second after.test
    wait_until grep -q after.test "$seen"
    jq -es 'map(select(.seq) | [.node, .seq]) | length == (unique | length)' "$seen"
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

@test "the plugin reaches the nodes through the proxy of a kubeconfig" {
    start_squid
    kubectl config view --flatten -o json |
        jq --arg proxy "${PROXY_URL/proxy.corp.test/$PROXY4}" --arg name "$HOST4" '.clusters[0].cluster +=
            {server: "https://host.example:6443", "proxy-url": $proxy, "tls-server-name": $name}' \
            >"$CLUSTER/proxied.kubeconfig"
    plugin proxied lockdown -n acme --all --as operator --reason proxied
    assert_output $'acme/on-lab on lab: locked down\nacme/on-second on second: locked down'
    of_node second assert_event '.note == "proxied" and .by.kubernetes_user == "operator"'
    plugin proxied unlock -n acme --all
    eventually squid_requests 'CONNECT url=host.example:6443 user=worker'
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
        url=http://$(<"$CLUSTER/$node/address"):9464/metrics
        eventually curl -sf -o /dev/null "$url"
        run_command curl -sS "$url"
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

@test "a pod that a person locked down is still locked down after its node reboots" {
    local -r record=$(node_root second)/var/lib/egressctl/lockdowns.json

    pod kept/eager 'on("second") | .spec.containers[0].command[2] =
        "nc -w 9 '"$OTHER4"' 80 -e true; exec sleep inf"'
    eventually far_packets "dst=$OTHER4 dport=80"
    plugin admin lockdown kept/eager
    eventually grep -q "$(kubectl -n kept get pod eager -o 'jsonpath={.metadata.uid}')" "$record"

    stop_node second
    far_forget
    join_node second
    has_tried() { of_node second events '.pod == "eager" and .reason == "lockdown" and .port == 80' | grep -q .; }
    eventually has_tried
    refute_far_received "dst=$OTHER4"
    eventually fetches kept/locked "$OTHER4"
    eventually fetches team/on-second allowed.test
    plugin admin unlock kept/eager
    eventually fetches kept/eager "$OTHER4"
}

@test "uninstall frees each node until a new agent comes, and works with no agent left" {
    assert_free() {
        [[ ! -e $(node_root "$1")$CHAIN ]]
        fetches "team/on-$1" denied.test
    }
    others=$(jq -c '[.plugins[].type] - ["egressctl-cni"]' "$(node_root second)$CHAIN")
    plugin 1 operator uninstall
    assert_stderr --partial 'may not uninstall'
    plugin admin uninstall
    assert_line 'second: uninstalled, and its pods are free'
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
