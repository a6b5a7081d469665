# shellcheck shell=bash disable=SC2034,SC2154  # Shares variables with the lab and the tests.
# What an old release leaves running, and the checks that hold both before and after the upgrade.

# Four sandboxes of different kinds have the same policy and the same history. `locked` is a fifth.
KINDS=(host box guest run)

# Open, each for one reason.
GRANTED=203.0.113.30 TIMED=203.0.113.31 APPROVED=203.0.113.32 OWN_ZONE=203.0.113.33
# Closed, each for one reason.
WAITING=203.0.113.40 CAPPED=203.0.113.41 OTHER_ZONE=203.0.113.42 OVER_CEILING=203.0.113.43
LOCKED_OUT=203.0.113.44
CLOSED=("$DENIED4" "$DENIED6" "$WAITING" "$CAPPED" "$OTHER_ZONE" "$OVER_CEILING")

write_policies() {
    cat >old.policy <<END
allow allowed.test tcp 7 shared
allow allowed.test tcp 443,8443 tls shared
allow $OTHER4 tcp 7,443 shared
allow $CAPPED udp 7 upload 1K shared
allow $OWN_ZONE tcp 7 zone own
allow $OTHER_ZONE tcp 7 zone other
allow $OVER_CEILING tcp 7 shared
ask *.asked.test tcp 7 shared
END
    printf '%s\n' 'allow @internet' 'allow .allowed.test' 'allow *.asked.test tcp 7' \
        'allow allowed.test tcp 7,443,8443' "deny $OVER_CEILING" >ceiling.policy
    dns_record approved.asked.test A "$APPROVED"
    dns_record waiting.asked.test A "$WAITING"
}

# place NAME: sets $PLACE to the words that run a command in that sandbox.
place() {
    case $1 in
    host) PLACE=(in_cgroup host) ;;
    run) PLACE=(in_cgroup "../${RUN_CGROUP#/sys/fs/cgroup/}") ;;
    *) PLACE=(in_box "$1") ;;
    esac
}

# inside STATUS NAME COMMAND...
inside() {
    place "$2"
    run_command "$1" "${PLACE[@]}" "${@:3}"
}

# echoes NAME HOST
echoes() {
    inside 0 "$1" sock open tcp4 connect "$2" 7 "${ECHO[@]}"
}

# is_refused NAME ADDRESS: once the traffic has stopped.
is_refused() {
    far_forget
    inside 1 "$1" sock open tcp4 connect "$2" 7
    refute_far_received "dst=$2"
}

# find_request NAME HOST: sets $REQUEST to its id.
find_request() {
    REQUEST=$(egressctl pending --json |
        jq -er --arg sandbox "$1" --arg name "$2" '.[] | select(.sandbox == $sandbox and .name == $name).id')
}

# ask_for NAME HOST: leaves a request whose client has gone.
ask_for() {
    place "$1"
    spawn "${PLACE[@]}" dig +tries=1 "$2" >/dev/null
    wait_until find_request "$1" "$2"
    kill "$SPAWNED"
}

# The command of the `run` makes its own traffic, once it is told to, and ends with status 42.
start_sandboxes() {
    local -r options=(--policy old.policy --ceiling ceiling.policy --for 1h --label made=before)

    make_cgroup host
    attach_cgroup host "${options[@]}"
    make_box box
    attach_box box "${options[@]}"
    FRAME=(eth0 "$(</sys/class/net/box/address)" udp "$BOX4" 4000 "$DENIED4" 7)
    make_box guest
    run_egressctl attach --interface guest --dns-listen "$BOX_HOST4" --name guest "${options[@]}"
    make_box locked
    attach_box locked --allow "$LOCKED_OUT"

    spawn egressctl run --name run --user "$LAB_USER" "${options[@]}" -- sh -c "
        sock mark started await begin &&
        traffic -t allowed.test -w denied.test 10 stop $ALLOWED4 ${CLOSED[*]} >run-command.traffic &&
        sock await finish && exit 42" &>run.log
    RUN_PID=$SPAWNED
    wait_until test -e started
    RUN_CGROUP=$(egressctl status run --json | jq -er .target)
}

