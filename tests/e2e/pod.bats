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
