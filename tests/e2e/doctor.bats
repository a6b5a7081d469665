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
    assert_lacks bpf 'this kernel has no BPF' deny_bpf
}
