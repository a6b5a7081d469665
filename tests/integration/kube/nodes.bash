# shellcheck shell=bash
# The nodes of cluster.bash. "lab" has the lab's network and files, so a test's own commands run on
# it. It is also the router of the others, such as "second", which share only its process ids.

# node_root NODE: the prefix under which its /etc/cni, /etc/egressctl, /opt and /var are seen here.
node_root() {
    [[ $1 == lab ]] || echo "$CLUSTER/$1"
}

# _wire_node NODE NUMBER: its address is 172.31.NUMBER.2, and its pods are in 10.244.NUMBER.0/24.
_wire_node() {
    local -r netns=$LAB/netns/node-$1 link=172.31.$2 near=02:00:00:00:0$2:01 far=02:00:00:00:0$2:02

    : >"$netns"
    unshare --net="$netns" sysctl -qw net.ipv4.ip_forward=1
    ip -batch - <<END
link add node$2 address $near up type veth peer eth0 address $far netns $netns
address add $link.1/30 dev node$2
neighbour add $link.2 lladdr $far dev node$2 nud permanent
route add 10.244.$2.0/24 via $link.2
END
    nsenter --net="$netns" ip -batch - <<END
link set lo up
link set eth0 up
address add $link.2/30 dev eth0
neighbour add $link.1 lladdr $near dev eth0 nud permanent
route add default via $link.1
END
}

_make_node() {
    local -r root=$(node_root "$1") number=$(find "$CLUSTER" -maxdepth 2 -name address | wc -l)

    mkdir -p "$CLUSTER/$1" "$root/etc/cni/net.d"
    sed "s/10\.244\.0\./10.244.$number./" "$KUBE/10-lab.conflist" >"$root/etc/cni/net.d/10-lab.conflist"
    install -D -t "$root/opt/cni/bin" /usr/lib/cni/{ptp,host-local,loopback,portmap}
    if [[ $1 == lab ]]; then
        echo "$HOST4"
    else
        _wire_node "$1" "$number"
        echo "172.31.$number.2"
    fi >"$CLUSTER/$1/address"
}

_boot_node() {
    local network=()

    [[ -e $CLUSTER/$1/address ]] || _make_node "$1"
    [[ $1 == lab ]] || network=(nsenter --net="$LAB/netns/node-$1")
    component "node-$1" "${network[@]}" "$KUBE/node" "$CLUSTER" "$1" "$(<"$CLUSTER/$1/address")"
}

_has_registered() {
    [[ $(ps -o comm= -p "$(<"$CLUSTER/node-$1.pid")") == kubelet ]] && kubectl get node "$1" &>/dev/null
}

_await_node() {
    _await_component "node-$1" _has_registered "$1"
    component "proxy-$1" nsenter --target "$(<"$CLUSTER/node-$1.pid")" --net --mount --uts \
        kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode iptables --oom-score-adj 0 \
        --conntrack-max-per-core 0 --iptables-min-sync-period 0
    kubectl wait --for condition=Ready "node/$1" --timeout "${TIMEOUT}s"
}

# join_node NODE: starts a new node, or one that was stopped, and waits until it is Ready.
join_node() {
    _boot_node "$1"
    _await_node "$1"
}

# runc may die while it has a container frozen, and under cgroup v1 no signal ends that one.
_kill_node() {
    local state

    _kill_cgroup "/sys/fs/cgroup/node-$1" && return 0
    grep -rlsE --include freezer.state 'FROZEN|FREEZING' "$CLUSTER/v1/freezer/egressctl-node.$(<"$CLUSTER/node-$1.pid")" |
        while read -r state; do
            echo THAWED >"$state"
        done
    false
}

# stop_node NODE: as a power cut would. The API server is not told.
stop_node() {
    [[ ! -e $CLUSTER/proxy-$1.pid ]] || kill -KILL "$(<"$CLUSTER/proxy-$1.pid")" 2>/dev/null || true
    wait_until _kill_node "$1"
    _remove_cgroup "/sys/fs/cgroup/node-$1"
    wait_until not is_running "$(<"$CLUSTER/node-$1.pid")"
    rm -f "$CLUSTER"/{node,proxy}-"$1".pid
    _remove_v1_cgroups
}

# on_node NODE PROGRAM [ARGUMENT...]
on_node() {
    timeout "$TIMEOUT" nsenter --target "$(<"$CLUSTER/node-$1.pid")" --net --mount --uts --cgroup \
        "${@:2}" 3>&-
}

# of_node NODE HELPER...: events, assert_event, refute_event or lab_keep_events, on that node's trail.
of_node() {
    EGRESSCTL_DIR=$(node_root "$1")/var/log/egressctl "${@:2}"
}

# agent_pod NODE: the name of its newest pod of the DaemonSet.
agent_pod() {
    kubectl -n egressctl get pods -l app.kubernetes.io/name=egressctl --field-selector "spec.nodeName=$1" \
        --sort-by .metadata.creationTimestamp -o 'jsonpath={.items[-1].metadata.name}'
}
