#!/usr/bin/env bats
# attach --pod on the cgroups that kubelet's two drivers make. integration/kube.bats has real pods.

load ../lab/lab
load ../lab/warm

POD_UID=0a1b2c3d-0000-4000-8000-00000000abcd
CONTAINER=5f0c9e1d22ab77f0

# make_pod CGROUP CONTAINER_CGROUP: with a process in it.
make_pod() {
    mkdir -p "/sys/fs/cgroup/test/$1/$2" "/var/log/pods/team_web_$POD_UID"
    spawn in_cgroup "$1/$2" sleep inf
    wait_until grep -q . "/sys/fs/cgroup/test/$1/$2/cgroup.procs"
}

# assert_enforced CGROUP CONTAINER_CGROUP
assert_enforced() {
    make_pod "$@"
    run_command in_cgroup "$1/$2" curl -sS "http://$DENIED4/"
    run_egressctl attach --pod team/web
    assert_stderr --partial "give the cluster's DNS address as --resolver"
    assert_stderr --partial 'not covered: a process with CAP_SYS_ADMIN'
    far_forget
    run_command '!' in_cgroup "$1/$2" curl -sS "http://$DENIED4/"
    refute_far_received
    assert_event ".verdict == \"deny\" and .sandbox == \"team.web.0a1b2c3d\" and .pod == \"web\" and
        .namespace == \"team\" and .container == \"${CONTAINER:0:12}\""
}

@test "a guaranteed pod under the cgroupfs driver" {
    assert_enforced "kubepods/pod$POD_UID" "$CONTAINER"
}

@test "a burstable pod under the systemd driver" {
    assert_enforced "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod${POD_UID//-/_}.slice" \
        "cri-containerd-$CONTAINER.scope"
}

@test "a cgroup elsewhere that bears the pod's name is not taken for it" {
    make_pod "user/kubepods/pod$POD_UID" "$CONTAINER"
    run_egressctl 1 attach --pod team/web
    assert_stderr --partial 'the pod team/web is not running'
}

# start_in CGROUP [PREFIX...]
start_in() {
    mkdir -p "/sys/fs/cgroup/test/$1"
    spawn in_cgroup "$1" "${@:2}" sleep inf
    wait_until grep -qx sleep "/proc/$SPAWNED/comm"
}

# assert_crio_pod POD_CGROUP SUFFIX CHILD: in each order of the pids of conmon, of a runtime that has
# yet to leave the host's network, and of the container. Each order has other names, as a cgroup
# lists its children by their hashes.
assert_crio_pod() {
    local -r join=(nsenter --net="$NETNS") unprivileged=(setpriv --bounding-set=-all)
    local order part id pids

    mkdir -p "/var/log/pods/team_web_$POD_UID"
    for order in 123 132 213 231 312 321; do
        id=$order$CONTAINER pids=()
        for part in "${order:0:1}" "${order:1:1}" "${order:2:1}"; do
            case $part in
            1) start_in "$1/crio-conmon-$id$2" ;;
            2) start_in "$1/crio-next$order$2" "${unprivileged[@]}" ;;
            3) start_in "$1/crio-$id$2$3" "${join[@]}" "${unprivileged[@]}" ;;
            esac
            pids+=("$SPAWNED")
        done
        fetch=(in_cgroup "$1/crio-$id$2$3" "${join[@]}" curl -sS)
        run_command "${fetch[@]}" "http://$DENIED4/"

        run_egressctl attach --pod team/web --name "pod$order" --allow 'allowed.test tcp 443'
        refute_stderr --partial 'not covered'
        run_command "${fetch[@]}" https://allowed.test/
        far_forget
        run_command '!' "${fetch[@]}" "http://$DENIED4/"
        refute_far_received "dst=$DENIED4"
        assert_event ".verdict == \"deny\" and .sandbox == \"pod$order\" and .container == \"${id:0:12}\""

        run_egressctl detach "pod$order"
        kill "${pids[@]}"
        wait_until grep -q 'populated 0' "/sys/fs/cgroup/test/$1/cgroup.events"
    done
}

@test "a pod of CRI-O's has its own namespace and container, under the systemd driver and crun" {
    make_box box
    assert_crio_pod "kubepods.slice/kubepods-pod${POD_UID//-/_}.slice" .scope /container
}

@test "and under the cgroupfs driver and runc" {
    make_box box
    assert_crio_pod "kubepods/besteffort/pod$POD_UID" '' ''
}

@test "conmon is no container, and its Unix sockets work in an enforced pod" {
    local -r pod=kubepods/pod$POD_UID

    make_box box
    make_pod "$pod" "crio-conmon-$CONTAINER"
    run_egressctl 1 attach --pod team/web
    assert_stderr --partial 'the pod team/web is not running'

    start_in "$pod/crio-$CONTAINER" nsenter --net="$NETNS"
    run_egressctl attach --pod team/web
    spawn in_cgroup "$pod/crio-conmon-$CONTAINER" socat UNIX-LISTEN:attach 'SYSTEM:echo attached'
    wait_until socat -u UNIX-CONNECT:attach CREATE:heard
    assert_equal "$(<heard)" attached
}
