#!/usr/bin/env bats
# `inbound from` and `inbound none`: whose connections a sandbox answers.

load ../lab/lab
load sockets
load inbound

# policy LINE...: writes the file that box_with attaches.
policy() {
    printf '%s\n' "$@" >box.policy
}

# box_with LINE...: a box with that policy, and TCP and UDP echo servers on port 9000.
box_with() {
    make_box box
    start_server tcp6 :: 9000 in_box box
    start_server udp6 :: 9000 in_box box
    policy "$@"
    attach_box box --policy box.policy
}

reload_with() {
    policy "$@"
    run_egressctl reload box --json
}

@test "inbound from admits its peers and no others, over IPv4 and IPv6" {
    box_with "inbound from $ALLOWED4 $ALLOWED6"
    for peer in "$ALLOWED4" "$ALLOWED6"; do
        assert_answered "$peer"
    done
    for peer in "$DENIED4" "$DENIED6"; do
        assert_unanswered "$peer"
    done

    run_egressctl detach box
    assert_answered "$DENIED4"
    assert_answered "$DENIED6"
}

@test "prefixes add up, and each ends where it says" {
    box_with 'inbound from 203.0.113.8/30' 'inbound from 10.20.0.0/16'
    for peer in 203.0.113.8 203.0.113.11 "$PRIVATE4"; do
        assert_answered "$peer"
    done
    assert_unanswered 203.0.113.7
    assert_unanswered 203.0.113.12
}

@test "all of one family admits none of the other" {
    box_with 'inbound from ::/0'
    assert_answered "$OTHER6"
    assert_unanswered "$OTHER4"

    reload_with 'inbound from 0.0.0.0/0'
    assert_answered "$OTHER4"
    assert_unanswered "$OTHER6"
}

@test "inbound none beats inbound from, and shuts out the host too" {
    box_with "inbound from $ALLOWED4" 'inbound none'
    assert_unanswered "$ALLOWED4"
    run_command sock open tcp4 nonblocking connect "$BOX4" 9000
    assert_denial "$(about inbound packet tcp "$BOX_HOST4")"
    assert_equal "$(<tcp6-9000.log)" ''
}

@test "inbound none leaves the sandbox its own listeners, its lookups and its rules" {
    box_with 'inbound none' 'allow allowed.test' "allow $OTHER4 udp 7"
    for address in 127.0.0.1 "$BOX4"; do
        run_command in_box box sock open tcp4 connect "$address" 9000 "${ECHO[@]}" \
            open udp4 connect "$address" 9000 "${ECHO[@]}"
    done
    run_command in_box box sock open tcp6 connect ::1 9000 "${ECHO[@]}" \
        open udp4 sendto "$OTHER4" 7 hello recv
    run_command in_box box dig +tcp +short allowed.test
    assert_output "$ALLOWED4"
    run_command in_box box curl -sS https://allowed.test/
    refute_denials
}

@test "inbound from opens no way out to its peer" {
    make_box box
    policy "inbound from $DENIED4"
    assert_blocked '.reason == "no-rule"' --box box --policy box.policy -- \
        sock open tcp4 connect "$DENIED4" 7 "${ECHO[@]}"
}

@test "a rule for a way out admits no TCP connection from there" {
    box_with 'inbound none' "allow $ALLOWED4 tcp"
    assert_unanswered "$ALLOWED4"
}

@test "under run, inbound none shuts out the far side and the host's loopback" {
    policy 'inbound none'
    start_server tcp4 0.0.0.0 9000 egressctl run --user "$LAB_USER" --policy box.policy --
    start_server udp4 0.0.0.0 9000 egressctl run --user "$LAB_USER" --policy box.policy --

    assert_unanswered "$OTHER4"
    run_command sock open tcp4 nonblocking connect 127.0.0.1 9000
    assert_denial "$(about inbound packet tcp 127.0.0.1)"
    assert_equal "$(<tcp4-9000.log)" ''
}

@test "audit mode answers a peer that enforce would refuse, and reports it" {
    box_with 'inbound none'
    run_egressctl reload box --mode audit
    assert_answered "$DENIED4"
    for protocol in tcp udp; do
        assert_event ".verdict == \"audit\" and $(about inbound packet "$protocol" "$DENIED4")"
    done
    refute_event '.verdict == "deny"'
}

@test "a reload cuts the peer that it no longer admits, and keeps the other" {
    make_box box
    attach_box box
    start_server udp6 :: 9000 in_box box
    spawn in_box box socat TCP6-LISTEN:9000,fork PIPE
    wait_for_port tcp 9000 in_box box
    spawn in_far sock open tcp4 bind "$DENIED4" 0 connect "$BOX4" 9000 "${ECHO[@]}" mark greeted recv
    wait_until test -e greeted
    start_paused in_far sock open tcp4 bind "$ALLOWED4" 0 connect "$BOX4" 9000 "${ECHO[@]}" \
        "${PAUSE[@]}" "${ECHO[@]}"

    policy "inbound from $ALLOWED4"
    run_egressctl reload box --policy box.policy --json
    assert_json ".cut == 1 and .added == [\"inbound from $ALLOWED4\"]"
    assert_denial "$(about inbound packet tcp "$DENIED4")"
    resume 0
    run_command in_box box ss --no-header --tcp state established dst "$DENIED4"
    assert_output ''
}

@test "a reload stops the replies of a UDP flow that had come in" {
    box_with "inbound from $OTHER4"
    spawn in_far sock await bound open udp4 bind "$OTHER4" 4000 sendto "$BOX4" 9001 hello recv recv
    start_paused in_box box sock open udp4 bind 0.0.0.0 9001 mark bound recv reply first \
        connect "$OTHER4" 4000 send second "${PAUSE[@]}" try send third reply fourth

    reload_with 'inbound none'
    far_forget
    resume 1
    assert_output "got hello"$'\n'"send: $EPERM"$'\n'"reply: $EPERM"
    refute_far_received
    assert_denial "$(about inbound packet udp "$OTHER4" 4000)"
}

@test "attach cuts a connection that had come in from a peer that the policy refuses" {
    make_box box
    spawn in_far sock await bound open tcp4 bind "$DENIED4" 0 connect "$BOX4" 9000 "${ECHO[@]}" recv
    start_paused in_box box sock open tcp4 bind 0.0.0.0 9000 listen mark bound accept recv reply first \
        "${PAUSE[@]}" send secret

    policy 'inbound none'
    attach_box box --policy box.policy
    far_forget
    resume 1
    refute_far_received "dst=$DENIED4"
    assert_denial "$(about inbound packet tcp "$DENIED4")"
}

@test "check gives the normal form of inbound statements, and refuses what it would have to guess" {
    policy 'INBOUND FROM 192.0.2.7, 10.0.0.0/8' 'inbound from 10.0.0.0/8'
    run_egressctl check box.policy
    assert_output $'inbound from 10.0.0.0/8\ninbound from 192.0.2.7'

    for line in inbound 'inbound from' 'inbound all' 'inbound none 10.0.0.0/8' \
        'inbound from example.com' 'inbound from 10.0.0.5/8' 'inbound from 192.0.2.7 tcp 80'; do
        policy "$line"
        run_egressctl 2 check box.policy
        assert_stderr --partial box.policy:1:
    done
}
