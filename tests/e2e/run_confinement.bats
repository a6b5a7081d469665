#!/usr/bin/env bats
# `run` closes the ways round its cgroup. Every service here is a stand-in, in the lab's own /run.
# shellcheck disable=SC2016  # Scripts in single quotes are for the sandboxed shell.

load ../lab/lab
load run.bash

RUNTIME=/run/user/$LAB_UID

teardown() {
    local result=0

    lab_teardown || result=$?
    rm -rf /run/{docker.sock,containerd,podman,systemd,dbus,nscd,screen,user,database} /tmp/tmux-*
    [[ ! -L /etc/resolv.conf ]] || rm /etc/resolv.conf
    return "$result"
}

# serve PATH: a socket that greets anyone.
serve() {
    mkdir -p "${1%/*}"
    spawn socat "UNIX-LISTEN:$1,fork,mode=666" 'EXEC:echo hello'
    wait_until as_user socat -u "UNIX-CONNECT:$1" /dev/null
}

# Prints those of its arguments that answer.
REACH='for path; do socat -u "UNIX-CONNECT:$path" /dev/null 2>/dev/null && echo "$path"; done; true'

check_privileges() {
    run_command "${RUN[@]}" -- grep -hE '^(Cap|NoNewPrivs|Uid)' /proc/{1,self}/status
    assert_equal "$(cut -f 2- <<<"$output" | tr '\t' '\n' | sort -u | xargs)" \
        "0000000000000000 1 $LAB_UID"
    run_command "${RUN[@]}" -- sh -c 'ls /proc/$$/fd; true' 7</dev/null
    assert_output $'0\n1\n2'
    run_command "${RUN[@]}" -- ps -e -o comm=
    assert_output $'egressctl\nps'
    run_command '!' "${RUN[@]}" -- sudo -n true
    run_command '!' "${RUN[@]}" -- ls /proc/1/fd
}

@test "the command has no privilege, no inherited descriptor and no view of other processes" {
    each_way check_privileges
}

@test "a network socket or a directory as a standard stream is refused" {
    run_command 125 bash -c '"${@:2}" -- echo secret >"/dev/udp/$1/7"' bash "$DENIED4" "${BY_ROOT[@]}"
    assert_stderr --partial 'standard output is a network socket'
    refute_far_received "dst=$DENIED4"
    run_command 125 sh -c '"$@" -- true </' sh "${BY_USER[@]}"
    assert_stderr --partial 'standard input is a directory'
}

@test "the command cannot leave a cgroup that is delegated to its user" {
    local -r move='echo 0 >"$1/cgroup.procs"'

    make_cgroup delegated/inner
    chown -R "$LAB_USER" "${CGROUP%/*}"
    mkdir second && mount --bind /sys/fs/cgroup second
    for path in "${CGROUP%/*}" "$WORK/second/test/delegated"; do
        run_command in_cgroup delegated/inner as_user sh -c "$move" sh "$path"
        run_command 2 in_cgroup delegated/inner "${BY_ROOT[@]}" -- sh -c "$move" sh "$path"
    done

    # In namespaces of its own it can mount its own cgroup, which is root's, and uncover nothing.
    mkdir own
    run_command in_cgroup delegated/inner "${BY_ROOT[@]}" -- unshare -Urm --cgroup sh -ec '
        mount -t cgroup2 none own
        mkdir own/child || echo no child
        umount -l /sys/fs/cgroup || echo still covered'
    assert_output $'no child\nstill covered'
    assert_equal "$(find /sys/fs/cgroup -name 'egressctl-run-*')" ''
}

@test "the instance, the pins, the cgroup tree and any other /proc are empty" {
    mkdir proc && mount -t proc proc proc
    run_command "${BY_USER[@]}" -- find "$EGRESSCTL_DIR" /sys/fs/cgroup proc -mindepth 1
    assert_output ''
    run_command "${BY_USER[@]}" -- stat -f -c %T /sys/fs/bpf
    assert_output tmpfs

    cd /sys/fs/cgroup/lab
    run_command 125 "${BY_ROOT[@]}" -- true
    assert_stderr --partial '/sys/fs/cgroup is hidden'
}

