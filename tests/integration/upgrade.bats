#!/usr/bin/env bats
# An old release, built from git history, leaves live sandboxes, and this build is installed over it.
# Both use the default instance, since that is the one which `make install` takes over.

load ../lab/lab
load ../e2e/sockets
load docker
load upgrade/scene

PREFIX=$LAB/prefix

setup_file() {
    OLD_TREE=$("$BATS_TEST_DIRNAME/upgrade/build" \
        "${LAB_RELEASE:-$(tail -n 1 "$BATS_TEST_DIRNAME/upgrade/releases")}")
    export OLD_TREE
    isolate_engine
    ln -sf "$PREFIX/bin/egressctl" /usr/local/bin/
    printf '%s\n' 'rotate-size = 16K' 'keep-files = 0' >/etc/egressctl/daemon.conf
}

setup() {
    lab_setup
    use_default_instance
    PATH=$PREFIX/bin:$PATH
    run_command make --silent -C "$OLD_TREE" install BUILD=build PREFIX="$PREFIX"
}

teardown() {
    local result=0

    if [[ -e /run/docker.pid ]]; then
        engine_teardown docker || result=1
        stop_docker
        rmdir /sys/fs/cgroup/docker
    fi
    [[ ${BATS_TEST_COMPLETED:-} ]] || tail --verbose run.log || true
    timeout "$TIMEOUT" egressctl detach --all >/dev/null 3>&- || result=1
    _end_spawned
    timeout "$TIMEOUT" egressctl daemon --stop >/dev/null 3>&- || result=1
    lab_teardown || result=1
    rm -rf "$PREFIX" /run/egressctl /sys/fs/bpf/egressctl
    return "$result"
}

daemon_pid() {
    cat /run/egressctl/daemon.pid
}

# upgrade [VARIABLE=VALUE...]: as docs/install.md says.
upgrade() {
    OLD_DAEMON=$(daemon_pid)
    TIMEOUT=$((TIMEOUT * 6)) run_command make --silent -C "$REPO" install BUILD="${BUILD#"$REPO/"}" \
        PREFIX="$PREFIX" "$@"
}

assert_daemon_is_new() {
    not is_running "$OLD_DAEMON" || fail 'the old daemon still runs'
    is_running "$(daemon_pid)" || fail 'no daemon runs'
    [[ $(readlink "/proc/$(daemon_pid)/exe") != *'(deleted)' ]] || fail 'the daemon is of the old release'
}

