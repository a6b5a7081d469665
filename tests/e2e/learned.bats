#!/usr/bin/env bats
# The addresses that a name rule opens: whose they are, and how long they last.
# shellcheck disable=SC2016  # Scripts in single quotes are for the sandboxed shell.

load ../lab/lab
load ../lab/warm
load sockets

# start_daemon FLOOR_SECONDS QUOTA
start_daemon() {
    mkdir -p "$EGRESSCTL_DIR"
    printf 'address-floor = %ss\naddress-quota = %s\n' "$1" "$2" >"$EGRESSCTL_DIR/daemon.conf"
    spawn egressctl daemon
    wait_until test -s "$EGRESSCTL_DIR/daemon.pid"
}

# Expiry is a reading of the kernel's clock, and to probe an address would renew it.
start_clock() {
    _expiry=$(($(centiseconds) + $1 * 100 + 1))
}

centiseconds() {
    local uptime

    read -r uptime _ </proc/uptime
    echo "$((10#${uptime/./}))"
}

clock_ran_out() {
    (($(centiseconds) > _expiry))
}

# reach STATUS ADDRESS: a new connection from the cgroup `job`, with no lookup.
reach() {
    run_command "$1" in_cgroup job sock open tcp4 connect "$2" 7 "${ECHO[@]}"
}

@test "a name's address is closed until the sandbox looks the name up" {
    assert_blocked "$(about no-rule connect tcp "$ALLOWED4" 7)" --allow 'allowed.test tcp 7' -- \
        sock open tcp4 connect "$ALLOWED4" 7
    sandboxed 0 --allow 'allowed.test tcp 7' -- sock lookup allowed.test \
        open tcp4 connect "$ALLOWED4" 7 open tcp6 connect "$ALLOWED6" 7
}

@test "an address opens on the ports of the name that was looked up, and no other name's" {
    dns_record twin.test A "$ALLOWED4"
    local -r rules=(--allow 'allowed.test tcp 7' --allow 'twin.test tcp 7000')

    assert_blocked "$(about no-rule connect tcp "$ALLOWED4" 7000)" --far dport=7000 "${rules[@]}" \
        -- sock lookup allowed.test open tcp4 connect "$ALLOWED4" 7000
    sandboxed 0 "${rules[@]}" -- sock lookup allowed.test lookup twin.test \
        open tcp4 connect "$ALLOWED4" 7 open tcp4 connect "$ALLOWED4" 7000
}

@test "an address that another sandbox with the same policy learned stays closed" {
    make_cgroup job
    attach_cgroup job --allow 'allowed.test tcp 7'
    run_command in_cgroup job sock lookup allowed.test
    reach 0 "$ALLOWED4"

    assert_blocked "$(about no-rule connect tcp "$ALLOWED4" 7)" --allow 'allowed.test tcp 7' -- \
        sock open tcp4 connect "$ALLOWED4" 7
}

@test "a new sandbox on the same cgroup inherits no address" {
    make_cgroup job
    attach_cgroup job --allow 'allowed.test tcp 7'
    run_command in_cgroup job sock lookup allowed.test
    run_egressctl detach job

    assert_blocked "$(about no-rule connect tcp "$ALLOWED4" 7)" --cgroup job \
        --allow 'allowed.test tcp 7' -- sock open tcp4 connect "$ALLOWED4" 7
}

@test "an answer from a resolver of the sandbox's own choosing opens nothing" {
    dns_record mine.test A "$DENIED4"
    dns_mode "@$DNS4" refused
    make_cgroup job
    spawn in_cgroup job python3 "$REPO/tests/lab/farside/nameserver.py" "$LAB/far" 127.0.0.1 5300
    wait_for_port tcp 5300
    wait_for_port udp 5300

    assert_blocked "$(about no-rule connect tcp "$DENIED4" 7)" --cgroup job \
        --allow 'mine.test tcp 7' -- \
        sh -c 'sock open tcp4 connect "$(dig +short -p 5300 @127.0.0.1 mine.test)" 7'
}

@test "a client reconnects from its own cache after the TTL" {
    dns_record brief.test A "$ALLOWED4" 0
    make_cgroup job
    attach_cgroup job --allow 'brief.test tcp 7'
    run_command in_cgroup job sock lookup brief.test
    start_clock 1
    wait_until clock_ran_out
    reach 0 "$ALLOWED4"
}

@test "past the floor, an unused address closes; a long TTL and an open connection do not" {
    dns_record brief.test A "$ALLOWED4" 0
    dns_record lasting.test A "$OTHER4" 600
    start_daemon 1 4096
    make_cgroup job
    attach_cgroup job --allow '*.test tcp 7' --allow "$DENIED6"
    start_paused in_cgroup job sock lookup lasting.test \
        open tcp4 connect brief.test 7 "${ECHO[@]}" "${PAUSE[@]}" send after recv
    dns_record unused.test A "$DENIED4" 0
    run_command in_cgroup job sock lookup unused.test
    start_clock 1
    wait_until clock_ran_out

    far_forget
    reach 1 "$DENIED4"
    refute_far_received "dst=$DENIED4"
    assert_denial "$(about expired-address connect tcp "$DENIED4" 7)"
    reach 0 "$OTHER4"

    # A reload makes the kernel judge the open connection again.
    run_egressctl reload job --allow '*.test tcp 7'
    resume 0
    assert_line 'got after'

    run_command in_cgroup job sock open tcp4 connect unused.test 7 "${ECHO[@]}"
}

