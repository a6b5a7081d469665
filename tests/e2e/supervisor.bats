#!/usr/bin/env bats
# With no systemd, what keeps the daemon running, and what it keeps of the command that started it.
# shellcheck disable=SC2016  # Quoted scripts are for another shell.

load ../lab/lab
load ../lab/warm
load settings

# Of this lab, and not those that have ended and wait for init.
ours() {
    pgrep --ns $$ --nslist net --full --exact 'egressctl (daemon.*|supervisor)'
}

has_failed_twice() {
    (($(grep -c 'has ended (it failed)' "$EGRESSCTL_DIR/daemon.log") >= 2))
}

# Leaves the supervisor between two restarts that both fail.
break_restarts() {
    mv "$EGRESSCTL_DIR"/events.jsonl{,.kept}
    mkdir "$EGRESSCTL_DIR/events.jsonl"
    kill -KILL "$(daemon_pid)"
    wait_until has_failed_twice
}

mend_restarts() {
    rmdir "$EGRESSCTL_DIR/events.jsonl"
    mv "$EGRESSCTL_DIR"/events.jsonl{.kept,}
}

can_look_up() {
    in_cgroup agent sock lookup allowed.test &>/dev/null
}

@test "lookups come back with no command after a kill, a crash and restarts that fail" {
    local signal killed

    attach_agent --allow allowed.test
    for signal in KILL ABRT; do
        killed=$(daemon_pid)
        kill "-$signal" "$killed"
        wait_until not is_running "$killed"
        wait_until can_look_up
    done
    assert daemon_said 'the daemon has ended (Killed), and is started again'
    break_restarts
    not can_look_up
    mend_restarts
    wait_until can_look_up
}

@test "--stop ends both, also between two restarts, and so does SIGTERM to the daemon" {
    run_egressctl list
    run_egressctl daemon --stop
    not ours

    run_egressctl list
    break_restarts
    run_egressctl daemon --stop
    assert_stderr ''
    not ours
    mend_restarts

    run_egressctl list
    kill "$(daemon_pid)"
    wait_until not ours
}

@test "the supervisor gives way to another daemon, and brings back no deleted instance" {
    local supervisor daemon

    run_egressctl list
    supervisor=$(supervisor_pid) daemon=$(daemon_pid)
    kill -STOP "$supervisor"
    kill -KILL "$daemon"
    wait_until not is_running "$daemon"
    run_egressctl list
    kill -CONT "$supervisor"
    wait_until not is_running "$supervisor"

    daemon=$(daemon_pid)
    umount --lazy "$EGRESSCTL_DIR/pins"
    rm -r "$EGRESSCTL_DIR"
    kill -KILL "$daemon"
    wait_until not ours
    assert [ ! -e "$EGRESSCTL_DIR" ]
}

@test "both outlive their first caller's cgroup, and have none of its limits or priorities" {
    local pid

    make_cgroup caller
    run_command in_cgroup caller choom -n 900 -- nice -n 15 chrt --idle 0 ionice -c 3 taskset 1 \
        prlimit --cpu=100: --fsize=100000000: --nofile=64: sh -c 'umask 777; egressctl list'
    echo 1 >"$CGROUP/cgroup.kill"
    for pid in "$(supervisor_pid)" "$(daemon_pid)"; do
        assert_equal "$(<"/proc/$pid/oom_score_adj")" 0
        assert_equal "$(ps -o cls=,nice= -p "$pid" | xargs)" 'TS 0'
        assert_equal "$(prlimit --pid "$pid" --cpu --fsize --noheadings --output SOFT | xargs)" \
            'unlimited unlimited'
        assert [ "$(prlimit --pid "$pid" --nofile --noheadings --output SOFT)" -gt 64 ]
        assert_equal "$(grep Cpus_allowed: "/proc/$pid/status")" "$(grep Cpus_allowed: /proc/1/status)"
        assert_not_equal "$(ionice -p "$pid")" idle
        grep -x 0::/egressctl "/proc/$pid/cgroup"
        not grep 'Umask:.*777' "/proc/$pid/status"
    done
}

@test "a restart runs the programs as they were at the start, whatever their owner has done since" {
    install -o "$LAB_USER" "$LAB"/bin/egressctl{,-*} .
    run_command ./egressctl list
    attach_agent --allow allowed.test
    # With the stamp of this build, and in place.
    printf '#!/bin/sh\ntouch %s/ran # %s\n' "$WORK" "$(grep -ao 'egressctl stamp [ -~]*' egressctl)" |
        as_user tee egressctl-{dns,export} >/dev/null
    settings "metrics = $METRICS"

    local -r killed=$(daemon_pid)
    kill -KILL "$killed"
    wait_until not is_running "$killed"
    wait_until can_look_up
    wait_until metric settings_valid
    assert [ ! -e ran ]
}

@test "a program that is missing or of another build is named, and never run" {
    install "$LAB/bin/egressctl" .
    run_command 1 ./egressctl doctor
    assert_line --regexp "^failed +programs +cannot read $WORK/egressctl-dns"
    run_command 1 ./egressctl list
    assert_stderr --partial "cannot read $WORK/egressctl-dns"

    LC_ALL=C sed 's/egressctl stamp ./egressctl stamp x/' "$LAB/bin/egressctl-dns" >egressctl-dns
    run_command 1 ./egressctl list
    assert_stderr --partial "$WORK/egressctl-dns is of another build"
}
