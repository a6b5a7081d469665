# shellcheck shell=bash disable=SC2154,SC2034  # Shares variables with the lab and the tests.
# For tests of `kubectl egressctl`, in the cluster of cluster.bash.

# plugin [STATUS] USER ARGUMENT...: USER is admin, or has a kubeconfig as for as_kube_user.
plugin() {
    local status_wanted=0

    [[ $1 != [0-9] ]] || { status_wanted=$1 && shift; }
    if [[ $1 == admin ]]; then
        run_command "$status_wanted" kubectl egressctl "${@:2}"
    else
        run_command "$status_wanted" kubectl egressctl --kubeconfig "$CLUSTER/$1.kubeconfig" "${@:2}"
    fi
}

# The approver may answer in acme, the viewer only in team, and the operator may lock down anywhere.
bind_plugin_roles() {
    kubectl -n egressctl create rolebinding connect --role egressctl-connect \
        --user approver --user viewer --user operator
    kubectl -n acme create rolebinding approve --clusterrole egressctl-approve --user approver
    kubectl -n team create rolebinding approve --clusterrole egressctl-approve --user viewer
    kubectl create clusterrolebinding lockdown --clusterrole egressctl-lockdown --user operator
}

# ask_for NAMESPACE/POD NAME: its lookup waits, and $REQUEST is then the id.
ask_for() {
    spawn kubectl -n "${1%/*}" exec "${1#*/}" -c main -- nslookup -type=a "$2." </dev/null &>/dev/null
    eventually _is_pending "$@"
}

_is_pending() {
    REQUEST=$(kubectl egressctl pending --sandbox "$1" --json 3>&- |
        jq -er --arg name "$2" '.[] | select(.name == $name).id')
}

# silence NODE: the API server cannot reach its kubelet, until `end_silence`.
silence() {
    nft -f - <<END
table ip silence {
    chain output {
        type filter hook output priority 0
        ip daddr $(<"$CLUSTER/$1/address") tcp dport 10250 reject with tcp reset
    }
}
END
}

end_silence() {
    nft 'add table ip silence; delete table ip silence'
}

# assert_locked NAMESPACE/POD: what it could reach by address gets nothing.
assert_locked() {
    far_forget
    not fetches "$1" "$OTHER4"
    refute_far_received "dst=$OTHER4"
    eventually _has_lockdown_denial "$1"
}

_has_lockdown_denial() {
    kubectl egressctl events "$1" --json 3>&- | jq -es 'any(.reason == "lockdown")' >/dev/null
}
