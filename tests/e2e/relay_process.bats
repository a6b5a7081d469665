#!/usr/bin/env bats
# The relay as a process: when it starts, what it may do, and what its death or the daemon's changes.

load relay

is_served_plainly() {
    in_cgroup job curl -sf -o /dev/null http://allowed.test/
}

relay_port() {
    ss --no-header --listening --tcp --numeric --processes -4 |
        grep "pid=$(relay_pid)," | grep -oP '127\.0\.0\.1%lo:\K\d+'
}

@test "it starts at its first need, with a user of its own and nothing else" {
    attach_inspected 'allow read https://allowed.test'
    not relay_pid
    answers 200 https://allowed.test/

    local -r pid=$(relay_pid)
    run_command cat "/proc/$pid/status"
    assert_line --regexp '^Uid:(\s+18941[0-9]{5}){4}$'
    assert_line --regexp '^CapPrm:\s+0+$'
    assert_line --regexp '^Seccomp:\s+2$'
    assert_equal "$(ls -A "/proc/$pid/root/")" ''
    job 1 as_user kill -0 "$pid"
    run_egressctl status job --json
    refute_output --partial 'PRIVATE KEY'

    run_egressctl detach job
    not is_running "$pid"
    assert_equal "$(find /sys/fs/cgroup -name 'egressctl-relay-*')" ''
}

@test "from its cgroup, nothing but the policy's hosts is in reach" {
    attach_inspected 'allow read https://allowed.test' 'allow other.test'
    answers 200 https://allowed.test/

    # As a relay that was taken over would.
    local -r place=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$(echo /sys/fs/cgroup/egressctl-relay-*)")

    run_command "${place[@]}" curl -sSf https://other.test/
    far_forget
    run_command '!' "${place[@]}" curl -sSf "http://$DENIED4/"
    run_command '!' "${place[@]}" curl -sSf --resolve "denied.test:443:$ALLOWED4" https://denied.test/
    run_egressctl lockdown job
    run_command '!' "${place[@]}" curl -sSf --resolve "other.test:443:$OTHER4" https://other.test/
    refute_far_received "dst=$DENIED4"
    not far_requests
}

