#!/usr/bin/env bats
# `run` closes the ways round its cgroup.
# shellcheck disable=SC2016  # Scripts in single quotes are for the sandboxed shell.

load ../lab/lab
load run.bash

check_privileges() {
    run_command "${RUN[@]}" -- grep -hE '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs|Uid)' /proc/{1,self}/status
    assert_equal "$(cut -f 2- <<<"$output" | tr '\t' '\n' | sort -u | xargs)" \
        "0000000000000000 1 $LAB_UID"
    run_command bash -c 'for fd in /proc/$$/fd/*; do ((${fd##*/} < 3)) || eval "exec ${fd##*/}<&-"; done
        exec "${@:2}" 5</ 6<>"/dev/udp/$1/7" 7</proc/self/ns/net 8</sys/fs/cgroup/cgroup.procs' \
        bash "$DENIED4" "${RUN[@]}" -- sh -c 'ls /proc/$$/fd; true'
    assert_output $'0\n1\n2'
    run_command "${RUN[@]}" -- ps -e -o comm=
    assert_output $'egressctl\nps'
    run_command '!' "${RUN[@]}" -- sudo -n true
    run_command '!' "${RUN[@]}" -- ls /proc/1/fd
}

@test "the command has no privilege, no descriptor that leads out and no view of other processes" {
    each_way check_privileges
}

@test "a network socket or a directory as a standard stream is refused" {
    run_command 125 bash -c '"${@:2}" -- echo secret >"/dev/udp/$1/7"' bash "$DENIED4" "${BY_ROOT[@]}"
    assert_stderr --partial 'standard output is a network socket'
    refute_far_received "dst=$DENIED4"
    run_command 125 sh -c '"$@" -- true </' sh "${BY_USER[@]}"
    assert_stderr --partial 'standard input is a directory'
    run_command 125 python3 -c 'import socket, subprocess, sys
sys.exit(subprocess.call(sys.argv[1:], stdin=socket.socket(socket.AF_UNIX)))' "${BY_ROOT[@]}" -- true
    assert_stderr --partial 'standard input is a datagram or unconnected socket'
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

    # clone3() asks only for the directory, which may be on a read-only mount.
    cat >spawn-into <<'END'
import ctypes, os, struct, sys
arguments = struct.pack("11Q", 1 << 33, 0, 0, 0, 17, 0, 0, 0, 0, 0, os.open(sys.argv[1], os.O_PATH))
os._exit(ctypes.CDLL(None).syscall(435, arguments, len(arguments)) < 0)
END
    run_command in_cgroup delegated/inner as_user python3 spawn-into "${CGROUP%/*}"
    run_command 1 in_cgroup delegated/inner "${BY_ROOT[@]}" -- python3 spawn-into "${CGROUP%/*}"

    # In namespaces of its own it can mount its own cgroup, which is root's, and unlock nothing.
    mkdir own
    run_command in_cgroup delegated/inner "${BY_ROOT[@]}" -- unshare -Urm --cgroup sh -ec '
        mount -t cgroup2 none own
        mkdir own/child || echo no child
        mount -o remount,bind,rw /sys/fs/cgroup || echo still read-only'
    assert_output $'no child\nstill read-only'
    assert_equal "$(find /sys/fs/cgroup -name 'egressctl-run-*')" ''
}

@test "the instance, the pins and any other /proc are empty" {
    mkdir proc && mount -t proc proc proc
    run_command "${BY_USER[@]}" -- find "$EGRESSCTL_DIR" proc -mindepth 1
    assert_output ''
    run_command "${BY_USER[@]}" -- stat -f -c %T /sys/fs/bpf
    assert_output tmpfs

    cd "$EGRESSCTL_DIR/state"
    run_command 125 "${BY_ROOT[@]}" -- true
    assert_stderr --partial "$EGRESSCTL_DIR is hidden"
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
