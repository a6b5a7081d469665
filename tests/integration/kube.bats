#!/usr/bin/env bats
# One real cluster serves the file. The tests that disturb it come last, and removal at the very end.

load ../lab/lab
load kube/cluster
load kube/pods
load kube/trail
load kube/mesh

setup_file() {
    start_cluster
    manual Install
    await_webhook
    manual 'Give a namespace'
    policy web 'allow allowed.test tcp 80,7' 'allow db.team.svc.cluster.local tcp 8000 private'
    policy wide 'allow .test tcp 80'
    policy roof 'allow allowed.test tcp 80,7' 'allow other.test tcp 80' \
        'allow db.team.svc.cluster.local tcp 8000 private'
    namespace team egressctl/policy=web egressctl/ceiling=roof
    namespace free
    {
        pod_json team/agent '.spec.containers[0].readinessProbe = {httpGet: {port: 8000}, periodSeconds: 1}'
        pod_json team/db
        pod_json team/counted
        pod_json free/plain
    } | kubectl create -f -
    await team/{agent,db,counted} free/plain
}

teardown_file() {
    stop_cluster
    lab_keep_events
    lab_teardown_file
}

setup() {
    : >"$LAB/far/zone"
    far_forget
}

teardown() {
    _end_spawned
    [[ -z ${BATS_TEST_COMPLETED:-} ]] || return 0
    [[ ! -v agent ]] || kill -CONT "$agent"
    kubectl get pods -A
    kubectl get events -A --field-selector type=Warning | tail
    agent_log | tail
    tail -n 3 "$EGRESSCTL_DIR/events.jsonl"
}

