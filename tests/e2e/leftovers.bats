#!/usr/bin/env bats
# What is left after a sandbox's cgroup or network namespace goes: nothing.

load ../lab/lab
load sockets
load faults

RULES=(--allow 'allowed.test tcp 7' --allow "$OTHER4 udp 7")

setup() {
    lab_setup
    run_egressctl list
    note_holdings
}

# No command waits for the worker to start, or for the daemon to close its end of the connection.
note_holdings() {
    local -r daemon=$(daemon_pid)

    wait_until is_asleep "$daemon"
    wait_until is_asleep "$(pgrep --parent "$daemon")"
    before=$(holdings)
}

is_asleep() {
    [[ $(cut -d ' ' -f 3 /proc/"$1"/task/*/stat | sort -u) == S ]]
}

# use PREFIX...: leaves an entry in each map that traffic writes to.
use() {
    local map

    run_command "$@" sock lookup allowed.test open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}" \
        open udp4 sendto "$OTHER4" 7 hello recv
    for map in names learned flows seen; do
        (($(entries "$map") > 0))
    done
}

assert_nothing_is_left() {
    wait_until holdings_are "$before" || fail "$(<holdings.diff)"
}

has_link() {
    [[ -e /sys/class/net/$1 ]]
}

has_resolver() {
    egressctl status --json "$1" | jq -e '.layers | index("dns")' >/dev/null
}

@test "a removed cgroup leaves nothing, and takes nothing of its neighbour's" {
    make_cgroup calm
    attach_cgroup calm "${RULES[@]}"
    use in_cgroup calm
    note_holdings

    make_cgroup job
    attach_cgroup job "${RULES[@]}" --allow "$DENIED6 tcp 7000-7003"
    use in_cgroup job
    rmdir "$CGROUP"
    assert_event '.type == "detach" and .sandbox == "job"'
    assert_nothing_is_left
}

@test "a box that is removed while the daemon is dead leaves nothing after the next start" {
    make_box job
    attach_box job "${RULES[@]}"
    use in_box job
    kill_daemon
    rmdir "$CGROUP"
    umount "$NETNS"
    wait_until not has_link job

    run_egressctl list --json
    refute_output --partial job
    assert_event '.type == "detach" and .sandbox == "job"'
    assert_nothing_is_left
}

@test "detach leaves no program, filter or port in a box that stays" {
    make_box job
    attach_box job "${RULES[@]}"
    use in_box job
    run_egressctl detach job
    assert_nothing_is_left

    run_command bpftool cgroup show "$CGROUP"
    refute_output --partial egress_
    for direction in ingress egress; do
        run_command in_box job tc filter show dev lo "$direction"
        assert_output ''
    done
    run_command in_box job ss --no-header --listening --tcp --udp
    assert_output ''
}

@test "a namespace goes with its last user, and the cgroup stays closed" {
    make_box job
    attach_box job "${RULES[@]}"
    use in_box job
    umount "$NETNS"
    wait_until not has_link job
    not has_resolver job
    wait_until has_no_entries veths

    far_forget
    run_command 1 in_cgroup job sock open tcp4 connect "$DENIED4" 7
    refute_far_received "dst=$DENIED4"
    assert_denial "$(about no-rule connect tcp "$DENIED4" 7)"
    rmdir "$CGROUP"
    assert_nothing_is_left
}

has_no_entries() {
    (($(entries "$1") == 0))
}

@test "a namespace keeps its resolver while a mount or any process holds it" {
    local name

    # Found through a process that then exits, so that only the mount is left.
    make_box mounted
    spawn in_box mounted sock mark entered await never
    wait_until test -e entered
    attach_cgroup mounted "${RULES[@]}"
    kill "$SPAWNED"
    wait_until not is_running "$SPAWNED"

    make_box held
    attach_box held "${RULES[@]}"
    spawn nsenter --net="$NETNS" sock mark holding await never
    local -r holder=$SPAWNED
    wait_until test -e holding
    umount "$NETNS"

    make_box empty
    attach_box empty "${RULES[@]}"

    # When this one goes, the daemon has looked at the others.
    make_box gone
    attach_box gone
    umount "$NETNS"
    wait_until not has_link gone

    for name in mounted held empty; do
        has_resolver "$name"
    done
    use in_box empty
    use in_cgroup held nsenter --net="/proc/$holder/ns/net"
}

@test "a namespace with a user that the daemon cannot see stays guarded, and is joined again" {
    local netns

    make_box job
    attach_box job "${RULES[@]}"
    exec {netns}<"$NETNS"
    umount --lazy "$NETNS"
    wait_until not has_resolver job
    assert_equal "$(entries veths)" 1
    run_command nsenter --net="/proc/$BASHPID/fd/$netns" tc filter show dev lo ingress
    assert_output --partial egress_loopback

    spawn in_cgroup job nsenter --net="/proc/$BASHPID/fd/$netns" sock await never
    wait_until has_resolver job
    use in_cgroup job nsenter --net="/proc/$SPAWNED/ns/net"
}

@test "many attaches, reloads and runs leave one daemon as it began" {
    make_box job
    for i in {1..10}; do
        egressctl attach --cgroup "$CGROUP" --netns "$NETNS" --name job "${RULES[@]}"
        egressctl reload job --allow "$OTHER4 tcp $((7000 + i))"
        egressctl run --quiet "${RULES[@]}" -- sock lookup allowed.test
        egressctl detach job
    done 3>&-
    assert_nothing_is_left
}
