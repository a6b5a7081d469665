#!/usr/bin/env bats
# Whatever a sandboxed process starts is in the sandbox too.
# shellcheck disable=SC2016  # Scripts in single quotes are for the sandboxed shell.

load ../lab/lab
load ../lab/warm
load sockets

# assert_only_by_rule [OPTION...] -- COMMAND...: COMMAND ends by running its further arguments.
assert_only_by_rule() {
    assert_blocked "$(about no-rule connect tcp "$DENIED4" 7)" --far "dst=$DENIED4" \
        --allow "$ALLOWED4" "$@" \
        sock open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}" open tcp4 connect "$DENIED4" 7
    assert_output "got hello"$'\n'"connect: $EPERM"
}

@test "a grandchild with an empty environment" {
    assert_only_by_rule -- bash -c '( (env -i "$(command -v "$1")" "${@:2}"; exit); exit)' bash
}

@test "a daemon whose parent has gone" {
    assert_only_by_rule -- bash -c 'setsid --fork "$@" </dev/null | cat' bash
}

@test "a process in a new user namespace" {
    assert_only_by_rule -- unshare --user --map-current-user
}

@test "a process in a child cgroup that is made after the attach" {
    make_cgroup job
    assert_only_by_rule --cgroup job -- sh -ec \
        'mkdir -p "/sys/fs/cgroup/test/job/$$/deep"; exec in_cgroup "job/$$/deep" "$@"' sh
}

@test "a process in a child cgroup from before the attach" {
    make_cgroup job/child
    assert_only_by_rule --cgroup job -- in_cgroup job/child
}

@test "a process in new cgroup and user namespaces" {
    make_cgroup job
    assert_only_by_rule --cgroup job -- unshare --cgroup --user --map-root-user
}

@test "a process that enters another network namespace" {
    make_box box
    make_cgroup job
    assert_only_by_rule --cgroup job -- nsenter --net="$NETNS"
}

@test "a new user and network namespace is judged even once it has a link to the outside" {
    local -r script='
        sock mark paused await resumed
        sock open tcp4 connect "$1" 7 send hello recv
        sock open tcp4 try connect "$2" 7 open udp4 try sendto "$2" 7 secret
        rawsend udp 172.31.0.2 4000 "$2" 7'

    make_cgroup job
    for sandbox in no yes; do
        [[ $sandbox == no ]] || attach_cgroup job --allow "$ALLOWED4"
        start_paused in_cgroup job as_user unshare --user --map-root-user --net \
            sh -c "$script" sh "$ALLOWED4" "$DENIED4"
        ip link add nested up type veth peer eth0 netns "$SPAWNED"
        ip address add 172.31.0.1/24 dev nested
        nsenter --net --target "$SPAWNED" ip -batch - <<<'link set eth0 up
            address add 172.31.0.2/24 dev eth0
            route add default via 172.31.0.1'
        exec {held}<"/proc/$SPAWNED/ns/net"
        far_forget
        if [[ $sandbox == no ]]; then
            resume 0
            assert_far_received "sport=4000 proto=udp dst=$DENIED4"
        else
            resume 1
            assert_line 'got hello'
            refute_far_received "dst=$DENIED4"
        fi
        ip link delete nested
        exec {held}<&-
    done
    assert_denial "$(about no-rule connect tcp "$DENIED4" 7)"
    assert_denial "$(about no-rule connect udp "$DENIED4" 7)"
    assert_denial ".layer == \"packet\" and .address == \"$DENIED4\""
}

@test "a nested network namespace's loopback works with no rule" {
    make_cgroup job
    attach_cgroup job
    run_command in_cgroup job unshare --net sh -ec 'ip link set lo up
        sock open tcp4 bind 127.0.0.1 9000 listen open tcp4 connect 127.0.0.1 9000 send hello \
            accept recv'
    assert_output 'got hello'
}
