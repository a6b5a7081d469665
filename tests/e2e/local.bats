#!/usr/bin/env bats
# A sandbox reaches its own listeners, and no other on the host without a rule.

load ../lab/lab
load ../lab/warm
load sockets

RUN=(egressctl run --user "$LAB_USER")
FOREIGN='.reason == "foreign-listener"'

@test "a server and its client in one run need no rule, by any local address" {
    local steps=(open tcp6 bind :: 9000 listen)

    for address in 127.0.0.1 127.9.9.9 0.0.0.0 "$HOST4"; do
        steps+=(open tcp4 connect "$address" 9000 send hello accept recv reply hello)
    done
    for address in ::1 :: ::ffff:127.0.0.1 "$HOST6"; do
        steps+=(open tcp6 connect "$address" 9000 send hello accept recv reply hello)
    done
    sandboxed 0 -- sock "${steps[@]}"
    assert_equal "${#lines[@]}" 8
    refute_denials
}

@test "own TCP and UDP servers answer, whether they are older than the attach or not" {
    make_cgroup job/child
    start_server tcp6 :: 9000 in_cgroup job/child
    start_server udp6 :: 9000 in_cgroup job
    attach_cgroup job
    start_server tcp6 :: 9001 in_cgroup job
    start_server udp6 :: 9001 in_cgroup job/child

    for port in 9000 9001; do
        run_command in_cgroup job sock open tcp4 connect 127.0.0.1 "$port" "${ECHO[@]}" \
            open tcp6 connect "$HOST6" "$port" "${ECHO[@]}" \
            open udp4 sendto "$HOST4" "$port" hello recv \
            open udp6 connect ::1 "$port" "${ECHO[@]}"
    done
    refute_denials
}

@test "a box reaches its own listener by loopback and by its own addresses" {
    make_box box
    attach_box box
    start_server tcp6 :: 9000 in_box box
    run_command in_box box sock open tcp4 connect 127.0.0.1 9000 "${ECHO[@]}" \
        open tcp4 connect "$BOX4" 9000 "${ECHO[@]}" open tcp6 connect "$BOX6" 9000 "${ECHO[@]}"
    refute_denials
}

@test "a closed local port is an ordinary refusal" {
    sandboxed 0 -- sock open tcp4 try connect 127.0.0.1 9000 open tcp6 try connect ::1 9000 \
        open tcp4 try connect "$HOST4" 9000 open udp4 connect 127.0.0.1 9000 send hello try recv
    assert_equal "$(grep -c 'Connection refused' <<<"$output")" 4
    refute_denials
}

# A port of its own: an earlier test's may still be in TIME_WAIT.
@test "a client polls a port until its dev server opens it" {
    sandboxed 0 -- sh -c '
        sock await polled open tcp4 bind 127.0.0.1 9099 serve >&2 &
        until sock open tcp4 connect 127.0.0.1 9099 send hello recv; do : >polled; done'
    assert_line --index 0 'connect: Connection refused'
    assert_line 'got hello'
    refute_denials
}

@test "the host's TCP listener is out of reach by every local address" {
    start_server tcp4 0.0.0.0 9000
    start_server tcp6 :: 9001
    make_cgroup job
    attach_cgroup job --allow @internet

    for address in 127.0.0.1 127.9.9.9 0.0.0.0 "$HOST4"; do
        assert_out_of_reach "$FOREIGN and .port == 9000" tcp4 "$address" 9000 in_cgroup job
    done
    for address in ::1 :: ::ffff:127.0.0.1 "$HOST6"; do
        assert_out_of_reach "$FOREIGN and .port == 9001" tcp6 "$address" 9001 in_cgroup job
    done
}

@test "the host's UDP listener is out of reach by every local address" {
    start_server udp4 0.0.0.0 9000
    start_server udp6 :: 9001
    make_cgroup job
    attach_cgroup job --allow @internet

    for address in 127.0.0.1 0.0.0.0 "$HOST4"; do
        assert_out_of_reach "$FOREIGN and .port == 9000" udp4 "$address" 9000 in_cgroup job
    done
    for address in ::1 ::ffff:127.0.0.1 "$HOST6"; do
        assert_out_of_reach "$FOREIGN and .port == 9001" udp6 "$address" 9001 in_cgroup job
    done
    run_command 1 in_cgroup job sock open udp4 sendto 127.0.0.1 9000 secret
    assert_output "sendto: $EPERM"
}

@test "under run, the host's listener is an immediate EPERM, even when the same user owns it" {
    start_server tcp4 127.0.0.1 9000 as_user
    assert_out_of_reach "$(about foreign-listener connect tcp 127.0.0.1 9000)" \
        tcp4 127.0.0.1 9000 "${RUN[@]}" --
    sandboxed 1 -- sock open tcp4 connect 127.0.0.1 9000
    assert_output "connect: $EPERM"
}

@test "having a listener from before the attach opens nobody else's" {
    make_cgroup job
    start_server tcp4 127.0.0.1 9000 in_cgroup job
    start_server tcp4 127.0.0.1 9001
    attach_cgroup job
    assert_out_of_reach "$FOREIGN" tcp4 127.0.0.1 9001 in_cgroup job
}

