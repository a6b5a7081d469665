#!/usr/bin/env bats
# What doctor, run and attach say on a host that lacks something.

load ../lab/lab

# assert_lacks CHECK TEXT PREFIX...: behind PREFIX, each says TEXT, and no command runs.
assert_lacks() {
    local -r check=$1 text=$2

    shift 2
    run_command 1 "$@" egressctl doctor --json
    assert_json "(.ok | not) and any(.checks[];
        .name == \"$check\" and .status == \"failed\" and (.detail | contains(\"$text\")))"
    run_command 125 "$@" egressctl run --user "$LAB_USER" -- touch ran
    assert_stderr --partial "$text"
    assert [ ! -e ran ]
    make_cgroup job
    run_command 1 "$@" egressctl attach --cgroup "$CGROUP"
    assert_stderr --partial "$text"
}

@test "doctor passes a good host, changes nothing, and only warns of a missing resolver" {
    run_egressctl doctor --json
    assert_json '.ok and any(.checks[]; .name == "bpf" and .status == "ok")'
    assert [ ! -e "$EGRESSCTL_DIR" ]

    run_egressctl run --user "$LAB_USER" -- touch ran
    assert [ -e ran ]
    : >/etc/resolv.conf
    run_egressctl doctor
    assert_line --regexp '^warning +resolver .*--resolver'
    assert_line --regexp "^ok +daemon +running as process $(daemon_pid)$"
}

@test "with no privilege, nothing runs" {
    assert_lacks privilege 'CAP_SYS_ADMIN is missing' setpriv --bounding-set=-sys_admin
    assert_lacks privilege 'CAP_NET_ADMIN is missing' setpriv --bounding-set=-net_admin

    run_command 1 as_user egressctl doctor
    assert_line --regexp '^failed +privilege .*sudo'
    run_command 125 as_user setpriv --no-new-privs egressctl run -- touch ran
    assert_stderr --partial 'needs root'
    assert [ ! -e ran ]
}

@test "with no cgroup v2, nothing runs" {
    assert_lacks cgroup 'cgroup v2 is not mounted' \
        unshare --mount sh -c 'umount --lazy /sys/fs/cgroup && exec "$@"' sh
}

@test "with no BPF, nothing runs" {
    assert_lacks bpf 'this kernel has no BPF' without bpf
}

# assert_finds CHECK STATUS REGEX SETUP: after the shell code SETUP, in namespaces of its own.
assert_finds() {
    local expected=1

    [[ $2 != warning ]] || expected=0
    run_command "$expected" unshare --mount --net sh -c "ip link set lo up && $4 egressctl doctor"
    assert_line --regexp "^$2 +$1 .*$3"
}

@test "doctor names a read-only cgroup tree, no BPF file system and no loopback, each with its fix" {
    assert_finds cgroup failed 'read-only.*mount -o remount,rw' \
        'mount -o remount,bind,ro /sys/fs/cgroup &&'
    grep -vw bpf /proc/filesystems >filesystems
    assert_finds bpffs failed CONFIG_BPF_SYSCALL 'mount --bind filesystems /proc/filesystems &&'
    assert_finds loopback failed 'ip link set lo up' 'ip link set lo down && ip address flush dev lo &&'
}

@test "doctor names a directory that is read-only or full, with its fix" {
    mkdir small
    export EGRESSCTL_DIR=$WORK/small/instance
    assert_finds directories failed 'read-only: remount it' 'mount -t tmpfs -o ro small small &&'
    assert_finds directories failed 'is full: free some space' \
        'mount -t tmpfs -o size=4k small small && echo >small/filler &&'
}

@test "doctor names BPF that is refused or incomplete, and warns of a kernel that cannot end a socket" {
    assert_finds bpf failed 'BPF is refused here.*user namespace' 'unshare --map-root-user'
    assert_finds bpf failed CONFIG_CGROUP_BPF 'without bpf-programs'
    assert_finds socket-destroy warning CONFIG_INET_DIAG_DESTROY 'without sock-diag'
}
