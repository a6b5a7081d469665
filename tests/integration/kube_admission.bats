#!/usr/bin/env bats
# shellcheck disable=SC2016  # The pods' shells expand these.
# What happens to a pod on its way into the cluster, and before its first container.

load ../lab/lab
load ../lab/authority
load kube/cluster
load kube/pods
load kube/admission
load kube/inspection

setup_file() {
    start_cluster
    jq -n '["runc", "runsc"][] | {apiVersion: "node.k8s.io/v1", kind: "RuntimeClass",
        metadata: {name: "with-\(.)"}, handler: .}' | kubectl create -f -

    # These are older than egressctl. Those with a gate reach the node only in their test.
    namespace old egressctl/policy=web
    gated='.spec.schedulingGates = [{name: "lab.test/later"}]'
    {
        pod_json old/plain
        pod_json old/mounting '.spec.volumes = [{name: "host", hostPath: {path: "/opt"}}]'
        pod_json old/later "$gated"
        pod_json old/capable "$gated | $(adds sys_admin)"
    } | kubectl create -f -
    await old/plain old/mounting

    manual Install
    await_webhook
    policy web 'allow allowed.test tcp 80'
    namespace team egressctl/policy=web
    namespace free
    create_inspected_pods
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
    [[ ! -v agent ]] || kill -CONT "$agent"
    [[ -z ${BATS_TEST_COMPLETED:-} ]] || return 0
    kubectl get pods -A
    kubectl get events -A --field-selector type=Warning | tail
    kubectl -n egressctl logs -l app.kubernetes.io/name=egressctl-webhook
    agent_log | tail
}

