#!/usr/bin/env bats
# A sandbox answers what comes in, and a reply is no way out.

load ../lab/lab
load ../lab/warm
load sockets

@test "TCP and UDP servers in a box answer the outside and the host with no rule" {
    make_box box
    start_server tcp6 :: 9000 in_box box
    start_server udp6 :: 9000 in_box box
    attach_box box
    start_server tcp6 :: 9001 in_box box
    start_server udp6 :: 9001 in_box box

    for port in 9000 9001; do
        for place in in_far env; do
            run_command "$place" sock open tcp4 connect "$BOX4" "$port" "${ECHO[@]}" \
                open tcp6 connect "$BOX6" "$port" "${ECHO[@]}" \
                open udp4 connect "$BOX4" "$port" "${ECHO[@]}" \
                open udp6 pad 9000 connect "$BOX6" "$port" "${ECHO[@]}"
        done
    done
    refute_denials
}

# peers: prints the address of each event of a new peer.
peers() {
    egressctl events --json 3>&- | jq -r 'select(.verdict == "allow" and .reason == "inbound").address'
}

@test "each new peer is one event, whatever its ports, and learn makes no rule of it" {
    make_box box
    attach_box box --allow "$OTHER4" --mode audit
    start_server tcp6 :: 9000 in_box box
    start_server udp6 :: 9000 in_box box

    for _ in 1 2 3; do
        run_command in_box box sock open tcp4 connect 127.0.0.1 9000 "${ECHO[@]}" \
            open udp4 connect "$BOX4" 9000 "${ECHO[@]}" open udp4 sendto "$OTHER4" 7 hello recv
        run_command in_far sock open tcp4 bind "$DENIED4" 0 connect "$BOX4" 9000 "${ECHO[@]}" \
            open udp4 bind "$DENIED4" 0 connect "$BOX4" 9000 "${ECHO[@]}" \
            open udp6 bind "$DENIED6" 0 connect "$BOX6" 9000 "${ECHO[@]}"
    done
    assert_equal "$(peers)" "$DENIED4"$'\n'"$DENIED6"
    run_egressctl events
    assert_line --regexp "allowed sock .*: tcp from $DENIED4 to port 9000, a new peer that may call in$"
    run_egressctl learn
    assert_output --partial "allow $OTHER4 udp 7"
    refute_output --regexp "$DENIED4|$DENIED6"
}

@test "a crowd of new peers keeps to the event rate, and hides no new destination" {
    mkdir -p "$EGRESSCTL_DIR"
    printf '%s\n' 'event-rate = 1' 'event-burst = 5' >"$EGRESSCTL_DIR/daemon.conf"
    make_box box
    attach_box box --allow "$OTHER4"
    start_server udp4 0.0.0.0 9000 in_box box

    local calls=()
    for i in {1..200}; do
        calls+=(open udp4 bind "10.20.1.$i" 0 connect "$BOX4" 9000 "${ECHO[@]}")
    done
    run_command in_far sock "${calls[@]}"
    run_command in_box box sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}"
    assert_event ".verdict == \"allow\" and .address == \"$OTHER4\""
    assert [ "$(peers | wc -l)" -ge 5 ]
    assert [ "$(peers | wc -l)" -lt 100 ]
}

@test "a published port answers" {
    make_box box
    attach_box box
    start_server tcp4 0.0.0.0 9000 in_box box
    start_server udp4 0.0.0.0 9000 in_box box
    nft -f - <<END
table ip publish {
    chain prerouting {
        type nat hook prerouting priority dstnat
        ip daddr $HOST4 meta l4proto { tcp, udp } th dport 8000 dnat to $BOX4:9000
    }
}
END
    run_command in_far sock open tcp4 connect "$HOST4" 8000 "${ECHO[@]}" \
        open udp4 connect "$HOST4" 8000 "${ECHO[@]}"
    refute_denials
}

@test "a connection that came in outlives its listener" {
    make_box box
    attach_box box
    spawn in_box box sock open tcp4 bind 0.0.0.0 9000 listen accept close-listener recv reply late
    wait_for_port tcp 9000 in_box box
    run_command in_far sock open tcp4 connect "$BOX4" 9000 "${ECHO[@]}"
    assert_output 'got late'
}

@test "a UDP server may connect its socket to the client that it answers" {
    make_box box
    attach_box box
    spawn in_box box sock open udp4 bind 0.0.0.0 9000 recv connect "$DENIED4" 4000 send answer
    wait_for_port udp 9000 in_box box
    run_command in_far sock open udp4 bind "$DENIED4" 4000 sendto "$BOX4" 9000 hello recv
    assert_output 'got answer'
}

@test "a datagram that came in opens that flow and nothing else of its sender" {
    make_box box
    attach_box box
    spawn in_box box sock open udp4 bind 0.0.0.0 9000 recv reply answer \
        try sendto "$DENIED4" 7 secret try sendto "$OTHER4" 4000 secret \
        open udp4 try sendto "$DENIED4" 4000 secret \
        open tcp4 bind 0.0.0.0 9000 try connect "$DENIED4" 4000 >server.log
    wait_for_port udp 9000 in_box box

    run_command in_far sock open udp4 bind "$DENIED4" 4000 sendto "$BOX4" 9000 hello recv
    wait_until not is_running "$SPAWNED"
    assert_equal "$(grep -c "$EPERM" server.log)" 4
    assert_equal "$(far_packets | wc -l)" 1
    assert_denial "$(about no-rule connect udp "$DENIED4" 7)"
}

