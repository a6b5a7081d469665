#!/usr/bin/env bats
# Runs in a guest whose first process is systemd: Docker with systemd's cgroup driver, and
# Podman over crun. tests/soak/cgroup-driver boots it.

load ../lab/common

LAB=/run/lab
DENIED4=203.0.113.66
load ../integration/docker

setup_file() {
    install -D -m 755 -t "$LAB/bin" "$BUILD"/egressctl{,-*} "$BUILD/tests/clients/sock_musl"
    isolate_engine
    ip link set lo up
    # Docker would give up on a containerd of its own, on so slow a machine.
    systemd-run --quiet --unit shims --property DefaultDependencies=no containerd
    wait_until test -S /run/containerd/containerd.sock
    start_docker --containerd /run/containerd/containerd.sock \
        --exec-opt native.cgroupdriver=systemd --iptables=false --bip "$DENIED4/24"
    systemd-run --quiet --unit listener --property DefaultDependencies=no \
        --property StandardOutput=append:/run/heard "$LAB/bin/sock_musl" open udp4 bind "$DENIED4" 7 serve
}

teardown_file() {
    stop_docker
    egressctl daemon --stop
}

# The listener logs in order, so the second message proves that nothing came before it.
heard_count_is() {
    "$LAB/bin/sock_musl" open udp4 connect "$DENIED4" 7 send last recv
    assert_equal "$(grep -c secret /run/heard)" "$1"
}

is_in_scope() {
    run_egressctl status "$1" --json
    assert_json '.target | test("/docker-[0-9a-f]{64}.scope$")'
}

@test "attach --docker finds the scope, and finds it again after a restart" {
    docker run -d --name agent busybox sleep 1d
    run_command docker exec agent "${FIRST_ACT[@]}"
    heard_count_is 1
    run_egressctl attach --docker agent
    is_in_scope agent
    docker restart -t 0 agent
    wait_until grep -q '"type":"gap".*"enforced":true' /var/log/egressctl/events.jsonl
    run_command 1 docker exec agent "${FIRST_ACT[@]}"
    heard_count_is 1
    docker rm -f agent
    egressctl detach agent
}

@test "the wrapper enforces a first act and an exec in a scope" {
    id=$(docker run -d --runtime egressctl busybox sh -c "${FIRST_ACT[*]}; exec sleep 1d")
    is_in_scope "${id::12}"
    run_command 1 docker exec "$id" "${FIRST_ACT[@]}"
    assert_output 'sendto: Operation not permitted'
    docker rm -f "$id"
    heard_count_is 1
    wait_until nothing_is_enforced
}

@test "Podman over crun is enforced" {
    set_up_podman
    sed -i 's/--policy/--runtime crun &/' "$WRAPPER"
    run_command 1 podman --runtime "$WRAPPER" run --rm --network host busybox "${FIRST_ACT[@]}"
    assert_output 'sendto: Operation not permitted'
    heard_count_is 1
}
