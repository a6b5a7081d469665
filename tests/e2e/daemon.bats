#!/usr/bin/env bats
# How the daemon starts and stops, where it keeps things, and whom it obeys.

load ../lab/lab
load sockets

teardown() {
    [[ ! -v SECOND ]] || EGRESSCTL_DIR=$SECOND egressctl daemon --stop 3>&-
    rm -rf /run/egressctl /var/log/egressctl /sys/fs/bpf/egressctl
    lab_teardown
}

daemons() {
    pgrep --ns $$ --nslist net --full --exact 'egressctl daemon.*'
}

# bats test_tags=race
@test "twenty commands that race to start the daemon all get the same one" {
    local pids=()

    for i in {1..20}; do
        make_cgroup "job$i"
    done
    for i in {1..20}; do
        spawn egressctl attach --cgroup "/sys/fs/cgroup/test/job$i" >/dev/null
        pids+=("$SPAWNED")
    done
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    is_alone() { [[ $(daemons) == "$(daemon_pid)" ]]; }
    wait_until is_alone
    run_egressctl list --json
    assert_json 'length == 20'
    assert_equal "$(events | jq -sc 'map(.seq)')" "$(jq -nc '[range(1; 21)]')"
    assert [ ! -s "$EGRESSCTL_DIR/daemon.log" ]
}

@test "a daemon in the foreground is the only one, and --stop ends it" {
    spawn egressctl daemon
    wait_until test -S "$EGRESSCTL_DIR/api.sock"
    run_egressctl list
    assert_equal "$(daemon_pid)" "$SPAWNED"
    run_egressctl 1 daemon
    assert_stderr --partial 'already running'

    run_egressctl daemon --stop
    not is_running "$SPAWNED"
    wait "$SPAWNED"
    run_egressctl daemon --stop
    assert_stderr --partial 'no daemon is running'
}

@test "enforcement outlives a killed daemon, and the next one carries on" {
    make_cgroup job
    attach_cgroup job --allow allowed.test --allow "$OTHER4"
    local -r killed=$(daemon_pid)
    kill_supervisor
    kill -KILL "$killed"
    wait_until not is_running "$killed"

    run_command in_cgroup job sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}"
    far_forget
    run_command 1 in_cgroup job sock open tcp4 connect "$DENIED4" 7
    refute_far_received "dst=$DENIED4"

    run_egressctl events --json
    assert_output --partial "\"address\":\"$DENIED4\""
    assert_equal "$(jq -s 'map(.seq) == [range(1; length + 1)]' <<<"$output")" true
    run_command in_cgroup job curl -sS https://allowed.test/
}

@test "only root outside a sandbox gives orders, or starts the daemon" {
    make_cgroup job
    attach_cgroup job
    run_command 1 as_user egressctl detach job
    assert_stderr --partial 'run it with sudo'
    run_command 1 in_cgroup job egressctl detach job
    assert_stderr --partial 'no orders from inside a sandbox'

    run_egressctl daemon --stop
    run_command 1 in_cgroup job egressctl list
    assert_stderr --partial 'cannot run inside a sandbox'
    wait_until not daemons
    run_egressctl status job
}

@test "EGRESSCTL_DIR holds a whole instance, apart from every other" {
    make_cgroup job
    mkdir -p "$EGRESSCTL_DIR/policies"
    echo "allow $ALLOWED4" >"$EGRESSCTL_DIR/policies/team.policy"
    attach_cgroup job --policy team
    assert_output --partial 'with 1 rule'
    run_command ls "$EGRESSCTL_DIR"/{api.sock,daemon.pid,events.jsonl,state,pins/maps}
    for path in /run/egressctl /var/log/egressctl /sys/fs/bpf/egressctl; do
        assert [ ! -e "$path" ]
    done

    chmod 755 .
    SECOND=$WORK/a/new/directory
    EGRESSCTL_DIR=a/new/directory run_egressctl list --json
    assert_output '[]'
    EGRESSCTL_DIR=$SECOND run_egressctl 1 attach --cgroup "$CGROUP"
    assert_stderr --partial 'of another instance'
}

@test "without EGRESSCTL_DIR, files go in the usual places" {
    SECOND=''
    EGRESSCTL_DIR='' run_egressctl list
    run_command ls /run/egressctl/api.sock /var/log/egressctl/events.jsonl /sys/fs/bpf/egressctl/maps
}
