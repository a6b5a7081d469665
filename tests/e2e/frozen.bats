#!/usr/bin/env bats
# What must not wait for the daemon or its disk: a lockdown, a revoke, and the end of a `run`.

load controls
load freeze
load run

# The policy allows $ALLOWED4, and a grant $OTHER4, to which a connection is open.
start_with_grant() {
    attach_policy "allow $ALLOWED4 tcp 7" -- --label team=a
    run_egressctl grant job "$OTHER4 tcp 7"
    start_paused in_cgroup job sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}" "${PAUSE[@]}" \
        try send secret
}

assert_open_connection_is_mute() {
    far_forget
    resume 0
    refute_far_received "dst=$OTHER4"
}

assert_logged_once() {
    assert_event "$1"
    assert_equal "$(events "$1" | wc -l)" 1
}

assert_both_are_recorded() {
    assert_logged_once '.type == "lockdown" and .sandbox == "job"'
    assert_logged_once ".type == \"revoke\" and .grant == \"$OTHER4 tcp 7\""
    run_egressctl status job --json
    assert_json '.locked and .grants == []'
    run_egressctl unlock job
    echoes "$ALLOWED4"
    is_refused "$OTHER4"
}

# revoke_then_lock_down ARGUMENT...: those of `lockdown`. Leaves each one's notices in `notices`.
revoke_then_lock_down() {
    run_egressctl revoke job "$OTHER4 tcp 7"
    assert_output --partial "job: revoked $OTHER4 tcp 7"
    echo "$stderr" >notices
    assert_open_connection_is_mute
    is_refused "$OTHER4"
    echoes "$ALLOWED4"

    run_egressctl lockdown --json "$@"
    assert_json 'map(del(.id)) == [{name: "job", locked: true, changed: true}]'
    echo "$stderr" >>notices
    is_refused "$ALLOWED4"
}

@test "revoke and lockdown work with the daemon frozen, which records them later" {
    start_with_grant
    freeze
    revoke_then_lock_down --label team=a
    assert_equal "$(grep -c 'in force, and the daemon will record it' notices)" 2
    thaw
    assert_both_are_recorded
}

@test "revoke and lockdown work when no daemon can start" {
    start_with_grant
    kill_daemon
    rm "$EGRESSCTL_DIR/api.sock"
    mkdir "$EGRESSCTL_DIR/api.sock"
    revoke_then_lock_down job
    assert_equal "$(grep -c 'in force, and the daemon will record it' notices)" 2
    run_egressctl 1 lockdown other
    assert_stderr --partial 'cannot start the daemon'

    rmdir "$EGRESSCTL_DIR/api.sock"
    run_egressctl list
    assert_both_are_recorded
}

@test "revoke and lockdown work on a full disk, and outlast a restart there" {
    umount "$EGRESSCTL_DIR/pins"
    mount -t tmpfs -o size=256k,mode=755 small "$EGRESSCTL_DIR"
    _lend_pins
    start_with_grant
    not cp /dev/zero "$EGRESSCTL_DIR/filler"
    revoke_then_lock_down job

    restart_daemon
    is_refused "$ALLOWED4"
    run_egressctl status job --json
    assert_json '.locked and .grants == []'
    rm "$EGRESSCTL_DIR/filler"
    assert_event '.type == "lockdown"'
    assert_event '.type == "revoke"'
    run_egressctl unlock job
    echoes "$ALLOWED4"
    is_refused "$OTHER4"
}

# start_runs SCRIPT: one `run` for each signal, as root and through sudo. SCRIPT gets its name as $0.
start_runs() {
    local signal

    RUNS=()
    for signal in TERM INT HUP; do
        spawn env --default-signal "${BY_ROOT[@]}" -- sh -c "$1" "root-$signal" >>out 2>>err
        RUNS+=("$signal $SPAWNED")
        spawn env --default-signal "${BY_USER[@]}" -- sh -c "$1" "user-$signal" >>out 2>>err
        RUNS+=("$signal $SPAWNED")
    done
}

count_is() {
    (($(compgen -G "$2" | wc -l) == $1))
}

