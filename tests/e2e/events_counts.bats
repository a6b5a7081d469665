#!/usr/bin/env bats
# Folding, the rate limit and lost events: the counts add up to the attempts.

load ../lab/lab
load ../lab/warm
load sockets
load faults
load events

@test "equal denials are folded, add up unasked, and hide no other denial" {
    start_job 'event-rate = 20' 'event-burst = 20'
    run_command in_cgroup job flood "$DENIED4" 7000 2 100000
    run_command 1 in_cgroup job sock open tcp4 connect "$DENIED4" 7

    assert_event '.port == 7 and .count == 1 and (has("last_time") | not)'
    wait_until counted '.port == 7000' 50000
    wait_until counted '.port == 7001' 50000
    assert_event '.count > 1 and .last_time > .time and .comm == "flood"'
    assert_equal "$(trail 'length < 100')" true
    refute_event '.type == "lost"'
    assert_equal "$(entries folds)" 0
}

@test "denials of two processes are never folded together" {
    start_job
    run_command in_cgroup job flood "$DENIED4" 7 1 30
    run_command in_cgroup job as_user flood "$DENIED4" 7 1 50
    assert_equal "$(trail 'map(select(.port)) | group_by(.uid) | map(map(.count) | add)')" '[30,50]'
}

@test "floods on several processors add up while the daemon collects them" {
    local floods=() pid

    start_job
    for _ in 1 2 3; do
        spawn in_cgroup job flood "$DENIED4" 7 1 200000 >/dev/null
        floods+=("$SPAWNED")
    done
    for pid in "${floods[@]}"; do
        while is_running "$pid"; do
            egressctl status job >/dev/null 3>&-
        done
    done
    assert_whole 600000
}

@test "beyond a sandbox's rate denials are counted as lost, and another's are not" {
    start_job 'event-rate = 1' 'event-burst = 10'
    make_cgroup other
    attach_cgroup other
    scan 1000 5000
    scan 7 1 other

    wait_until counted '.sandbox == "job"' 5000
    assert_equal "$(trail 'map(select(.type == "lost").count) | add > 4900')" true
    assert_event '.sandbox == "other" and .port == 7'
    refute_event '.sandbox == "other" and .type == "lost"'

    printf '%s\n' 'event-rate = 100000' 'event-burst = 5000' >"$EGRESSCTL_DIR/daemon.conf"
    kill -HUP "$(daemon_pid)"
    run_egressctl list
    scan 10000 3000
    assert_equal "$(trail 'map(select(.port >= 10000)) | length')" 3000
}

@test "every refused connection of a folded run is ended" {
    start_server tcp4 127.0.0.1 7000
    make_cgroup job
    # A listener from before the attach leaves connections to loopback to the packet hook.
    start_server tcp4 127.0.0.1 7001 in_cgroup job
    attach_cgroup job
    # With the daemon stopped, all but the first fall into one fold.
    kill -STOP "$(daemon_pid)"
    start_paused in_cgroup job python3 -c "
import errno, pathlib, select, socket
clients = [socket.socket() for _ in range(20)]
for client in clients:
    client.setblocking(False)
    client.connect_ex(('127.0.0.1', 7000))
pathlib.Path('paused').touch()
for client in clients:
    select.select([], [client], [])
    print(errno.errorcode[client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)])"
    kill -CONT "$(daemon_pid)"
    resume 0
    assert_equal "$(sort <<<"$output" | uniq -c | xargs)" '20 ECONNABORTED'
    assert_event '.reason == "foreign-listener" and .count >= 19 and (has("source_port") | not)'
}

@test "a flood while no daemon runs is counted in full by the next" {
    start_job
    kill_daemon
    run_command in_cgroup job flood "$DENIED4" 7 1 100000
    assert_whole 100000
    refute_event '.type == "lost"'
}

@test "kill -9 during a flood leaves no gap in seq, and a count of what was in hand" {
    start_job 'event-rate = 1000000' 'event-burst = 10000' 'rotate-size = 256K' 'keep-files = 0'
    for _ in 1 2 3 4; do
        spawn in_cgroup job flood "$DENIED4" 1000 3000 3000 100000 >/dev/null
        kill_daemon
        wait "$SPAWNED"
        run_egressctl list
    done
    # A kill between an event's being counted and its leaving the ring repeats that one.
    assert_equal "$(trail '[map(.seq) == [range(1; length + 1)],
        (map(.count) | add | . >= 12000 and . <= 12004)]')" '[true,true]'
}