@test "a connection that came in does not let the sandbox call back" {
    make_box box
    attach_box box
    start_server tcp4 0.0.0.0 9000 in_box box
    run_command in_far sock open tcp4 bind "$DENIED4" 4000 connect "$BOX4" 9000 "${ECHO[@]}"

    far_forget
    run_command 1 in_box box sock open tcp4 connect "$DENIED4" 4000
    assert_output "connect: $EPERM"
    refute_far_received
}

@test "the answers to a sandbox's own datagrams do not outlive its rule" {
    make_cgroup job
    attach_cgroup job --allow "$DENIED4"
    start_paused in_cgroup job sock open udp4 sendto "$DENIED4" 7 hello recv "${PAUSE[@]}" \
        sendto "$DENIED4" 7 secret
    run_egressctl reload job --allow "$ALLOWED4"
    far_forget
    resume 1
    refute_far_received
}

@test "nor do the answers to a socket that was connected twice" {
    make_cgroup job
    attach_cgroup job --allow "$DENIED4"
    start_paused in_cgroup job sock open udp4 connect "$OTHER4" 7 connect "$DENIED4" 7 "${ECHO[@]}" \
        "${PAUSE[@]}" send secret
    run_egressctl reload job --allow "$ALLOWED4"
    far_forget
    resume 1
    refute_far_received
}

@test "a flood of flows into one sandbox evicts no other's, and its own are still answered" {
    make_box quiet
    attach_box quiet
    spawn in_box quiet sock open udp4 bind 0.0.0.0 9000 recv mark asked await flooded reply late
    wait_for_port udp 9000 in_box quiet
    start_paused sock open udp4 sendto "$BOX4" 9000 hello "${PAUSE[@]}" recv
    wait_until test -e asked

    make_box busy
    attach_box busy
    spawn in_box busy sock open udp4 bind 0.0.0.0 9000 open udp4 bind 0.0.0.0 9002 \
        mark bound await never
    start_server udp4 0.0.0.0 9001 in_box busy
    wait_until test -e bound
    run_command sock open udp4 connect "$BOX4" 9001 "${ECHO[@]}"
    run_command python3 -c '
import socket, sys
for port in range(5000, 30000):
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind((sys.argv[1], port))
        peer.sendto(b"x", (sys.argv[2], 9000))
        peer.sendto(b"x", (sys.argv[2], 9002))' "$BOX_HOST4" "$BOX4"
    run_command in_far sock open udp4 connect "$BOX4" 9001 "${ECHO[@]}"
    : >flooded
    resume 0
    assert_output 'got late'
}

# assert_earns_no_reply KIND ADDRESS COMMAND...: COMMAND sends the cgroup's own server on port 9000
# a packet that claims to come from ADDRESS.
assert_earns_no_reply() {
    local -r kind=$1 claimed=$2
    shift 2

    make_cgroup job
    start_server "$kind" :: 9000 in_cgroup job
    run_command in_cgroup job "$@"
    wait_until far_packets "dst=$claimed"
    kill "$SPAWNED"
    wait_until not is_running "$SPAWNED"

    attach_cgroup job --allow @host
    start_server "$kind" :: 9000 in_cgroup job
    far_forget
    run_command '?' in_cgroup job "$@"
    run_command sock open "$kind" connect ::1 9000 send last recv
    refute_far_received
    assert_denial '.reason == "forged-source"'
}

@test "a datagram to itself from a remote address earns no reply" {
    assert_earns_no_reply udp6 "$DENIED6" \
        sock open udp6 set freebind 1 bind "$DENIED6" 4000 sendto "$HOST6" 9000 secret
}

@test "a SYN to itself from a remote address earns no reply" {
    assert_earns_no_reply tcp6 "$DENIED6" \
        sock open tcp6 set freebind 1 bind "$DENIED6" 4000 nonblocking connect "$HOST6" 9000
}

@test "a raw datagram to itself from a remote address earns no reply" {
    assert_earns_no_reply udp6 "$DENIED4" rawsend udp "$DENIED4" 4000 "$HOST4" 9000
}

# A port of its own: the witness leaves out ICMP errors for the flows of earlier tests.
@test "a datagram to a closed port from a remote address earns no ICMP error" {
    make_cgroup job
    assert_blocked '.reason == "forged-source"' --far "proto=icmp dst=$DENIED4" --cgroup job \
        --allow @host -- rawsend udp "$DENIED4" 4000 "$HOST4" 9099
}

@test "an allowed server cannot be made to answer a remote address" {
    assert_blocked '.reason == "forged-source"' --allow "$ALLOWED6" -- \
        sock open udp6 set freebind 1 bind "$DENIED6" 4000 sendto "$ALLOWED6" 7 secret
}
