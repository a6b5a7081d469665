# shellcheck shell=bash disable=SC2034  # Read by the tests that load this file.
# Kubernetes in a lab. Its DNS Service leads to the far side's server at $CLUSTER_DNS_POD.

CLUSTER=/run/cluster
KUBE=$REPO/tests/integration/kube
CLUSTER_DNS_POD=10.20.0.53
TIMEOUT=$((120 * ${LAB_SLOWDOWN:-1}))
PATH=$PATH:$("$KUBE/programs")
export KUBECONFIG=$CLUSTER/kubeconfig
KUBE_USERS=(operator approver viewer stranger)

# shellcheck source=tests/integration/kube/nodes.bash
source "$KUBE/nodes.bash"

# The DaemonSet uses the usual places. The helpers for events look here.
export -n EGRESSCTL_DIR
EGRESSCTL_DIR=/var/log/egressctl

# eventually COMMAND...: wait_until, for commands that are too costly to repeat at its pace.
eventually() {
    wait_until _or_pause "$@"
}

_or_pause() {
    "$@" || { sleep 0.2 && false; }
}

# component NAME COMMAND...: runs it in the background, with a log and a pid file.
component() {
    setsid "${@:2}" </dev/null &>>"$CLUSTER/$1.log" 3>&- 4>&- &
    echo $! >"$CLUSTER/$1.pid"
    disown
}

# _pack_image NAME ROOT CONFIG
_pack_image() {
    local -r work=$(mktemp -d)

    tar -C "$2" -cf "$work/layer.tar" .
    jq -n --arg layer "sha256:$(sha256sum <"$work/layer.tar" | cut -c-64)" --argjson config "$3" \
        --arg architecture "$(dpkg --print-architecture)" \
        '{$architecture, os: "linux", $config, rootfs: {type: "layers", diff_ids: [$layer]}}' \
        >"$work/config.json"
    jq -n --arg name "localhost/$1" \
        '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' >"$work/manifest.json"
    tar -C "$work" -cf "$CLUSTER/${1%:*}.image" manifest.json config.json layer.tar
    rm -r "$work" "$2"
}

_make_images() {
    local -r root=$CLUSTER/root
    local applet

    install -D /bin/busybox "$root/bin/busybox"
    for applet in sh cat echo httpd nc nslookup sleep timeout true wget; do
        ln -s busybox "$root/bin/$applet"
    done
    _pack_image busybox:1 "$root" '{"Env": ["PATH=/bin"], "Cmd": ["sleep", "inf"]}'

    "$REPO/packaging/kubernetes/image-root" "$BUILD" "$root"
    _pack_image "egressctl:$(egressctl --version | cut -d' ' -f2)" "$root" '{"Env": ["PATH=/usr/bin"]}'
}

_write_configuration() {
    local user

    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 -subj /CN=cluster \
        -addext "subjectAltName=IP:127.0.0.1,IP:10.96.0.1,IP:$HOST4" -keyout "$CLUSTER/key.pem" \
        -out "$CLUSTER/cert.pem" 2>/dev/null
    echo 'lab-token,admin,admin,system:masters' >"$CLUSTER/tokens"
    cp "$KUBE"/{kubeconfig,containerd.toml,kubelet.yaml} "$CLUSTER"
    for user in "${KUBE_USERS[@]}"; do
        echo "$user-token,$user,$user" >>"$CLUSTER/tokens"
        sed "s/admin/$user/g; s/lab-token/$user-token/" "$KUBE/kubeconfig" >"$CLUSTER/$user.kubeconfig"
    done
    rm -rf /etc/cni
}

start_api_server() {
    component api kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$HOST4" \
        --service-cluster-ip-range 10.96.0.0/24 --allow-privileged --authorization-mode RBAC \
        --token-auth-file "$CLUSTER/tokens" --kubelet-preferred-address-types InternalIP \
        --tls-cert-file "$CLUSTER/cert.pem" --tls-private-key-file "$CLUSTER/key.pem" \
        --service-account-issuer https://cluster.test --service-account-key-file "$CLUSTER/cert.pem" \
        --service-account-signing-key-file "$CLUSTER/key.pem"
}