@test "another sandbox's listener is out of reach" {
    make_cgroup job
    attach_cgroup job
    start_server tcp4 127.0.0.1 9000 in_cgroup job
    start_server udp4 127.0.0.1 9000 in_cgroup job
    assert_out_of_reach "$FOREIGN and .protocol == \"tcp\"" tcp4 127.0.0.1 9000 "${RUN[@]}" --
    assert_out_of_reach "$FOREIGN and .protocol == \"udp\"" udp4 127.0.0.1 9000 "${RUN[@]}" --
}

@test "an own listener on the same port of another address opens nothing" {
    start_server tcp4 127.0.0.1 9000
    assert_out_of_reach "$FOREIGN" tcp4 127.0.0.1 9000 "${RUN[@]}" -- \
        sh -c 'shift; exec sock open tcp4 bind 127.0.0.2 9000 listen "$@"' sh
}

@test "a UDP port is judged again when it passes from the sandbox to the host" {
    make_cgroup job
    attach_cgroup job
    start_server udp4 127.0.0.1 9000 in_cgroup job
    local -r own=$SPAWNED
    start_paused in_cgroup job \
        sock open udp4 connect 127.0.0.1 9000 "${ECHO[@]}" "${PAUSE[@]}" send secret

    kill "$own"
    wait_until not is_running "$own"
    start_server udp4 127.0.0.1 9000
    resume 1
    assert_line "send: $EPERM"
    run_command sock open udp4 sendto 127.0.0.1 9000 last recv
    assert_equal "$(<udp4-9000.log)" 'got last'
    assert_denial "$FOREIGN"
}

@test "an address that the host gains later is local too" {
    start_server tcp4 0.0.0.0 9000
    make_cgroup job
    attach_cgroup job --allow @internet
    start_server tcp4 0.0.0.0 9001 in_cgroup job
    ip address add 192.0.2.77/32 dev uplink

    assert_out_of_reach "$FOREIGN" tcp4 192.0.2.77 9000 in_cgroup job
    run_command in_cgroup job sock open tcp4 connect 192.0.2.77 9001 "${ECHO[@]}"
}

@test "@host opens the host's listeners on its ports, and no remote host" {
    start_server tcp6 :: 7000
    start_server tcp4 0.0.0.0 7001

    sandboxed 0 --allow '@host tcp 7000' -- sock open tcp4 connect 127.0.0.1 7000 "${ECHO[@]}" \
        open tcp4 connect "$HOST4" 7000 "${ECHO[@]}" open tcp6 connect ::1 7000 "${ECHO[@]}" \
        open tcp6 connect "$HOST6" 7000 "${ECHO[@]}"
    assert_out_of_reach "$FOREIGN" tcp4 127.0.0.1 7001 "${RUN[@]}" --allow '@host tcp 7000' --
    assert_blocked ".address == \"$PRIVATE4\"" --allow @host -- \
        sock open tcp4 connect "$PRIVATE4" 7000
}

@test "an address rule opens one listener of the host" {
    start_server udp4 0.0.0.0 9000
    sandboxed 0 --allow '127.0.0.1 udp 9000' -- sock open udp4 sendto 127.0.0.1 9000 hello recv
    assert_out_of_reach "$FOREIGN" udp4 "$HOST4" 9000 "${RUN[@]}" --allow '127.0.0.1 udp 9000' --
}

@test "a box reaches the host only with @host" {
    make_box box
    start_server tcp4 0.0.0.0 9000
    attach_box box --allow @internet
    for address in "$BOX_HOST4" "$HOST4"; do
        assert_out_of_reach "$(about private connect tcp "$address" 9000)" \
            tcp4 "$address" 9000 in_box box
    done

    run_egressctl detach box
    attach_box box --allow '@host tcp 9000'
    run_command in_box box sock open tcp4 connect "$BOX_HOST4" 9000 "${ECHO[@]}" \
        open tcp4 connect "$HOST4" 9000 "${ECHO[@]}"
}

@test "another sandbox's resolver is out of reach whatever the rules say" {
    make_cgroup wide
    attach_cgroup wide --allow denied.test
    local -r port=$(ss --no-header --numeric --listening --tcp src 127.0.0.1 |
        grep -Po '127.0.0.1%lo:\K\d+')
    local -r ask=(dig +short +tries=1 -p "$port" @127.0.0.1 denied.test)

    run_command in_cgroup wide "${ask[@]}"
    assert_output "$DENIED4"

    for transport in +notcp +tcp; do
        sandboxed '!' --allow @host --allow 127.0.0.1 -- "${ask[@]}" +timeout=1 "$transport"
        refute_output --partial "$DENIED4"
    done
    assert_denial "$FOREIGN and .protocol == \"udp\" and .port == $port"
    assert_denial "$FOREIGN and .protocol == \"tcp\" and .port == $port"
}

@test "a listener of the host that is bound to a device does not pass for a closed port" {
    local kind

    make_cgroup job
    attach_cgroup job
    for kind in tcp4 udp4; do
        spawn sock open "$kind" device uplink bind 0.0.0.0 9055 serve >"$kind-9055.log"
        wait_for_port "${kind%4}" 9055
        assert_out_of_reach ".port == 9055 and .protocol == \"${kind%4}\"" "$kind" "$HOST4" 9055 \
            in_cgroup job
    done
}
