# shellcheck shell=bash
# Policies, pods and the DaemonSet, in the cluster of cluster.bash.

# manual HEADING [PAGE]: runs the commands under that heading of the manual.
manual() {
    local commands

    commands=$(sed -n "/^## $1/,/^## /p" "$REPO/docs/${2:-kubernetes}.md" | sed -n '/^```sh/,/^```$/{//!p}')
    [[ $commands ]] || fail "the manual has no commands under: $1"
    (cd "$REPO" && timeout "$TIMEOUT" bash -ec "$commands" 3>&-)
}

# policy NAME LINE...: creates or replaces the ConfigMap.
policy() {
    printf '%s\n' "${@:2}" | jq -Rs --arg name "$1" \
        '{apiVersion: "v1", kind: "ConfigMap", metadata: {$name}, data: {policy: .}}' |
        kubectl -n egressctl apply --server-side --validate=false -f -
}

# namespace NAME [LABEL=VALUE...]: with the account that its pods need, so that none waits for it.
namespace() {
    jq -n --arg name "$1" '{apiVersion: "v1", kind: "Namespace", metadata: {$name, labels:
            ($ARGS.positional | map(split("=") | {(.[0]): .[1]}) | add)}},
        {apiVersion: "v1", kind: "ServiceAccount", metadata: {name: "default", namespace: $name}}' \
        --args "${@:2}" | kubectl apply --server-side --validate=false -f -
}

# pod_json NAMESPACE/NAME [JQ]: a pod with a web server on port 8000, changed by the filter.
pod_json() {
    jq -n --arg namespace "${1%/*}" --arg name "${1#*/}" '
        def container($name; $script): {$name, image: "localhost/busybox:1", command: ["sh", "-c", $script]};
        def picks($policy): .metadata.annotations["egressctl/policy"] = $policy;
        def on($node): .spec.nodeSelector["kubernetes.io/hostname"] = $node;
        {apiVersion: "v1", kind: "Pod", metadata: {$name, $namespace, labels: {app: $name}}, spec: {
            terminationGracePeriodSeconds: 0, automountServiceAccountToken: false,
            containers: [container("main"; "echo hello from $HOSTNAME >index.html; exec httpd -f -p 8000")]
        }} | '"${2:-.}"
}

pod() {
    pod_json "$@" | kubectl create -f -
}

# await NAMESPACE/NAME...
await() {
    local each

    for each; do
        kubectl -n "${each%/*}" wait --for condition=Ready "pod/${each#*/}" --timeout "${TIMEOUT}s"
    done
}

# in_pod NAMESPACE/NAME COMMAND...
in_pod() {
    timeout "$TIMEOUT" kubectl -n "${1%/*}" exec "${1#*/}" -c main -- "${@:2}" 3>&-
}

# fetches NAMESPACE/NAME HOST
fetches() {
    [[ $(in_pod "$1" wget -qO- "http://$2/") == 'hello from '* ]]
}

# kube_event NAMESPACE/NAME REASON TEXT
kube_event() {
    kubectl -n "${1%/*}" get events --field-selector "involvedObject.name=${1#*/},reason=$2" \
        -o 'jsonpath={.items[*].message}' | grep -F -- "$3"
}

# assert_held NAMESPACE/NAME TEXT: kubelet has been refused with TEXT, and has started nothing.
assert_held() {
    eventually kube_event "$1" FailedCreatePodSandBox "$2"
    kubectl -n "${1%/*}" get pod "${1#*/}" -o json |
        jq -e '.status | .initContainerStatuses + .containerStatuses | all(.state.waiting and .containerID == null)'
}

# The process that serves the node.
agent_pid() {
    ss --unix --listening --processes src /run/egressctl/kubernetes.sock | grep -oP 'pid=\K\d+'
}

agent_log() {
    cat /var/log/pods/egressctl_*/egressctl/*.log
}

# A server that says it is ready can still refuse a watch, until its caches have filled.
api_expires_watches() {
    kubectl --token "$(<"$CLUSTER/account/token")" get \
        --raw '/api/v1/namespaces/egressctl/configmaps?watch=true&resourceVersion=1&timeoutSeconds=1' |
        grep 'too old resource version'
}

agent_is_ready() {
    egressctl kube-agent --ready 2>/dev/null
}

# has_sandboxes NAMESPACE COUNT
has_sandboxes() {
    local list

    list=$(egressctl list) && (($(grep -c "^$1\." <<<"$list") == $2))
}

# send_first NAMESPACE COUNT: runs that many pods to their end. The first act of each init container,
# sidecar and main container is to send to $DENIED4, on a port of its own.
send_first() {
    local i

    for ((i = 0; i < $2; i++)); do
        pod_json "$1/first-$SRANDOM" '
            def sends($name; $port; $rest): container($name; "nc -w 9 '"$DENIED4"' \($port) -e true; \($rest)");
            .spec.restartPolicy = "Never" | .metadata.labels.app = "first" |
            .spec.initContainers = [sends("init"; 7000; "true"),
                sends("sidecar"; 7001; "trap exit TERM; echo >/shared/sent; sleep inf & wait") + {restartPolicy: "Always"}] |
            .spec.containers = [sends("main"; 7002; "until [ -e /shared/sent ]; do sleep 0.05; done")] |
            .spec.volumes = [{name: "shared", emptyDir: {}}] |
            (.spec.initContainers[], .spec.containers[]).volumeMounts = [{name: "shared", mountPath: "/shared"}]'
    done | kubectl create -f - >/dev/null
    kubectl -n "$1" wait --for 'jsonpath={.status.phase}=Succeeded' pods -l app=first \
        --timeout "${TIMEOUT}s" >/dev/null
    kubectl -n "$1" delete pods -l app=first --wait=false >/dev/null
}

# assert_first_denied NAMESPACE STARTS: each of the three senders was denied in that many pods.
# Only the plugin's sandboxes have that label: the agent's late attach can win the race too.
assert_first_denied() {
    local port

    # It has the daemon write what the kernel has reported so far.
    egressctl events >/dev/null
    for port in 7000 7001 7002; do
        assert_equal "$(events ".namespace == \"$1\" and .verdict == \"deny\" and .port == $port and
            .labels.pod_sandbox" |
            jq -s 'map(.sandbox_id) | unique | length')" "$2"
    done
}