@test "a pod has its namespace's policy, and its events name the container" {
    fetches free/plain "$DENIED4"
    fetches free/plain other.test
    fetches team/agent allowed.test
    far_forget
    not fetches team/agent "$DENIED4"
    not fetches team/agent other.test
    refute_far_received

    id=$(kubectl -n team get pod agent -o 'jsonpath={.status.containerStatuses[0].containerID}')
    id=${id#containerd://}
    assert_event ".verdict == \"deny\" and .address == \"$DENIED4\" and .namespace == \"team\" and
        .pod == \"agent\" and .container == \"${id:0:12}\""
    assert_event '.verdict == "allow" and .pod == "agent" and .rule == "configmap:web:1"'
    assert_event '.verdict == "deny" and .pod == "agent" and .name == "other.test"'
}

@test "the first act of an init container, a sidecar or a container gets nothing out" {
    send_first free 1
    for port in 7000 7001 7002; do
        assert_far_received "dst=$DENIED4 dport=$port"
    done

    namespace first egressctl/policy=web
    far_forget
    send_first first 4
    refute_far_received
    assert_first_denied first 4
    eventually has_sandboxes first 0
    has_sandboxes team 3
}

@test "a Service is reached by its short name, through the cluster's DNS" {
    for name in db agent; do
        kubectl -n team expose pod "$name" --port 8000
        dns_record "$name.team.svc.cluster.local" A \
            "$(kubectl -n team get service "$name" -o 'jsonpath={.spec.clusterIP}')"
    done
    eventually fetches free/plain agent.team:8000
    eventually fetches free/plain db.team:8000

    far_forget
    fetches team/agent db:8000
    fetches team/agent allowed.test
    far_queries "name=db.team.svc.cluster.local .* server=$CLUSTER_DNS_POD"
    not fetches team/db agent:8000
    not far_queries 'name=(agent|allowed\.test)\.\S+'
    assert_event '.pod == "db" and .verdict == "deny" and .name == "agent.team.svc.cluster.local"'
}

@test "ndots:5 expansions stay on the node, and are marked as incidental" {
    in_pod team/agent cat /etc/resolv.conf | grep ndots:5
    in_pod team/agent wget -qO- http://allowed.test/
    not far_queries 'name=allowed\.test\.\S+'
    assert_event '.pod == "agent" and .incidental == "search-suffix"'
}

@test "a pod picks a policy within the ceiling" {
    pod team/picky 'picks("wide")'
    pod agents/coder 'picks("code")'
    await team/picky agents/coder
    fetches team/picky other.test
    fetches free/plain denied.test
    far_forget
    not fetches team/picky denied.test
    refute_far_received
    assert_event '.pod == "picky" and .name == "denied.test" and .beyond_ceiling'

    in_pod agents/coder nslookup -type=a github.com.
    not in_pod agents/coder nslookup -type=a pypi.org.
    run manual 'See what happened'
    assert_success
    assert_output --partial pypi.org
}

@test "a change reloads live pods, and a broken one keeps the old policy under a live ceiling" {
    policy live 'allow allowed.test tcp 80'
    policy live-roof 'allow .test tcp 80'
    namespace live egressctl/policy=live egressctl/ceiling=live-roof
    pod live/pod
    await live/pod
    not fetches live/pod other.test

    policy live 'allow other.test tcp 80' 'allow denied.test tcp 80'
    eventually kube_event live/pod EgressPolicyReloaded sha256:
    fetches live/pod other.test
    not fetches live/pod allowed.test

    policy live 'allow allowed.test tcp 80' 'alow other.test'
    eventually kube_event live/pod EgressPolicyInvalid "configmap:live:2:1: unknown keyword 'alow'"
    fetches live/pod denied.test
    not fetches live/pod allowed.test

    policy live-roof 'allow other.test tcp 80'
    eventually not fetches live/pod denied.test
    fetches live/pod other.test

    kubectl label namespace live egressctl/mode=audit
    eventually fetches live/pod denied.test
    assert_event '.namespace == "live" and .verdict == "audit" and .name == "denied.test"'
    eventually kube_event egressctl/live EgressPolicyInvalid "unknown keyword 'alow'"
}

@test "policies use one another, and each broken one gets an Event" {
    manual 'Policies that use'
    policy unused 'use absent'
    policy pypi 'use pypi'
    kubectl -n egressctl create configmap slip --from-literal polcy='use pypi'
    namespace orphan egressctl/policy=nowhere

    policy common 'allow allowed.test tcp 80'
    policy live 'use common'
    policy live-roof 'allow .test tcp 80'
    kubectl label namespace live egressctl/mode-
    eventually not fetches live/pod other.test
    eventually fetches live/pod allowed.test
    policy common 'allow other.test tcp 80'
    eventually fetches live/pod other.test
    far_forget
    not fetches live/pod allowed.test
    refute_far_received
    assert_event '.namespace == "live" and .rule == "configmap:common:1" and .name == "other.test"'

    policy common 'allow allowed.test tcp 80' 'use live'
    eventually kube_event live/pod EgressPolicyInvalid "configmap:common:2:5: cannot use 'live'"
    fetches live/pod other.test
    not fetches live/pod allowed.test
    policy common 'allow other.test tcp 80' 'ask denied.test tcp 80'

    eventually kube_event egressctl/unused EgressPolicyInvalid "configmap:unused:1:5: cannot use 'absent'"
    eventually kube_event egressctl/slip EgressPolicyInvalid "rename 'polcy'"
    eventually kube_event orphan/orphan EgressPolicyInvalid "there is no ConfigMap 'nowhere'"
    eventually kube_event egressctl/python EgressPolicyAmbiguous "configmap:python:1: 'pypi' is built into"
    not kube_event egressctl/review EgressPolicyInvalid ''
    not kube_event egressctl/kube-root-ca.crt EgressPolicyInvalid ''
    kubectl -n egressctl delete configmaps unused pypi slip
}

@test "denials and waiting requests are Events on the pod, and the trail is on standard output" {
    # No other test spends this pod's ration of Events.
    counted() {
        kubectl -n team get events -o json --field-selector involvedObject.name=counted,reason=EgressDenied |
            jq -e "[.items[] | select(.message | contains(\"$DENIED4:7010 in the container main\"))] | map(.count) == [$1]"
    }
    in_pod team/counted sh -c "nc $DENIED4 7010" || true
    eventually counted 1
    in_pod team/counted sh -c "for i in 1 2 3 4; do nc $DENIED4 7010; done" || true
    assert_event '.pod == "counted" and .port == 7010 and .container_name == "main" and .labels.app == "counted"'

    spawn kubectl -n live exec pod -c main -- nslookup -type=a denied.test.
    assert_event '.namespace == "live" and .verdict == "ask"'
    id=$(events '.namespace == "live" and .verdict == "ask"' | jq -rs 'first.request_id')
    eventually kube_event live/pod EgressRequestWaiting "kubectl egressctl approve -n live $id"
    run_egressctl reject "$id"

    eventually counted 5
    not kube_event team/agent EgressDenied allowed.test.
    eventually trail_is_shipped
}

@test "labels of a pod and of its namespace select it, and follow changes" {
    kubectl -n live label pod pod tenant=own pod_uid=forged zone=last a{1..100}=x
    kubectl label namespace live tenant=acme
    eventually egressctl lockdown --label tenant=acme --label zone=last
    far_forget
    not fetches live/pod other.test
    refute_far_received
    assert_event '.namespace == "live" and .reason == "lockdown" and .labels.tenant == "acme" and
        .labels.pod_uid != "forged"'
    run_egressctl 1 lockdown --label tenant=own
    eventually kube_event live/pod EgressLabelsOmitted 'too many labels'

    kubectl -n live label pod pod egressctl/lockdown=true
    eventually kube_event live/pod EgressLockedDown 'the pod pod has the label'
    kubectl -n live label pod pod egressctl/lockdown-
    eventually kube_event live/pod EgressLockedDown 'a person has locked the pod down too'
    not fetches live/pod other.test
    run_egressctl unlock live/pod
    fetches live/pod other.test
}

@test "the lockdown label holds from the first packet, whether or not the namespace has opted in" {
    fetches free/plain "$DENIED4"
    fetches live/pod other.test
    kubectl label namespace live egressctl/lockdown=true
    kubectl -n free label pod plain egressctl/lockdown=Yes
    eventually kube_event live/pod EgressLockedDown 'the namespace live has the label'
    eventually kube_event free/plain EgressLockedDown 'egressctl/lockdown=Yes'
    run_egressctl 1 unlock live/pod
    assert_stderr --partial 'remove it from the pod and its namespace'

    far_forget
    eager=".spec.containers = [container(\"main\"; \"nc -w 9 $OTHER4 80 -e true; exec sleep inf\")]"
    pod live/eager "$eager"
    pod free/eager "$eager | .metadata.labels[\"egressctl/lockdown\"] = \"true\""
    pod free/host ".spec.hostNetwork = true | .metadata.labels[\"egressctl/lockdown\"] = \"true\" |
        .spec.containers = [container(\"main\"; \"until [ -e /go ]; do sleep 0.05; done; nc $OTHER4 80; exec sleep inf\")]"
    eventually kube_event free/host EgressLockedDown 'the pod host has the label'
    eventually in_pod free/host sh -c 'echo >/go'
    not fetches live/pod other.test
    not fetches free/plain "$DENIED4"
    for name in live/eager free/eager free/host; do
        assert_event ".namespace + \"/\" + .pod == \"$name\" and .reason == \"lockdown\""
    done
    refute_far_received
    assert_event '.type == "lockdown" and .pod == "plain" and (.note | contains("the pod plain has the label"))'

    kubectl delete pods -A -l 'app in (eager,host)' --wait=false
    kubectl label namespace live egressctl/lockdown-
    kubectl -n free label pod plain egressctl/lockdown=false --overwrite
    eventually kube_event live/pod EgressUnlocked lifted
    eventually kube_event free/plain EgressUnlocked lifted
    eventually fetches live/pod other.test
    fetches free/plain "$DENIED4"
    eventually not egressctl status free/plain
}

@test "a pod with no sound policy does not start" {
    policy broken 'allow 10.0.0.5/8'
    policy nosy 'include /etc/resolv.conf'
    namespace open egressctl/policy=web
    namespace roofless egressctl/policy=web egressctl/ceiling=absent
    {
        for name in absent broken nosy kube-root-ca.crt ../secrets/x; do
            pod_json "team/with-${name//[.\/]/}" "picks(\"$name\")"
        done
        pod_json open/greedy 'picks("wide")'
        pod_json free/hopeful 'picks("wide")'
        pod_json roofless/pod
    } | kubectl create -f -
    assert_held team/with-absent "there is no ConfigMap 'absent'"
    assert_held team/with-broken configmap:broken:1:7
    assert_held team/with-nosy 'only a file can include a file'
    assert_held team/with-kube-root-cacrt "has no key 'policy'"
    assert_held team/with-secretsx 'there is no ConfigMap'
    assert_held open/greedy 'only under a ceiling'
    assert_held free/hopeful 'only under a ceiling'
    assert_held roofless/pod "there is no ConfigMap 'absent'"
    kubectl -n team delete pods -l 'app notin (agent,db,picky)' --wait=false
    kubectl delete pods -A -l 'app in (greedy,hopeful)' --wait=false
    kubectl -n roofless delete pod pod --wait=false
}

@test "hostNetwork and privileged pods are refused where a namespace has opted in" {
    admit() { pod_json "$1/host" "$2" | kubectl create --dry-run=server -f -; }
    namespace capped egressctl/ceiling=roof
    for change in '.spec.hostNetwork = true' '.spec.containers[0].securityContext.privileged = true'; do
        admit free "$change"
        for name in team capped; do
            run admit "$name" "$change"
            assert_failure
            assert_output --partial 'egressctl cannot enforce'
        done
    done
}

@test "no watch shares its connection, where it could wait for another's bytes" {
    has_three() { (($(ss -Htnp state established dst 10.96.0.1 | grep -c "pid=$(agent_pid),") >= 3)); }
    eventually has_three
}

@test "the agent's account can do no more than it needs" {
    kubectl auth can-i --as system:serviceaccount:egressctl:egressctl list configmaps -n egressctl
    for action in 'get secrets -n team' 'list configmaps -n team' 'patch namespaces' \
        'update configmaps -n egressctl' 'create pods -n team'; do
        read -ra words <<<"$action"
        run kubectl auth can-i --as system:serviceaccount:egressctl:egressctl "${words[@]}"
        assert_line no
    done
}

@test "attach --pod covers a running pod, and says what is wrong with any other" {
    namespace default
    pod default/web
    pod free/done '.spec.restartPolicy = "Never" | .spec.containers = [container("main"; "true")]'
    await default/web
    fetches default/web "$DENIED4"
    manual 'One running pod'
    far_forget
    not fetches default/web "$DENIED4"
    refute_far_received
    assert_event '.namespace == "default" and .pod == "web" and .verdict == "deny"'
    in_pod default/web nslookup -type=a pypi.org.
    far_queries "name=pypi.org .* server=$CLUSTER_DNS_POD"

    kubectl -n default label pod web egressctl/lockdown=true
    eventually kube_event default/web EgressLockedDown 'the pod web has the label'
    not in_pod default/web nslookup -type=a pypi.org.
    assert_event '.pod == "web" and .reason == "lockdown"'
    kubectl -n default label pod web egressctl/lockdown-
    eventually in_pod default/web nslookup -type=a pypi.org.
    not fetches default/web "$DENIED4"

    run_egressctl 1 attach --pod default/absent
    assert_stderr --partial 'there is no pod default/absent on this node'
    run_egressctl 2 attach --pod web
    assert_stderr --partial 'NAMESPACE/NAME'

    kubectl -n free wait --for 'jsonpath={.status.phase}=Succeeded' pod/done --timeout "${TIMEOUT}s"
    is_stopped() { [[ $(egressctl attach --pod free/done 2>&1) == *'is not running'* ]]; }
    eventually is_stopped
}

@test "a pod's hostAliases work, and what it writes to its hosts file opens nothing" {
    policy aliased 'allow db.corp tcp 80' 'allow mine.corp tcp 80'
    namespace aliased egressctl/policy=aliased
    for name in aliased/pod free/aliased; do
        pod_json "$name" ".spec.hostAliases = [{ip: \"$PRIVATE4\", hostnames: [\"db.corp\"]}]"
    done | kubectl create -f -
    for name in aliased/pod free/aliased; do
        await "$name"
        in_pod "$name" sh -c "echo $DENIED4 mine.corp >>/etc/hosts"
    done
    fetches free/aliased mine.corp
    run_command kubectl -n egressctl exec daemonset/egressctl -- \
        egressctl attach --pod free/aliased --allow db.corp:80 --allow mine.corp:80

    for name in aliased/pod free/aliased; do
        fetches "$name" db.corp
        far_forget
        not fetches "$name" mine.corp
        refute_far_received "dst=$DENIED4"
        assert_event ".pod == \"${name#*/}\" and .verdict == \"deny\" and .address == \"$DENIED4\""
    done
    kubectl -n aliased delete pod pod
    kubectl -n free delete pod aliased
}

@test "a namespace that opts in later has its running pods enforced, and says so" {
    namespace late
    pod late/pod
    await late/pod
    fetches late/pod "$DENIED4"
    kubectl label namespace late egressctl/policy=web
    eventually kube_event late/pod EgressEnforcedLate 'ran unenforced'
    far_forget
    not fetches late/pod "$DENIED4"
    refute_far_received
    fetches late/pod allowed.test
}

@test "a pod with a mesh's init container and sidecar sends only what is allowed, through the sidecar" {
    make_mesh_image
    policy meshed 'allow allowed.test tcp 80' "allow $OTHER4 tcp 7"
    namespace meshed egressctl/policy=meshed egressctl/mesh=true
    namespace routed
    {
        mesh_pod_json meshed/web
        mesh_pod_json routed/web '.spec.containers[0].securityContext.capabilities.add = ["NET_ADMIN"]'
    } | kubectl create -f -
    await meshed/web routed/web
    eventually fetches routed/web "$DENIED4"
    eventually sidecar_passed routed/web "$DENIED4 80"

    eventually echoes_through_sidecar meshed/web "$OTHER4"
    fetches meshed/web allowed.test
    far_forget
    not fetches meshed/web "$DENIED4"
    refute_far_received
    assert_event ".namespace == \"meshed\" and .reason == \"no-rule\" and .address == \"$DENIED4\""
    not sidecar_passed meshed/web "$DENIED4 80"
    refute_event '.namespace == "meshed" and .reason == "raw-frame"'

    # What the daemon warns of at an attach is an Event.
    kubectl label namespace routed egressctl/policy=meshed
    eventually kube_event routed/web EgressWarning 'not covered: a process with CAP_NET_ADMIN'
    kubectl delete pods --all -n meshed --wait=false
    kubectl delete pods --all -n routed --wait=false
}

@test "CHECK knows an enforced pod, a repeated ADD changes nothing, and DEL opens nothing" {
    attached=$(events '.type == "attach" and .pod == "db"')
    plugin() {
        run_command "$1" env CNI_COMMAND="$2" CNI_NETNS=/run/netns/unused CNI_IFNAME=eth0 \
            CNI_CONTAINERID="$(jq -r .labels.pod_sandbox <<<"$attached")" \
            CNI_ARGS="K8S_POD_NAMESPACE=team;K8S_POD_NAME=db;K8S_POD_UID=${3:-$(jq -r .labels.pod_uid <<<"$attached")}" \
            /opt/cni/bin/egressctl-cni <<<'{"cniVersion": "1.1.0", "name": "lab", "prevResult": {}}'
    }
    for command in CHECK ADD DEL GC CHECK; do
        plugin 0 "$command"
    done
    plugin 1 CHECK 0123-4567
    assert_json '.code == 100 and (.msg | contains("no pod with this name and UID"))'
    refute_event '.type == "detach" and .pod == "db"'
}

@test "a pod that is detached by hand is enforced again" {
    run_egressctl detach "$(events '.type == "attach" and .pod == "picky"' | jq -r .sandbox)"
    kubectl -n team annotate pod picky touched=yes
    eventually kube_event team/picky EgressEnforcedLate 'ran unenforced'
    fetches team/picky other.test
    far_forget
    not fetches team/picky "$DENIED4"
    refute_far_received
}

@test "a pod that gets a new network is enforced there, and stays locked down" {
    sandbox=$(events '.type == "attach" and .pod == "picky"' | jq -rs 'last.sandbox')
    run_egressctl lockdown "$sandbox"
    address() { kubectl -n team get pod picky -o 'jsonpath={.status.podIP}'; }
    old=$(address)
    pause=$(ctr -n k8s.io containers list -q \
        'labels."io.kubernetes.pod.name"==picky,labels."io.cri-containerd.kind"==sandbox')
    ctr -n k8s.io tasks kill --signal KILL "$pause"
    has_moved() { [[ $(address) != "$old" ]] && in_pod team/picky true; }
    eventually has_moved
    far_forget
    not fetches team/picky "$OTHER4"
    not fetches team/picky other.test
    refute_far_received
    assert_event '.pod == "picky" and .reason == "lockdown"'
    run_egressctl unlock "$sandbox"
    fetches team/picky other.test
    run_egressctl status "$sandbox" --json
    assert_json '.layers | index("tc")'
    far_forget
    not fetches team/picky "$DENIED4"
    refute_far_received
}

@test "a container that exits keeps its pod's cap and lockdown, which end with the pod" {
    policy capped "allow $ALLOWED4 tcp 80 upload 120" "allow $OTHER4 tcp 80"
    namespace limited egressctl/policy=capped
    pod limited/pod '.spec.containers = [container("main"; "until [ -e /exit ]; do sleep 0.05; done")]'
    await limited/pod
    sandbox=$(events '.type == "attach" and .namespace == "limited"' | jq -r .sandbox)
    fetches limited/pod "$ALLOWED4"
    run_egressctl lockdown "$sandbox"

    in_pod limited/pod sh -c 'echo >/exit' || true
    eventually in_pod limited/pod sh -c '[ ! -e /exit ]'
    far_forget
    not fetches limited/pod "$OTHER4"
    refute_far_received
    run_egressctl unlock "$sandbox"
    fetches limited/pod "$OTHER4"
    far_forget
    not in_pod limited/pod wget -qO- "http://$ALLOWED4/"
    not far_requests
    assert_event '.namespace == "limited" and .reason == "upload-cap"'

    # With no change to a pod, the agent would look only every 30 seconds.
    is_forgotten() { kubectl -n team annotate pod db --overwrite "touched=$SRANDOM" && not egressctl status "$sandbox"; }
    kubectl -n limited delete pod pod
    eventually is_forgotten
}

@test "a rollout opens nothing and breaks no connection" {
    # The next agents take their token from a directory in which a later test can replace it.
    mkdir "$CLUSTER/account"
    cp "$CLUSTER/cert.pem" "$CLUSTER/account/ca.crt"
    kubectl -n egressctl create secret generic first-token
    kubectl -n egressctl create token egressctl --bound-object-kind Secret \
        --bound-object-name first-token >"$CLUSTER/account/token"

    mkfifo "$CLUSTER/say" "$CLUSTER/hear"
    spawn sh -c "exec kubectl -n team exec -i agent -- nc allowed.test 7 <$CLUSTER/say >$CLUSTER/hear"
    exec {say}>"$CLUSTER/say" {hear}<"$CLUSTER/hear"
    echoes() { echo "$1" >&"$say" && read -r -t "$TIMEOUT" -u "$hear" line && [[ $line == "$1" ]]; }
    echoes before
    in_pod team/db sh -c "until [ -e /stop ]; do nc -w 1 $DENIED4 7003 -e true; sleep 0.01; done >/log 2>&1 &"

    old=$(</run/egressctl/daemon.pid)
    keep_agent_logs
    kubectl -n egressctl patch daemonset egressctl -p "$(jq -n --arg path "$CLUSTER/account" '
        {spec: {template: {spec: {volumes: [{name: "account", hostPath: {$path}}], containers: [{name: "egressctl",
            volumeMounts: [{name: "account", mountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}]}]}}}}')"
    is_replaced() { echoes during && ! is_running "$old" && agent_is_ready; }
    eventually is_replaced
    kubectl -n egressctl rollout status daemonset/egressctl --timeout "${TIMEOUT}s"
    echoes after
    in_pod team/db sh -c 'echo >/stop'

    refute_far_received "dst=$DENIED4"
    assert_event '.pod == "db" and .verdict == "deny" and .port == 7003'
    refute_event '.type == "detach" and (.pod == "db" or .pod == "agent")'
    fetches team/agent allowed.test
}

@test "a killed daemon comes back" {
    old=$(</run/egressctl/daemon.pid)
    kill -KILL "$old"
    wait_until not is_running "$old"
    eventually agent_is_ready
    fetches team/agent allowed.test
    eventually trail_is_shipped
}

@test "while egressctl is down, a selected pod waits and others start" {
    kubectl -n egressctl patch daemonset egressctl -p '{"spec":{"template":{"spec":{"nodeSelector":{"off":"yes"}}}}}'
    eventually not test -s /run/egressctl/daemon.pid
    namespace unseen egressctl/policy=web
    pod team/waiting
    pod unseen/pod
    pod free/bystander
    await free/bystander
    assert_held team/waiting 'egressctl is down on this node'
    assert_held unseen/pod 'has not seen whether this namespace opts in'
    far_forget
    not fetches team/agent "$DENIED4"
    refute_far_received

    kubectl -n egressctl patch daemonset egressctl -p '{"spec":{"template":{"spec":{"nodeSelector":{"off":null}}}}}'
    eventually agent_is_ready
    kubectl -n team annotate pod waiting touched=yes # or kubelet pauses for up to 15 seconds
    await team/waiting
    fetches team/waiting allowed.test
    far_forget
    not fetches team/waiting "$DENIED4"
    refute_far_received
}

@test "the plugin follows a change to the node's network" {
    jq '.plugins[0].mtu = 1400' "$KUBE/10-lab.conflist" >/etc/cni/net.d/10-lab.conflist
    eventually jq -e '.plugins | .[0].mtu == 1400 and .[-1].type == "egressctl-cni"' \
        /etc/cni/net.d/00-egressctl.conflist
    cp "$KUBE/10-lab.conflist" /etc/cni/net.d
}

@test "watches survive a restart of the API server, an expired version and a new token" {
    reloads() { events '.type == "reload" and .pod == "agent"' | wc -l; }
    before=$(reloads)
    agent=$(agent_pid)
    kill -STOP "$agent"
    kubectl -n egressctl create token egressctl >"$CLUSTER/account/token"
    kubectl -n egressctl delete secret first-token

    # The agent sleeps through the change, and the restart takes it out of the server's history.
    restart_api_server
    eventually api_expires_watches
    policy web 'allow allowed.test tcp 80'
    kill -CONT "$agent"

    has_reloaded() { (($(reloads) > before)); }
    has_listed_again() { agent_log | grep 'listing configmaps again: .*too old resource version'; }
    eventually has_listed_again
    eventually has_reloaded
    assert_equal "$(agent_pid)" "$agent"

    before=$(reloads)
    policy web 'allow other.test tcp 80'
    eventually has_reloaded
}

@test "removal frees the pods and leaves the node's network as it was" {
    manual Remove
    diff "$KUBE/10-lab.conflist" /etc/cni/net.d/10-lab.conflist
    assert_equal "$(ls /etc/cni/net.d)" 10-lab.conflist
    fetches team/agent denied.test
    pod team/after
    await team/after
    fetches team/after denied.test
}