# Prints the processes of this lab whose program the upgrade replaced.
old_processes() {
    local pid

    find /sys/fs/cgroup -name cgroup.procs -exec cat {} + 2>/dev/null | while read -r pid; do
        [[ $(readlink "/proc/$pid/exe") != "$PREFIX"/*'(deleted)' ]] || echo "$pid"
    done | grep .
}

assert_sandboxes_are_kept() {
    local name

    describe_sandboxes | diff sandboxes.old -
    for name in "${KINDS[@]}"; do
        inside 0 "$name" curl -sS -4 https://allowed.test/
        assert_output 'hello from allowed.test'
    done
}

# It starts with all that the old release could read, and has every number once.
assert_trail_is_whole() {
    egressctl events --json >events.new 2>complaints
    assert_equal "$(<complaints)" ''
    cmp --bytes="$(wc -c <events.old)" events.old events.new
    assert jq -se 'map(.seq) == [range(1; length + 1)]' events.new
}

# has_event FILTER: in any file of the trail.
has_event() {
    egressctl events --json | jq -se "any(($1)?)" >/dev/null
}

is_listed() {
    egressctl list --json | jq -e --arg name "$1" 'any(.name == $name)' >/dev/null
}

@test "nothing opens, breaks or resets, and the old audit trail reads whole" {
    leave_sandboxes
    upgrade
    assert_daemon_is_new
    assert_sandboxes_are_kept
    inside 0 box tc filter show dev eth0 egress
    assert_output --partial egress_stamp
    for name in "${KINDS[@]}"; do
        run_egressctl status "$name" --json
        assert_json '.lease > 6600 and .lease <= 7200'
        assert_json "[.grants[] | select(.expires_in).rule] == [\"$TIMED tcp 7 shared\"]"
        assert_json 'all(.grants[].expires_in | values; . > 1200 and . <= 1800)'
    done

    # What the new daemon stored must hold as well.
    run_egressctl daemon --stop
    assert_sandboxes_are_kept
    assert_traffic_was_undisturbed
    not far_queries name=waiting.asked.test

    run_egressctl lockdown box
    wait_until has_event '.type == "lockdown" and .sandbox == "box"'
    assert_trail_is_whole
    run_egressctl events
    assert_line --index 0 --partial 'host: attach'
}

@test "approve, revoke, reload, unlock and detach work on the old release's sandboxes" {
    leave_sandboxes
    upgrade
    assert_traffic_was_undisturbed
    { grep -v "$OTHER4" old.policy && echo "allow $DENIED4 tcp 7 shared"; } >new.policy

    for name in "${KINDS[@]}"; do
        find_request "$name" waiting.asked.test
        run_egressctl approve "$REQUEST"
        echoes "$name" waiting.asked.test

        place "$name"
        start_paused "${PLACE[@]}" sock open tcp4 connect "$GRANTED" 7 "${ECHO[@]}" "${PAUSE[@]}" "${ECHO[@]}"
        run_egressctl revoke "$name" "$GRANTED tcp 7 shared"
        resume 1
        is_refused "$name" "$GRANTED"
        run_egressctl revoke "$name" 'approved.asked.test tcp 7 shared'
        is_refused "$name" "$APPROVED"

        run_egressctl reload "$name" --policy new.policy --yes
        echoes "$name" "$DENIED4"
        echoes "$name" "$TIMED"
        for address in "$OTHER4" "$OTHER_ZONE" "$OVER_CEILING"; do
            is_refused "$name" "$address"
        done
        inside '?' "$name" sock open udp4 connect "$CAPPED" 7 send more
        refute_far_received "dst=$CAPPED"
    done

    # With no options, a reload reads the files that the old release was given.
    is_refused locked "$LOCKED_OUT"
    run_egressctl reload locked
    is_refused locked "$LOCKED_OUT"
    run_egressctl unlock locked
    echoes locked "$LOCKED_OUT"

    for name in host box guest; do
        run_egressctl detach "$name"
        echoes "$name" "$OVER_CEILING"
    done
    far_forget
    inside 0 box framesend "${FRAME[@]}"
    assert_far_received "dst=$DENIED4"
    run_egressctl detach run
    wait_until not is_running "$RUN_PID"
    assert_daemon_is_new
}

@test "the old run's command runs to its end, with its exit status, and leaves nothing of the old release" {
    leave_sandboxes
    upgrade
    daemon=$(daemon_pid)
    assert_traffic_was_undisturbed
    assert old_processes

    : >finish
    wait_until not is_running "$RUN_PID"
    wait "$RUN_PID" || result=$?
    assert_equal "${result:-0}" 42
    wait_until not is_listed run
    wait_until test ! -e "$RUN_CGROUP"
    wait_until not old_processes
    assert_equal "$(daemon_pid)" "$daemon"
    wait_until has_event '.type == "detach" and .sandbox == "run"'
    assert_trail_is_whole
}

@test "a new command that finds the old daemon running replaces it" {
    leave_sandboxes
    # With a DESTDIR, the files are replaced and nothing is told.
    upgrade DESTDIR=/
    assert is_running "$OLD_DAEMON"

    run_egressctl list
    assert_daemon_is_new
    assert_sandboxes_are_kept
    assert_traffic_was_undisturbed
    assert_trail_is_whole
}

@test "a new command locks down the old release's sandbox when no daemon can start" {
    make_cgroup host
    attach_cgroup host --allow "$OTHER4 tcp 7"
    echoes host "$OTHER4"
    upgrade DESTDIR=/
    kill_supervisor
    kill -KILL "$OLD_DAEMON"
    wait_until not is_running "$OLD_DAEMON"
    rm -f /run/egressctl/api.sock
    mkdir /run/egressctl/api.sock

    run_egressctl '?' lockdown host
    rmdir /run/egressctl/api.sock
    assert_stderr --partial 'in force, and the daemon will record it'
    is_refused host "$OTHER4"
}

# fetch STATUS CONTAINER HOST
fetch() {
    run_command "$1" docker exec "$2" wget -qO- "http://$3/"
}

@test "containers that were stopped are enforced at their next start, with their lockdown" {
    dns_record example.com A "$ALLOWED4"
    start_docker
    docker run -d --name attached busybox sleep 1d
    run_command docker exec attached "${FIRST_ACT[@]}"
    assert_far_received "dst=$DENIED4"
    run_egressctl attach --docker attached --policy agents
    run_egressctl grant attached 'other.test tcp 80'
    wrapped=$(docker run -d --runtime egressctl busybox sleep 1d | cut -c 1-12)
    for name in attached "$wrapped"; do
        fetch 0 "$name" example.com
        run_egressctl lockdown "$name"
        docker stop -t 0 "$name"
        wait_until not is_listed "$name"
    done

    upgrade
    assert_daemon_is_new
    for name in attached "$wrapped"; do
        docker start "$name"
        wait_until is_listed "$name"
        far_forget
        fetch 1 "$name" example.com
        refute_far_received
        wait_until has_event ".sandbox == \"$name\" and .reason == \"lockdown\""

        run_egressctl unlock "$name"
        fetch 0 "$name" example.com
        run_command 1 docker exec "$name" "${FIRST_ACT[@]}"
        refute_far_received "dst=$DENIED4"
    done
    fetch 0 attached other.test

    # The old release's note of the lockdown must not come back.
    docker restart -t 0 "$wrapped"
    fetch 0 "$wrapped" example.com
}