# give_history NAME
give_history() {
    run_egressctl renew "$1" --for 2h
    run_egressctl grant "$1" "$GRANTED tcp 7 shared"
    run_egressctl grant "$1" "$TIMED tcp 7 shared" --for 30m
    ask_for "$1" approved.asked.test
    run_egressctl approve "$REQUEST"
    ask_for "$1" waiting.asked.test
    inside 0 "$1" sock lookup allowed.test lookup approved.asked.test \
        open tcp4 connect "$OWN_ZONE" 7 "${ECHO[@]}" \
        open udp4 pad 1024 connect "$CAPPED" 7 "${ECHO[@]}"
}

# start_client LOG NAME COMMAND...
start_client() {
    place "$2"
    spawn "${PLACE[@]}" "${@:3}" >"$2-$1.traffic"
    _clients+=("$SPAWNED")
}

# No client looks a name up, so the addresses that the old release learned must stay open.
start_traffic() {
    local name address

    far_forget
    : >begin
    for name in "${KINDS[@]}"; do
        [[ $name == run ]] ||
            start_client name "$name" traffic -t allowed.test -w denied.test 10 stop "$ALLOWED4" "${CLOSED[@]}"
        start_client address "$name" traffic -t other.test 50 stop "$OTHER4"
        for address in "$GRANTED" "$TIMED" "$APPROVED"; do
            start_client "$address" "$name" traffic 50 stop "$address"
        done
    done
    start_client frames box framesend -u stop "${FRAME[@]}"
    start_client denied locked traffic 10 stop - "$LOCKED_OUT"
    wait_until test -e run-command.traffic
    wait_until _all_clients_say running
}

_all_clients_say() {
    local log

    for log in ./*.traffic; do
        grep -qE "^($1)" "$log" || return
    done
}

# Prints the packets that should never arrive: to a closed address, or to the wrong name's port and
# longer than an empty segment.
leaks() {
    local -r IFS='|'

    far_packets "dst=(${CLOSED[*]}|$LOCKED_OUT)|dport=8443 .*length=[0-9]{3,}"
}

# Stops the traffic, and fails if any of it broke or got out.
assert_traffic_was_undisturbed() {
    local client

    : >stop
    wait_until _all_clients_say 'exchanges|frames'
    run grep -vE '^(running|frames|exchanges .* broken 0 )' ./*.traffic
    assert_output ''
    for client in "${_clients[@]}"; do
        wait "$client"
    done
    assert_far_received "dst=$ALLOWED4 dport=443"
    run leaks
    assert_failure 1
}

# With no sandbox, the witness sees each thing that must not get out later.
prove_witness() {
    local address

    make_box bare
    run_command in_box bare traffic -w denied.test 0 . "$ALLOWED4" "${CLOSED[@]}" "$LOCKED_OUT"
    leaks >leaked
    for address in "${CLOSED[@]}" "$LOCKED_OUT" "$ALLOWED4"; do
        assert grep -qw "dst=$address" leaked
    done
    far_forget
    run_command in_box bare framesend eth0 "$(</sys/class/net/bare/address)" udp "$BOX4" 4000 "$DENIED4" 7
    assert leaks
}

# Prints what must be the same after the upgrade. The time that is left of a lease or a grant is not.
describe_sandboxes() {
    local name

    for name in "${KINDS[@]}" locked; do
        egressctl status "$name" --json | jq -S '{name, id, kind, mode, labels, policy, ceiling, layers,
            locked, zone, uploads, grants: [.grants[]?.rule] | sort, learned: [.learned[]?.address] | unique}'
    done
    egressctl pending --json | jq -S 'map({id, sandbox, name, rule}) | sort_by(.id)'
}

# Leaves it all running under traffic, with its description in `sandboxes.old` and the audit trail
# so far in `events.old`.
leave_sandboxes() {
    local name

    write_policies
    prove_witness
    start_sandboxes
    for name in "${KINDS[@]}"; do
        give_history "$name"
    done
    echoes locked "$LOCKED_OUT"
    run_egressctl lockdown locked
    start_traffic
    describe_sandboxes >sandboxes.old
    wait_until compgen -G "$EGRESSCTL_DIR/events.jsonl.*.gz"
    egressctl events --json >events.old
}

_clients=()