@test "policy files and their includes are read-only, and their directory is not" {
    as_user sh -c 'echo "include team.policy" >agent.policy; echo "allow allowed.test" >team.policy'
    run_command "${BY_USER[@]}" --policy agent.policy -- sh -c 'for file in *.policy; do
        echo "allow *" >>"$file" || rm -f "$file" || mv "$file" moved || cat "$file"
    done; touch new'
    assert_output $'include team.policy\nallow allowed.test'
    assert [ -e new ]
    as_user touch agent.policy
}

@test "services that would act for the command are out of reach, and others are not" {
    local -r hidden=(/run/docker.sock /run/containerd/containerd.sock /run/podman/podman.sock
        /run/systemd/private /run/systemd/resolve/io.systemd.Resolve /run/dbus/system_bus_socket
        /run/nscd/socket /run/screen/S-tester/1.pts "$RUNTIME"/{bus,systemd/private,docker.sock}
        "/tmp/tmux-$LAB_UID/default" "$WORK"/{engine,session,panes})
    local -r others=(/run/database/socket "$RUNTIME/ssh-agent" "$WORK/dev-server")

    for path in "${hidden[@]}" "${others[@]}"; do
        serve "$path"
    done
    run_command env DOCKER_HOST="unix://$WORK/engine" TMUX="$WORK/panes,1,0" \
        DBUS_SESSION_BUS_ADDRESS="unix:path=$WORK/session,guid=1" \
        "${BY_USER[@]}" -- sh -c "$REACH" sh "${hidden[@]}" /var/run/docker.sock "${others[@]}"
    assert_equal "${lines[*]}" "${others[*]}"
}

@test "a service that starts or restarts during the run stays out of reach" {
    local -r paths=(/run/docker.sock /run/dbus/system_bus_socket "$RUNTIME/bus"
        "/tmp/tmux-$LAB_UID/default")

    serve /run/docker.sock
    start_script "ready; await go; set -- ${paths[*]}; $REACH" "${BY_ROOT[@]}"
    local -r job=$SPAWNED

    rm /run/docker.sock
    for path in "${paths[@]}"; do
        serve "$path"
    done
    : >go
    SPAWNED=$job assert_ends 0
    assert_equal "$(<out)" ''
}

@test "--expose-socket leaves one socket in reach, and status lists it" {
    local -r paths=(/run/docker.sock /run/systemd/resolve/io.systemd.Resolve /run/systemd/private)

    for path in "${paths[@]}"; do
        serve "$path"
    done
    start_script "set -- ${paths[*]}; $REACH; ready; await go" "${BY_USER[@]}" --name job \
        --expose-socket /var/run/docker.sock --expose-socket "${paths[1]}"
    assert_equal "$(xargs <out)" "${paths[*]::2}"
    run_egressctl status job --json
    assert_json 'any(.not_covered[]; .what == "/run/docker.sock")'
    : >go
    assert_ends 0
}

@test "resolv.conf stays readable when it lies in systemd-resolved's directory" {
    mkdir -p /run/systemd/resolve
    mv /etc/resolv.conf /run/systemd/resolve/stub-resolv.conf
    ln -s ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
    run_command "${BY_USER[@]}" --allow allowed.test -- \
        sh -c 'cat /etc/resolv.conf; curl -sS https://allowed.test/'
    assert_output "nameserver $DNS4"$'\nhello from allowed.test'
}

@test "the sandbox's mounts stay out of a host whose own are shared" {
    run_command unshare --mount sh -ec 'mount --make-rshared /
        before=$(cat /proc/self/mounts)
        "$@" -- true
        [ "$before" = "$(grep -v "$EGRESSCTL_DIR/pins" /proc/self/mounts)" ]' sh "${BY_ROOT[@]}"
}

@test "a sandbox of the command's own works inside" {
    run_command "${BY_USER[@]}" -- unshare -Urmpfn --mount-proc id -u
    assert_output 0
}