# The other components sleep through it. They would double their pauses at each refusal, to a minute.
restart_api_server() {
    local -r clients=$(cat "$CLUSTER"/{controllers,scheduler,node-*,proxy-*}.pid)
    local result=0

    xargs kill -STOP <<<"$clients"
    kill -KILL "$(<"$CLUSTER/api.pid")"
    wait_until not is_running "$(<"$CLUSTER/api.pid")"
    etcdctl put /lab/tick 1 # so that no client's version is still the newest
    start_api_server
    _await_component api api_is_ready || result=1
    xargs kill -CONT <<<"$clients"
    return "$result"
}

api_is_ready() {
    curl -sf -o /dev/null --cacert "$CLUSTER/cert.pem" https://127.0.0.1:6443/readyz
}

# The node's cgroups in v1 are outside the lab's, so a lab that was killed leaves them to the next.
# Another lab may be removing the same ones, or its processes may still be ending.
_remove_v1_cgroups() {
    local path

    for path in "$CLUSTER"/v1/*/egressctl-node.*; do
        if [[ -d $path ]] && ! is_running "${path##*.}"; then
            find "$path" -depth -type d -delete 2>/dev/null || true
        fi
    done
}

# _await_component NAME CONDITION...
_await_component() {
    eventually "${@:2}" || { tail "$CLUSTER/$1.log" && false; }
}

# start_cluster [NODE...]: the node "lab", and those others.
# shellcheck disable=SC2120
start_cluster() {
    local hierarchy node

    mkdir "$CLUSTER"
    mount -t tmpfs cluster /var/lib
    mount -t tmpfs cluster /opt
    while read -r hierarchy; do
        mount --mkdir -t cgroup -o "$hierarchy" cluster "$CLUSTER/v1/$hierarchy"
    done < <(grep -oP '^[1-9]\d*:\K[^:]+' /proc/self/cgroup)
    _remove_v1_cgroups
    _write_configuration

    component etcd etcd --data-dir /var/lib/etcd --unsafe-no-fsync --log-level error
    start_api_server
    _make_images
    _await_component api api_is_ready
    component controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false \
        --secure-port 0 --root-ca-file "$CLUSTER/cert.pem" --kube-api-qps 200 --node-monitor-period 1s \
        --flex-volume-plugin-dir /var/lib/kubelet/volume-plugins \
        --service-account-private-key-file "$CLUSTER/key.pem"
    component scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
    for node in lab "$@"; do
        _boot_node "$node"
    done
    kubectl apply -f "$KUBE/dns.yaml"
    for node in lab "$@"; do
        _await_node "$node"
    done
}

stop_cluster() {
    local file

    for file in "$CLUSTER"/*.pid; do
        [[ ! -e $file ]] || kill -KILL "$(<"$file")" 2>/dev/null || true
    done
    for file in /sys/fs/cgroup/node-*; do
        [[ ! -d $file ]] || stop_node "${file##*/node-}"
    done
}

# as_kube_user USER COMMAND...: one of $KUBE_USERS, who may do nothing until a role is bound to it.
as_kube_user() {
    KUBECONFIG=$CLUSTER/$1.kubeconfig "${@:2}"
}

# install_chart [HELM OPTION...]: installs or upgrades, and waits for the rollout.
install_chart() {
    kubectl apply -f "$REPO/packaging/kubernetes/namespace.yaml"
    helm upgrade --install egressctl "$REPO/packaging/kubernetes/chart" --namespace egressctl "$@" 3>&-
    await_rollout
    await_webhook
}

await_rollout() {
    kubectl -n egressctl rollout status daemonsets,deployments --timeout "${TIMEOUT}s" && return
    kubectl -n egressctl get daemonsets,pods,events
    kubectl -n egressctl logs -l app.kubernetes.io/name=egressctl --prefix
    tail "$CLUSTER"/*.log
    false
}

# await_webhook: a ready replica is not yet a Service that the API server reaches and trusts.
await_webhook() {
    kubectl apply --server-side -f - <<'END'
---
{apiVersion: v1, kind: Namespace, metadata: {name: probe, labels: {egressctl/policy: probe}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: probe}}
END
    eventually _webhook_answers
    kubectl label namespace probe egressctl/policy-
}

_webhook_answers() {
    [[ $(kubectl -n probe run probe --image probe --dry-run=server -o json) == *egressctl-wait* ]]
}
