# shellcheck shell=bash
# The webhook and the admission policies, in the cluster of cluster.bash.

# admit NAMESPACE [JQ]: prints the pod as the API server would store it.
admit() {
    pod_json "$1/trial" "${2:-.}" | kubectl create --dry-run=server -o json -f -
}

# assert_refused NAMESPACE JQ TEXT [JQ TEXT...]: in one request, since kubectl is slow to start.
assert_refused() {
    local -r cases=("${@:2}")
    local i

    for ((i = 0; i < ${#cases[@]}; i += 2)); do
        pod_json "$1/case-$i" "${cases[i]}"
    done >"$BATS_TEST_TMPDIR/cases"
    run kubectl create --dry-run=server --validate=false -f "$BATS_TEST_TMPDIR/cases"
    refute_output --partial created
    for ((i = 0; i < ${#cases[@]}; i += 2)); do
        assert_line --index $((i / 2)) --partial "${cases[i + 1]}"
    done
}

# adds CAPABILITY [CONTAINER]: a filter for pod_json.
adds() {
    echo "${2:-.spec.containers[0]}.securityContext.capabilities.add = [\"CHOWN\", \"$1\"]"
}

# pod_field NAMESPACE/NAME JSONPATH
pod_field() {
    kubectl -n "${1%/*}" get pod "${1#*/}" -o "jsonpath={$2}"
}

# is_waiting NAMESPACE/NAME: its wait container runs, and says why.
is_waiting() {
    [[ $(pod_field "$1" '.status.initContainerStatuses[0].state.running') ]] &&
        kubectl -n "${1%/*}" logs "${1#*/}" -c egressctl-wait | tail -n 1 | grep 'waiting until this node enforces'
}

# meddler NAME: another's webhook, for the pods with the label NAME. The name decides its turn.
meddler() {
    jq -n --arg name "$1" --rawfile authority "$CLUSTER/cert.pem" '
        {apiVersion: "admissionregistration.k8s.io/v1", kind: "MutatingWebhookConfiguration",
         metadata: {$name}, webhooks: [{name: "meddler.lab.test", admissionReviewVersions: ["v1"],
            sideEffects: "None", objectSelector: {matchLabels: {($name): "yes"}}, reinvocationPolicy: "IfNeeded",
            clientConfig: {url: "https://127.0.0.1:8443/\($name)", caBundle: ($authority | @base64)},
            rules: [{apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"]}]}]}' |
        kubectl apply -f -
}

# meddled NAME OPERATION PATH VALUE: a filter for pod_json, by which that webhook patches the pod.
meddled() {
    echo ".metadata.labels[\"$1\"] = \"yes\" |
        .metadata.annotations[\"$1\"] = ([{op: \"$2\", path: \"$3\", value: ($4)}] | tojson)"
}

webhook_secret() {
    kubectl -n egressctl get secret egressctl-webhook -o json | jq -r ".data[\"$1\"] | @base64d"
}

# Each replica serves the Secret's certificate, and both configurations hold its bundle.
webhook_is_settled() {
    local -r bundle=$(webhook_secret ca.crt)
    local address

    [[ $(kubectl get mutatingwebhookconfiguration/zz-egressctl validatingwebhookconfiguration/egressctl -o json |
        jq -r '[.items[].webhooks[].clientConfig.caBundle] | unique[] | @base64d') == "$bundle" ]] || return
    webhook_secret tls.crt >"$CLUSTER/webhook.pem"
    for address in $(kubectl -n egressctl get pods -l app.kubernetes.io/name=egressctl-webhook \
        -o 'jsonpath={.items[*].status.podIP}'); do
        curl -sf --cacert "$CLUSTER/webhook.pem" --connect-to "::$address:10250" \
            https://egressctl-webhook.egressctl.svc/ready || return
    done
}