run_cgroups_are() {
    (($(find /sys/fs/cgroup -name 'egressctl-run-*' | wc -l) == $1))
}

assert_runs_obey_their_signals() {
    local each

    for each in "${RUNS[@]}"; do
        kill "-${each% *}" "${each#* }"
    done
    for each in "${RUNS[@]}"; do
        SPAWNED=${each#* } assert_ends $((128 + $(kill -l "${each% *}")))
    done
    run_cgroups_are 0
    thaw
    wait_until no_sandbox_is_left
}

# shellcheck disable=SC2016  # The scripts' own $0.
@test "with the daemon frozen, run obeys a signal at its start, and its command never runs" {
    run_command "${BY_USER[@]}" -- touch control
    freeze
    start_runs ': >"$0.ran"'
    wait_until run_cgroups_are 6
    assert_runs_obey_their_signals
    [[ -e control ]] && count_is 0 '*.ran'
}

# shellcheck disable=SC2016
@test "with the daemon frozen, run obeys a signal in mid-run, and a refusal holds up nothing" {
    spawn unixpeer serve stream outside >visits
    wait_until grep -q ready visits
    chmod 777 outside
    run_command as_user socat -u /dev/null UNIX-CONNECT:outside
    mkfifo -m 666 go
    start_runs 'sleep 600 & exec 9<>go; : >"$0.ready"; read -r _ <&9
        for i in 1 2 3; do socat -u /dev/null UNIX-CONNECT:outside 2>/dev/null && exit; done
        : >"$0.refused"; exec sleep 600'
    wait_until count_is 6 '*.ready'
    freeze
    seq 6 >go
    wait_until count_is 6 '*.refused'
    assert_runs_obey_their_signals
}

is_emptied() {
    ! find /sys/fs/cgroup -path '*/egressctl-run-*/cgroup.procs' -exec cat {} + | grep -q .
}

# shellcheck disable=SC2016
@test "with the daemon frozen, run obeys a signal after its command has ended" {
    mkfifo -m 666 go
    start_runs 'exec 9<>go; : >"$0.ready"; read -r _ <&9'
    wait_until count_is 6 '*.ready'
    freeze
    seq 6 >go
    wait_until is_emptied
    assert_runs_obey_their_signals
}

@test "a refusal that no daemon heard of still counts for --fail-on-deny" {
    spawn unixpeer serve stream outside >visits
    wait_until grep -q ready visits
    chmod 777 outside
    start_script 'ready; await go; socat -u /dev/null UNIX-CONNECT:outside; : >refused; await end' \
        "${BY_ROOT[@]}" --fail-on-deny
    freeze
    : >go
    wait_until test -e refused
    # The report dies in the daemon's socket.
    unset _frozen
    kill_daemon
    : >end
    assert_ends 123
    refute_event '.reason == "unix-socket"'
}

# Leaves a request unread in the frozen daemon's socket, from a client that still waits.
queue() {
    "$@" >>queued 2>&1 3>&- &
    _queued+=($!)
    wait_until has_queued "${#_queued[@]}"
}

has_queued() {
    (($(ss -Hxp state established | awk '$3 > 0 && /"(egressctl|curl)"/' | wc -l) >= $1))
}

@test "a request that waited in a frozen daemon does not undo a later lockdown or revoke" {
    local -a _queued=()

    start_with_grant
    run_egressctl lockdown job
    freeze
    queue egressctl unlock job
    queue curl -sS --unix-socket "$EGRESSCTL_DIR/api.sock" -X POST http://localhost/v1/sandboxes/job/unlock
    queue egressctl grant job "$OTHER4 tcp 7" --for 1h
    run_egressctl revoke job "$OTHER4 tcp 7"
    run_egressctl lockdown job
    thaw
    wait "${_queued[@]}" || true
    assert_equal "$(grep -c 'came while this request waited' queued)" 3
    is_refused "$ALLOWED4"

    api 200 POST sandboxes/job/unlock
    echoes "$ALLOWED4"
    is_refused "$OTHER4"
    run_egressctl grant job "$OTHER4 tcp 7"
    echoes "$OTHER4"
}