use_until_clock_runs_out() {
    until clock_ran_out; do
        in_cgroup job sock open udp4 sendto "$1" 7 hello recv >/dev/null || return
        sleep 0.1
    done
}

@test "use renews an address" {
    dns_record pair.test A "$ALLOWED4" 0
    dns_record pair.test A "$OTHER4" 0
    start_daemon 2 4096
    make_cgroup job
    attach_cgroup job --allow 'pair.test tcp 7' --allow 'pair.test udp 7'
    run_command in_cgroup job sock lookup pair.test
    start_clock 2
    use_until_clock_runs_out "$ALLOWED4"

    reach 0 "$ALLOWED4"
    reach 1 "$OTHER4"
}

# rotate_through COUNT: pool.test gives the next of 198.51.100.101 and up at each lookup.
rotate_through() {
    for ((i = 1; i <= $1; i++)); do
        dns_record pool.test A "198.51.100.$((100 + i))" 0
    done
    dns_mode pool.test rotate
}

# look_up COUNT: leaves the addresses in $lines.
look_up() {
    local steps=()

    for ((i = 0; i < $1; i++)); do
        steps+=(lookup pool.test)
    done
    run_command in_cgroup job sock "${steps[@]}"
}

@test "a name that rotates through hundreds of addresses keeps them all" {
    local steps=()

    for i in {1..200}; do
        dns_record pool.test A "10.20.1.$i" 0
    done
    dns_mode pool.test rotate
    make_cgroup job
    attach_cgroup job --allow 'pool.test udp 7 private'
    look_up 200
    assert_equal "$(sort -u <<<"$output" | wc -l)" 200

    for i in {1..200}; do
        steps+=(sendto "10.20.1.$i" 7 hello)
    done
    run_command in_cgroup job sock open udp4 "${steps[@]}"
}

has_learned() {
    egressctl status job --json 3>&- | jq -e --arg what "$1" \
        'any(.learned[]; .address == $what or .name == $what)' >/dev/null
}

@test "at the quota, the least recently used address goes" {
    rotate_through 5
    start_daemon 3600 4
    make_cgroup job
    attach_cgroup job --allow 'pool.test tcp 7'
    look_up 4
    local -r first=${lines[0]} second=${lines[1]} third=${lines[2]}
    reach 0 "$first"

    look_up 1
    reach 0 "$output"
    reach 0 "$first"
    reach 0 "$third"
    wait_until not has_learned "$second"
    reach 0 "$first"
    far_forget
    reach 1 "$second"
    refute_far_received
    assert_denial ".address == \"$second\""
}

@test "at the quota, an answer that closes a port outlasts those that close none" {
    rotate_through 8
    start_daemon 3600 4
    make_cgroup job
    attach_cgroup job --allow @internet --deny 'denied.test tcp 7'
    run_command in_cgroup job getent ahostsv4 denied.test
    reach 1 "$DENIED4"

    look_up 8
    wait_until not has_learned "${lines[0]}"
    far_forget
    reach 1 "$DENIED4"
    refute_far_received
    assert_denial '.reason == "deny-rule" and .name == "denied.test"'
}

@test "an address with an open connection is never evicted" {
    rotate_through 40
    dns_record kept.test A "$ALLOWED4" 0
    start_daemon 3600 4
    make_cgroup job
    attach_cgroup job --allow '*.test tcp 7' --allow "$DENIED6"
    start_paused in_cgroup job \
        sock open tcp4 connect kept.test 7 "${ECHO[@]}" "${PAUSE[@]}" send after recv

    look_up 40
    local -r first=${lines[0]} last=${lines[39]}
    wait_until not has_learned "$first"
    reach 1 "$first"
    reach 0 "$last"
    reach 0 "$ALLOWED4"
    run_egressctl reload job --allow '*.test tcp 7'
    resume 0
    assert_line 'got after'
}

@test "every fresh answer works, however far past the quota" {
    local steps=()

    rotate_through 40
    start_daemon 3600 4
    make_cgroup job
    attach_cgroup job --allow 'pool.test udp 7'
    # Each is used after the next four have been learned.
    for i in {1..40}; do
        steps+=(lookup pool.test)
        ((i <= 4)) || steps+=(sendto "198.51.100.$((96 + i))" 7 hello)
    done
    run_command in_cgroup job sock open udp4 "${steps[@]}"
}

@test "the name that an open connection gave outlasts the other names of its address" {
    dns_record '*.crowd.test' A "$ALLOWED4"
    start_daemon 3600 4
    make_cgroup job
    attach_cgroup job --allow allowed.test --allow '*.crowd.test'
    start_paused in_cgroup job python3 -c '
import http.client, os, socket, time
link = http.client.HTTPSConnection("allowed.test", source_address=("0.0.0.0", 0))
link.connect()
for i in range(20):
    socket.gethostbyname(f"n{i}.crowd.test")
open("paused", "w").close()
while not os.path.exists("resumed"):
    time.sleep(0.01)
link.request("GET", "/")
print(link.getresponse().read().decode())'
    wait_until not has_learned n0.crowd.test
    run_egressctl grant job "$DENIED4"
    resume 0
    assert_output --partial 'hello from allowed.test'
}

@test "one sandbox's churn evicts nothing of another's" {
    rotate_through 20
    start_daemon 3600 4
    make_cgroup job
    make_cgroup calm
    attach_cgroup job --allow 'pool.test tcp 7'
    attach_cgroup calm --allow 'allowed.test tcp 7'
    run_command in_cgroup calm sock lookup allowed.test

    look_up 20
    run_command in_cgroup calm sock open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}"
}