@test "every container's first request carries the value, which goes to its host alone" {
    await brokered/client
    kubectl -n brokered debug client --image localhost/clients:1 --profile restricted -- \
        sh -c 'curl -sSf -H "Authorization: Bearer $TOKEN" "https://allowed.test/echo/body?debug"'
    for name in side main debug; do
        wait_until grep -E "\?$name\|.*authorization: Bearer $VALUE\|" "$LAB/far/echoed"
    done
    mine=$(in_pod brokered/client sh -c 'echo $TOKEN')
    [[ $mine == ghp_* && ${#mine} == "${#VALUE}" && $mine != "$VALUE" ]]
    assert_event '.pod == "client" and .secrets == ["TOKEN"] and .status == 200'

    requests brokered/client '-H "Authorization: Bearer $TOKEN" https://other.test/echo/body'
    tail -n 1 "$LAB/far/echoed" | grep -F "Bearer $mine|"
    in_pod brokered/client sh -c '[ -z "$ABSENT" ]'

    serve_file github/token <<<"$VALUE"
    git init -q --bare "$LAB/www/github/acme/private.git"
    in_pod brokered/client git ls-remote https://github.com/acme/private
    assert_event '.name == "github.com" and .secrets == ["TOKEN"] and .status == 200'

    await servers/vault
    requests servers/vault '--insecure -X PUT -H "Authorization: Bearer another-ones-key" https://allowed.test/refused'
    far_requests path=/refused
    far_forget
    run requests brokered/client '-X PUT https://allowed.test/refused'
    assert_output --partial '403 no-rule'
    run requests brokered/client '-H "Authorization: Bearer another-ones-key" https://allowed.test/refused'
    assert_output --partial '403 foreign-credential'
    not far_requests path=/refused

    kubectl get pods,events -A -o json >"$CLUSTER/objects"
    places=("$CLUSTER/objects" /{run,var/lib,var/log}/egressctl /var/log/pods
        "/proc/$(<"$CLUSTER/node-lab.pid")"/root/var/lib/kubelet/pods/*/volumes)
    run grep -rlsF -e "$mine" -e 'BEGIN CERTIFICATE' "${places[@]}"
    assert_line "$CLUSTER/objects"
    assert_line --partial /egressctl/extra.pem
    run grep -rlsF -e "${VALUE:4}" -e "$(printf %s "$VALUE" | base64 -w 0)" "${places[@]}"
    refute_output
    refute_event '.type == "reload" and .pod == "client"'
}

@test "a pod trusts the authority by its store too, and keeps its image's own" {
    await brokered/client servers/vault
    dns_record "$VAULT" A "$(kubectl -n servers get service vault -o 'jsonpath={.spec.clusterIP}')"
    for name in allowed other; do
        in_pod brokered/client env -i /usr/bin/curl -sSf "https://$name.test/"
    done
    eventually in_pod brokered/client curl -sSf -o /dev/null "https://$VAULT:9443/"
    eventually in_pod brokered/client curl -sSf -o /dev/null "https://$VAULT:8443/"
    assert_event ".name == \"$VAULT\" and .port == 8443 and .status == 200"
    refute_event '.pod == "client" and .layer == "http" and (.port == 9443 or .name == "other.test")'
}

@test "a pod's request waits for its approval" {
    await brokered/client
    requests brokered/client '-d asked -H "Authorization: Bearer $TOKEN" https://allowed.test/echo/body' \
        >"$CLUSTER/answer" 3>&- &
    client=$!
    pending() { egressctl pending --json | jq -er '.. | .id? // empty'; }
    eventually pending
    not far_requests method=POST
    run_egressctl approve "$(pending)"
    wait "$client"
    tail -n 1 "$LAB/far/echoed" | grep "Bearer $VALUE|.*asked"
}

@test "a value serves only its namespaces, and no pod can mount it" {
    create() { client_json "$@" | kubectl create --dry-run=server -f -; }
    create brokered/control '.spec.securityContext = {runAsNonRoot: true, seccompProfile: {type: "RuntimeDefault"}} |
        .spec.containers[0].securityContext = {allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]}}'
    run create unbound/thief
    assert_failure
    assert_output --partial 'no Secret with that key is bound to the namespace unbound'

    GITHUB_TOKEN=$VALUE manual 'Bind a secret' kubernetes-secrets
    namespace reviewers
    client_json reviewers/pod | kubectl create --dry-run=server -o json -f - |
        jq -e '.spec.containers[0].env[] | select(.name == "GITHUB_TOKEN").value | startswith("ghp_")'

    create egressctl/control
    for use in '.spec.volumes = [{name: "v", secret: {secretName: "keys"}}]' \
        '.spec.volumes = [{name: "v", projected: {sources: [{secret: {name: "keys"}}]}}]' \
        '.spec.containers[0].envFrom = [{secretRef: {name: "keys"}}]' \
        '.spec.containers[0].env = [{name: "A", valueFrom: {secretKeyRef: {name: "keys", key: "TOKEN"}}}]'; do
        run create egressctl/thief "$use"
        assert_failure
        assert_output --partial "only egressctl's agent may use the Secrets"
    done

    kubectl -n egressctl create role runner --verb create --resource pods,deployments
    kubectl -n egressctl create rolebinding runner --role runner --user stranger
    is_refused() { as_kube_user stranger "$@" 2>&1 | grep 'only those who may read them'; }
    eventually is_refused create egressctl/thief '.spec.serviceAccountName = "egressctl"'
    is_refused kubectl -n egressctl create deployment thief --image localhost/clients:1
}

@test "a policy that starts to inspect holds for a pod with no authority, which is told to restart" {
    await later/unready later/ready
    for name in unready ready; do
        in_pod "later/$name" curl -sSf --cacert /etc/ssl/certs/ca-certificates.crt -d x https://allowed.test/
    done
    policy later 'allow read https://allowed.test' 'allow other.test' 'secret TOKEN for allowed.test'
    eventually kube_event later/unready EgressRestartNeeded 'no authority to trust'
    eventually kube_event later/ready EgressRestartNeeded 'no placeholder for the secret TOKEN'
    for name in unready ready; do
        eventually kube_event "later/$name" EgressPolicyReloaded 'the policy is now'
    done

    in_pod later/ready curl -sSf https://allowed.test/
    in_pod later/unready curl -sSf --cacert /etc/ssl/certs/ca-certificates.crt https://other.test/
    not in_pod later/unready curl -sSf --cacert /etc/ssl/certs/ca-certificates.crt https://allowed.test/refused
    assert_event '.pod == "unready" and .reason == "untrusted-authority"'
    for name in unready ready; do
        run requests "later/$name" '--insecure -d x https://allowed.test/refused'
        assert_output --partial '403 no-rule'
    done
    not far_requests path=/refused
}

@test "a rotation reaches a running pod, and an unbinding stops it whatever its annotation says" {
    await brokered/client
    bind_secret keys brokered "TOKEN=$VALUE-rotated"
    eventually sends_value "$VALUE-rotated"

    note=$(kubectl -n brokered get pod client -o 'jsonpath={.metadata.annotations.egressctl/placeholders}')
    kubectl -n brokered annotate pod client egressctl/placeholders-
    bind_secret keys later "TOKEN=$VALUE-rotated"
    eventually has_no_value
    far_forget
    has_no_value
    not far_requests
    eventually kube_event brokered/client EgressSecretUnavailable 'is bound to the namespace brokered'

    bind_secret renamed brokered "TOKEN=$VALUE-renamed"
    eventually sends_value "$VALUE-renamed"
    kubectl -n egressctl delete secret renamed
    eventually has_no_value
    kubectl -n brokered annotate pod client "egressctl/placeholders=$note"
    bind_secret keys brokered "TOKEN=$VALUE"
    eventually sends_value "$VALUE"
}

@test "a pod keeps its authority and its secret through a new daemon, a rollout and a new network" {
    await brokered/client
    sends_value "$VALUE"
    relay=$(egressctl status brokered/client --json | jq -e .relay.pid)
    kill -KILL "$(</run/egressctl/daemon.pid)" "$relay"
    eventually sends_value "$VALUE"

    agent=$(agent_pod lab)
    kubectl -n egressctl rollout restart daemonset/egressctl
    kubectl -n egressctl wait --for delete "pod/$agent" --timeout "${TIMEOUT}s"
    bind_secret keys brokered "TOKEN=$VALUE-rolled"
    eventually sends_value "$VALUE-rolled"

    address() { kubectl -n brokered get pod client -o 'jsonpath={.status.podIP}'; }
    old=$(address)
    ctr -n k8s.io tasks kill --signal KILL "$(ctr -n k8s.io containers list -q \
        'labels."io.kubernetes.pod.name"==client,labels."io.cri-containerd.kind"==sandbox')"
    has_moved() { [[ $(address) != "$old" ]] && in_pod brokered/client true; }
    eventually has_moved
    for name in side main; do
        wait_until grep -E "\?$name\|.*Bearer $VALUE-rolled\|" "$LAB/far/echoed"
    done
}

@test "a pod that could leave its sandbox is refused with the reason" {
    init='.spec.initContainers = [container("setup"; "true")]'
    cases=(
        '.spec.hostNetwork = true' 'remove hostNetwork'
        '.spec.hostPID = true' 'remove hostPID'
        '.spec.hostIPC = true' 'remove hostIPC'
        "$init | .spec.initContainers[0].securityContext.privileged = true" 'privileged container setup'
        '.spec.hostUsers = false | .spec.containers[0].securityContext.procMount = "Unmasked"' 'remove procMount'
        '.spec.volumes = [{name: "host", hostPath: {path: "/run"}}]' 'hostPath volume host'
        '.spec.volumes = [{name: "far", nfs: {server: "far.test", path: "/"}}]' 'would connect to its server'
        '.spec.containers[0].readinessProbe.tcpSocket = {host: "far.test", port: 80}' 'host of its probe or hook'
        '.spec.containers[0].lifecycle.postStart.httpGet = {host: "far.test", port: 80}' 'host of its probe or hook'
        '.spec.runtimeClassName = "with-runsc"' 'its handler runsc'
        "$init | $(adds NET_ADMIN '.spec.initContainers[0]')" 'egressctl/mesh=true'
    )
    for capability in SYS_ADMIN cap_Sys_Admin ſys_admin ALL SYS_MODULE SYS_RAWIO BPF DAC_READ_SEARCH; do
        cases+=("$(adds "$capability")" "container main, since with the capability $capability it could leave")
    done
    for ((i = 0; i < ${#cases[@]}; i += 2)); do
        pod_json "free/case-$i" "${cases[i]}"
    done | kubectl create --dry-run=server -f -
    assert_refused team "${cases[@]}"
    admit team "$(adds cap_sys_ptrace) | .spec.runtimeClassName = \"with-runc\""

    namespace meshed egressctl/ceiling=web egressctl/policy=web egressctl/mesh=true
    routes="$init | $(adds NET_ADMIN '.spec.initContainers[0]')"
    admit meshed "$routes"
    assert_refused meshed "$(adds net_admin)" 'container main, since with NET_ADMIN' \
        "$routes | .spec.initContainers[0].restartPolicy = \"Always\"" 'container setup, since with NET_ADMIN'
}

@test "the node refuses such a pod too, reports one that runs, and enforces the other old ones" {
    for name in later capable; do
        kubectl -n old patch pod "$name" -p '{"spec": {"schedulingGates": null}}'
    done
    assert_held old/capable 'with the capability sys_admin it could leave'
    eventually kube_event old/mounting EgressNotEnforced 'hostPath volume host'
    eventually kube_event old/plain EgressEnforcedLate 'ran unenforced'
    await old/later
    for name in plain later; do
        eventually fetches "old/$name" allowed.test
        far_forget
        not fetches "old/$name" "$DENIED4"
        refute_far_received
    done
    kubectl -n old label pod mounting still=works
    kubectl -n old delete pods --all --wait=false
}

@test "the wait container suits a restricted namespace with a quota, and changes no QoS class" {
    namespace strict egressctl/policy=web pod-security.kubernetes.io/enforce=restricted
    kubectl -n strict create quota all --hard requests.cpu=300m,limits.cpu=300m,limits.memory=64Mi
    jq -n '{apiVersion: "v1", kind: "LimitRange", metadata: {name: "all"}, spec: {limits: [{type: "Container",
        min: {cpu: "200m"}, default: {cpu: "300m", memory: "64Mi"}}]}}' | kubectl -n strict create -f -
    restricted='.spec.containers[0].securityContext = {runAsUser: 1234, runAsNonRoot: true,
        allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]}, seccompProfile: {type: "RuntimeDefault"}}'
    has_quota() { [[ $(admit strict "$restricted | .spec.containers[0].resources.limits.cpu = 1" 2>&1) == *'exceeded quota'* ]]; }
    eventually has_quota
    run admit strict "$restricted"
    assert_json '.status.qosClass == "Guaranteed" and .spec.initContainers[0].name == "egressctl-wait"'

    run admit team
    image=$(kubectl -n egressctl get daemonset egressctl -o 'jsonpath={..image}')
    assert_json ".status.qosClass == \"BestEffort\" and .spec.initContainers[0].image == \"$image\""
    assert_equal "$(kubectl create --dry-run=server -o json -f - <<<"$output" | jq .spec)" "$(jq .spec <<<"$output")"
    run admit team '.spec.resources.limits = {cpu: "1", memory: "64Mi"}'
    assert_json '.status.qosClass == "Guaranteed"'
    run admit free
    assert_json '.spec.initContainers == null'
}

@test "the wait container stays first and whole, whatever the pod or another webhook does" {
    run admit team '.spec.initContainers = [container("setup"; "true"), container("egressctl-wait"; "true")]'
    assert_json '.spec.initContainers | map(.name) == ["egressctl-wait", "setup"] and .[0].command != .[1].command'

    spawn "$KUBE/meddler" 8443 "$CLUSTER"/{cert,key}.pem
    meddler early
    meddler zzz
    in_front='{name: "mesh", image: "mesh"}'
    has_mesh() { admit team "$1" | jq -e '.spec.initContainers | map(.name) == ["egressctl-wait", "mesh"]'; }
    eventually has_mesh "$(meddled early add /spec/initContainers "[$in_front]")"
    eventually has_mesh "$(meddled zzz add /spec/initContainers/0 "$in_front")"

    first=/spec/initContainers/0
    forged='[{path: "enforced", fieldRef: {fieldPath: "metadata.name"}}]'
    assert_refused team \
        "$(meddled zzz add /spec/initContainers '[]')" 'unless egressctl-wait is its first init container' \
        "$(meddled zzz add $first/image '"localhost/busybox:1"')" 'has the image localhost/busybox:1' \
        "$(meddled zzz add $first/restartPolicy '"Always"')" "has a changed 'restartPolicy'" \
        '.spec.containers[0].volumeMounts = [{name: "egressctl", mountPath: "/mine"}]' 'with readOnly in the container main' \
        '.spec.volumes = [{name: "egressctl", configMap: {name: "forged"}}]' "needs the volume name 'egressctl'" \
        ".spec.volumes = [{name: \"egressctl\", downwardAPI: {items: $forged}}]" "needs the volume name 'egressctl'"
    kubectl delete mutatingwebhookconfigurations early zzz
}

@test "where the network drops the plugin, a pod waits for the agent, and nothing gets round that" {
    sends=".spec.initContainers = [container(\"first\"; \"nc -w 9 $DENIED4 7000 -e true; true\")]"
    namespace lawless egressctl/policy=absent
    pod team/moved
    await team/moved

    agent=$(agent_pid)
    kill -STOP "$agent"
    rm /etc/cni/net.d/00-egressctl.conflist
    pod free/control "$sends"
    await free/control
    assert_far_received "dst=$DENIED4 dport=7000"
    far_forget
    for name in team lawless; do
        pod_json "$name/early" "$sends"
    done | kubectl create -f -
    ctr -n k8s.io tasks kill --signal KILL "$(ctr -n k8s.io containers list -q \
        'labels."io.kubernetes.pod.name"==moved,labels."io.cri-containerd.kind"==sandbox')"
    for name in {team,lawless}/early team/moved; do
        eventually is_waiting "$name"
    done

    run kubectl -n team exec early -c egressctl-wait -- egressctl --version
    assert_output --partial 'cannot enforce a command in egressctl-wait'
    run kubectl -n team set image pod/early egressctl-wait=localhost/busybox:1
    assert_output --partial 'whose egressctl-wait gets another image'
    run kubectl -n team debug early --profile baseline --image localhost/busybox:1 -- true
    assert_output --partial 'add it once egressctl-wait has ended'

    kill -CONT "$agent"
    await team/early team/moved
    eventually kube_event lawless/early EgressPolicyInvalid 'the pod is held'
    is_waiting lawless/early
    refute_far_received "dst=$DENIED4"
    assert_event '.namespace == "team" and .pod == "early" and .verdict == "deny" and .port == 7000'
    for name in early moved; do
        eventually fetches "team/$name" allowed.test
        run_egressctl status "$(events ".type == \"attach\" and .namespace == \"team\" and .pod == \"$name\"" |
            jq -r .sandbox)" --json
        assert_json '.layers | index("tc")'
    done
    assert_equal "$(kubectl get events -A --field-selector involvedObject.name=early,reason=EgressEnforcedLate -o name)" ''
    kubectl -n team debug early --profile baseline --image localhost/busybox:1 -- true
    run kubectl -n team debug early --profile sysadmin --image localhost/busybox:1 -- true
    assert_output --partial 'cannot enforce the privileged container'

    not kube_event lawless/early EgressPolicyInvalid 'keeps the rules'
    kubectl drain lab --dry-run=server --force --pod-selector app=early

    policy absent 'allow allowed.test tcp 80'
    await lawless/early
    refute_far_received "dst=$DENIED4"
    kubectl delete pods -A -l 'app in (early,moved,control)' --wait=false
}

@test "a pod that still has the wait container starts in a namespace that has not opted in" {
    admit team | jq '.metadata.namespace = "free" | ., (.metadata.name = "on-disk" | .spec.volumes = [{name: "egressctl", emptyDir: {}}])' |
        kubectl create -f -
    eventually kube_event free/on-disk EgressNotEnforced "cannot open the pod's volume"
    kubectl -n free delete pod on-disk --wait=false
    await free/trial
    fetches free/trial "$DENIED4"
}

@test "the webhook renews its certificate, mends its configurations, and can do no more" {
    webhook_is_settled
    kubectl apply -k "$REPO/packaging/kubernetes"
    kubectl replace -f <(kubectl get mutatingwebhookconfiguration zz-egressctl -o json |
        jq 'del(.webhooks[].clientConfig.caBundle)')
    eventually webhook_is_settled
    eventually admit team

    cd "$BATS_TEST_TMPDIR"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 9 -subj /CN=old \
        -addext subjectAltName=DNS:egressctl-webhook.egressctl.svc -keyout tls.key -out tls.crt
    cp tls.crt ca.crt
    kubectl -n egressctl create secret generic egressctl-webhook --dry-run=client -o json \
        --from-file tls.crt --from-file tls.key --from-file ca.crt | kubectl replace -f -
    is_renewed() { admit team >/dev/null || touch refused; webhook_is_settled; }
    eventually is_renewed
    [[ ! -e refused ]]
    webhook_secret tls.crt | openssl x509 -checkend $((300 * 86400))

    as=(--as system:serviceaccount:egressctl:egressctl-webhook)
    run kubectl "${as[@]}" patch mutatingwebhookconfiguration zz-egressctl --type json \
        -p '[{"op": "add", "path": "/webhooks/0/rules/0/resources/-", "value": "secrets"}]'
    assert_output --partial 'may change only its caBundle'
    for action in 'create secrets -n egressctl' 'get secrets -n team' 'get pods -n team' 'patch namespaces'; do
        read -ra words <<<"$action"
        run kubectl auth can-i "${as[@]}" "${words[@]}"
        assert_line no
    done

    # Its own namespace is never selected, or it could not start again.
    kubectl label namespace egressctl egressctl/policy=web
    run admit egressctl '.spec.serviceAccountName = "egressctl" | .spec.hostPID = true'
    kubectl label namespace egressctl egressctl/policy-
    assert_json '.spec.initContainers == null'
}

@test "no pod waits on a node that is uninstalled, until it is installed again" {
    await brokered/client
    pods=/proc/$(<"$CLUSTER/node-lab.pid")/root/var/lib/kubelet/pods
    word=$pods/$(pod_field brokered/client .metadata.uid)/volumes/kubernetes.io~downward-api/egressctl/enforced
    egressctl kube-agent --uninstall
    assert_equal "$(<"$word")" uninstalled
    client_json team/after '.metadata.annotations["egressctl/trust"] = "true"' | kubectl create -f -
    await team/after
    in_pod team/after curl -sSf https://denied.test/

    kubectl -n egressctl delete pod "$(agent_pod lab)" --wait=false
    wait_until test ! -e "$word"
}