@test "its port serves no one outside the sandbox, and no one takes its place" {
    attach_policy 'allow http://allowed.test' 'allow @host'
    job 0 curl -sSf http://allowed.test/

    local -r pid=$(relay_pid) port=$(relay_port)
    local -r resolved=(--resolve "allowed.test:80:$ALLOWED4" http://allowed.test/)

    far_forget
    run_command '!' curl -sS --max-time 0.3 -H 'Host: allowed.test' "http://127.0.0.1:$port/"
    job '!' curl -sS -H 'Host: allowed.test' "http://127.0.0.1:$port/"

    kill_daemon
    kill -KILL "$pid"
    wait_until not is_running "$pid"
    job 7 curl -sS "${resolved[@]}"
    spawn python3 -m http.server --bind 127.0.0.1 "$port"
    wait_for_port tcp "$port"
    job '!' curl -sS --max-time 0.3 "${resolved[@]}"
    not far_requests

    run_egressctl list
    assert_event '.reason == "foreign-listener" and .comm == "curl"'
    job 0 curl -sSf "${resolved[@]}"
    assert_output 'hello from allowed.test'
}

@test "it outlives the daemon, and its events wait for the next" {
    local -r resolved=(--resolve "allowed.test:443:$ALLOWED4")

    attach_inspected 'allow read https://allowed.test'
    hold https://allowed.test

    local -r pid=$(relay_pid)
    kill_daemon
    answers 200 "${resolved[@]}" https://allowed.test/bytes/7
    answers 403 "${resolved[@]}" -d data https://allowed.test/meanwhile
    not far_requests method=POST

    assert_equal "$(relay_pid)" "$pid"
    assert_event '.url == "https://allowed.test/bytes/7" and .received_bytes == 7'
    assert_event '.url == "https://allowed.test/meanwhile" and .verdict == "deny"'
    run_egressctl grant job 'POST https://allowed.test/meanwhile'
    answers 200 -d data https://allowed.test/meanwhile
    is_running "$SPAWNED"
    refute_event '.type == "lost"'
}

@test "its successor has the same authority, and a request that died with it is counted as lost" {
    attach_inspected 'allow read https://allowed.test'
    hold https://allowed.test

    local -r pid=$(relay_pid)
    kill -KILL "$pid"
    wait_until not is_running "$SPAWNED"
    wait_until is_served https://allowed.test/
    assert_not_equal "$(relay_pid)" "$pid"
    assert_event '.type == "lost" and .count == 1'
}

@test "past the rate of events, each request is still in the totals" {
    printf 'event-rate = 1\nevent-burst = 10\n' >settings
    install -D settings "$EGRESSCTL_DIR/daemon.conf"
    attach_inspected 'allow GET https://allowed.test/bytes/*'
    job 0 curl -sS --cacert ca.pem -o /dev/null 'https://allowed.test/{bytes,denied}/[1-40]'
    run_egressctl detach job

    local -r logged=$(events '.layer == "http"' | wc -l)
    assert_equal "$(events '.type == "lost"' | jq -s 'map(.count) | add')" $((80 - logged))
    assert_event '.type == "detach" and .totals.denied == 40 and .totals.lost > 0'
    assert_event '.verdict == "deny" and .url == "https://allowed.test/denied/1"'
}

@test "idle connections hold up neither a new one nor another sandbox" {
    attach_inspected 'allow read https://allowed.test'
    spawn in_cgroup job python3 -c "
import signal, socket
address = socket.gethostbyname('allowed.test')
held = [socket.create_connection((address, 443)) for _ in range(900)]
open('ready', 'w')
signal.pause()"
    wait_until test -e ready
    answers 200 https://allowed.test/
    sandboxed 0 --allow 'read https://allowed.test' -- curl -sSf https://allowed.test/
}

@test "a relay whose clients make it hold too much is replaced" {
    attach_policy 'allow http://allowed.test'
    job 0 curl -sSf http://allowed.test/

    local -r pid=$(relay_pid)
    spawn in_cgroup job prlimit --nofile=8192 python3 -c "
import signal, socket
address, held = socket.gethostbyname('allowed.test'), []
for _ in range(8000):
    held.append(socket.create_connection((address, 80)))
    held[-1].sendall(b'GET /' + b'a' * 120000)
signal.pause()" 2>/dev/null
    wait_until not is_running "$pid"
    assert grep -q 'hold over 512 MB' "$EGRESSCTL_DIR/daemon.log"
    kill "$SPAWNED" || true
    wait_until is_served_plainly
}

@test "the relay of a sandbox that ended with no daemon there is removed" {
    attach_inspected 'allow read https://allowed.test'
    answers 200 https://allowed.test/

    local -r pid=$(relay_pid)
    kill_daemon
    rmdir /sys/fs/cgroup/test/job
    run_egressctl list
    wait_until not is_running "$pid"
}

@test "its events are logged even if its namespace was given up with no daemon there" {
    make_box box
    run_egressctl attach --name job --cgroup "$CGROUP" --netns "$NETNS" --allow http://allowed.test
    run_command in_box box curl -sSf http://allowed.test/
    kill_daemon
    run_command in_box box curl -sSf --resolve "allowed.test:80:$ALLOWED4" http://allowed.test/bytes/7
    umount "$NETNS"
    rmdir "$CGROUP"
    run_egressctl list
    assert_event '.url == "http://allowed.test/bytes/7"'
}

@test "it ends with its namespace, also where a new daemon could not listen for lookups" {
    make_box box
    run_egressctl attach --name job --cgroup "$CGROUP" --netns "$NETNS" --allow http://allowed.test
    run_command in_box box curl -sSf http://allowed.test/

    local -r pid=$(relay_pid)
    nsenter --net="$NETNS" ip address flush dev lo
    restart_daemon
    grep -q 'lookups will fail' "$EGRESSCTL_DIR/daemon.log"
    umount "$NETNS"
    wait_until grep -q 'namespace is gone' "$EGRESSCTL_DIR/daemon.log"
    not is_running "$pid"
}
