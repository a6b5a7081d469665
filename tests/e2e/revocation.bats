#!/usr/bin/env bats
# A reload ends the connections that lost their rule, and disturbs no other.

load ../lab/lab
load sockets

setup() {
    lab_setup
    make_box box
}

# head_for NAME: an HTTP request head, but for the newline that `sock send` adds.
head_for() {
    printf 'GET / HTTP/1.1\r\nHost: %s\r\n\r' "$1"
}

# assert_cut COUNT OPTION...: reloads, and forgets what the far side had received until then.
assert_cut() {
    run_egressctl reload box --json "${@:2}"
    assert_json ".cut == $1"
    far_forget
}

# start_steady [WAY HOST PORT]...: traffic from the box. See tests/clients/steady.c.
start_steady() {
    spawn in_box box steady stop "$@" >rounds
    _steady=$SPAWNED
    await_round
}

await_round() {
    wait_until _is_past "$(wc -l <rounds)"
    is_running "$_steady" || fail "the traffic broke: $(tail -n 1 rounds)"
}

_is_past() {
    (($(wc -l <rounds) > $1)) || ! is_running "$_steady"
}

# Sets $ROUNDS.
stop_steady() {
    : >stop
    wait_until not is_running "$_steady"
    wait "$_steady" || fail "the traffic broke: $(tail -n 1 rounds)"
    ROUNDS=$(tail -n 1 rounds)
}

# Swaps between a.policy and b.policy, with traffic under each.
reload_to_and_fro() {
    for ((i = 0; i < 20 / ${LAB_SLOWDOWN:-1} + 1; i++)); do
        for policy in b.policy a.policy; do
            [[ $(egressctl reload box --policy "$policy") == *'cut 0 open connections' ]]
            await_round
        done
    done
}

@test "a TCP connection that lost its rule ends at once, and sends no more" {
    for end in "tcp4 $OTHER4" "tcp6 $OTHER6" "tcp6 ::ffff:$OTHER4"; do
        attach_box box --allow "$OTHER4" --allow "$OTHER6"
        start_paused in_box box sock open "${end% *}" connect "${end#* }" 7 "${ECHO[@]}" \
            "${PAUSE[@]}" send secret
        assert_cut 1 --allow "$OTHER4 tcp 443" --allow "$OTHER6 udp 7"
        resume 1
        assert_line 'send: Software caused connection abort'
        refute_far_received
        run_egressctl detach box
    done
    assert_denial "$(about no-rule packet tcp "$OTHER4" 7)"
    assert_denial "$(about no-rule packet tcp "$OTHER6" 7)"
}

@test "a client that is blocked in a read is woken, under run too" {
    spawn egressctl run --user "$LAB_USER" --name box --allow "$OTHER4" -- \
        sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}" mark reading recv >client.log
    wait_until test -e reading
    assert_cut 1 --allow "$ALLOWED4"
    wait_until grep -q 'recv: Software caused connection abort' client.log
}

@test "data that a closed socket had queued stays in once its rule is gone" {
    attach_box box --allow "$OTHER4"
    start_paused in_box box sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}" "${PAUSE[@]}" \
        pad 999 send secret
    nft add table inet hold '{ chain forward { type filter hook forward priority 0; policy drop; }; }'
    resume 0

    run_egressctl reload box --allow "$ALLOWED4"
    far_forget
    nft delete table inet hold
    has_no_socket() {
        [[ -z $(in_box box ss --no-header --tcp state all dst "$OTHER4") ]]
    }
    assert_denial "$(about no-rule packet tcp "$OTHER4" 7)"
    wait_until has_no_socket
    refute_far_received
}

@test "a UDP socket that lost its rule fails at its next send, and works when the rule is back" {
    for send in 'send hello' "sendto $OTHER4 7 hello"; do
        read -ra steps <<<"$send"
        attach_box box --allow "$OTHER4 udp 7"
        rm -f refused restored
        start_paused in_box box sock open udp4 connect "$OTHER4" 7 "${steps[@]}" recv \
            "${PAUSE[@]}" try "${steps[@]}" mark refused await restored "${steps[@]}" recv

        assert_cut 0 --allow "$OTHER4 tcp 7"
        : >resumed
        wait_until test -e refused
        refute_far_received

        assert_cut 0 --allow "$OTHER4 udp 7"
        : >restored
        resume 0
        assert_output "got hello"$'\n'"${steps[0]}: $EPERM"$'\n'"got hello"
        run_egressctl detach box
    done
    assert_denial ".protocol == \"udp\" and .address == \"$OTHER4\""
}

@test "a new deny rule cuts what it covers and nothing beside it" {
    echo 'allow 203.0.113.0/24' >box.policy
    attach_box box --policy box.policy
    start_steady tcp "$OTHER4" 7000 tcp "$ALLOWED4" 7
    start_paused in_box box sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}" "${PAUSE[@]}" send secret

    echo "deny $OTHER4 tcp 7" >>box.policy
    assert_cut 1
    resume 1
    refute_far_received "dst=$OTHER4 dport=7"
    assert_denial "$(about deny-rule packet tcp "$OTHER4" 7)"
    await_round
    stop_steady
}

@test "a name that lost its rule loses its connections, its address and its lookups" {
    attach_box box --allow 'other.test tcp 7'
    start_paused in_box box sock open tcp4 connect other.test 7 "${ECHO[@]}" "${PAUSE[@]}" \
        try send secret open tcp4 try connect "$OTHER4" 7 lookup other.test
    assert_cut 1 --allow 'allowed.test tcp 7'
    resume 1
    assert_line 'send: Software caused connection abort'
    assert_line "connect: $EPERM"
    refute_far_received
    assert_denial '.layer == "dns" and .name == "other.test"'
}

@test "of two names on one address, only the one that lost its rule is cut" {
    dns_record one.test A "$OTHER4"
    dns_record two.test A "$OTHER4"
    attach_box box --allow one.test --allow two.test
    spawn in_box box curl -sSN -o one https://one.test/play/events
    local -r kept=$SPAWNED
    spawn in_box box curl -sN -o two https://two.test/play/hold
    wait_until grep -qs 'data: 1' one
    wait_until grep -qs begun two

    assert_cut 1 --allow one.test
    wait_until not is_running "$SPAWNED"
    assert_denial '.reason == "wrong-name"'
    run_command curl -sS "http://$OTHER4/play/"{next,next,next}
    wait "$kept"
    assert grep -q 'data: 3' one
}

@test "a request that straddles a reload is judged by the new policy" {
    local host

    dns_record one.test A "$OTHER4"
    dns_record two.test A "$OTHER4"
    for host in one.test two.test; do
        attach_box box --allow http://one.test --allow http://two.test
        start_paused in_box box sock lookup one.test open tcp4 connect two.test 80 \
            send $'GET / HTTP/1.1\r' "${PAUSE[@]}" send "Host: $host"$'\r\n\r' recv
        assert_cut 0 --allow http://one.test
        resume 0
        run_egressctl detach box
        [[ $host == two.test ]] || far_requests host=one.test
    done
    not far_requests
    assert_denial '.reason == "wrong-name" and .name == "two.test"'
    refute_event '.verdict == "deny" and .name == "one.test"'
}

@test "a connection that never showed a name is cut when only a name rule is left" {
    attach_box box --allow "$OTHER4" --allow 'other.test tcp 7 http'
    start_paused in_box box sock open tcp4 connect other.test 7 send "$(head_for denied.test)" recv \
        "${PAUSE[@]}" send secret
    assert_cut 1 --allow 'other.test tcp 7 http'
    resume 1
    refute_far_received
    assert_denial '.reason == "no-name"'
}

@test "a change from audit to enforce cuts what audit had let pass" {
    attach_box box --mode audit
    start_paused in_box box sock open tcp4 connect "$DENIED4" 7 "${ECHO[@]}" "${PAUSE[@]}" send secret
    assert_cut 0 --allow "$ALLOWED4"
    assert_cut 1 --mode enforce
    resume 1
    refute_far_received
}

@test "a reload leaves a sandbox with the same policy alone, and a failed one changes nothing" {
    make_cgroup twin
    attach_cgroup twin --allow "$OTHER4"
    attach_box box --allow "$OTHER4"
    start_steady tcp "$OTHER4" 7 new-tcp "$OTHER4" 7 no-tcp "$DENIED4" 7

    run_egressctl reload twin --allow "$DENIED4"
    run_egressctl 2 reload box --allow "$DENIED4" --allow 10.0.0.5/8
    await_round
    await_round
    stop_steady
}

# bats test_tags=race
@test "under traffic, no packet sees a mix of two policies of address rules" {
    # The first one's allow without its deny would let the denied packets out.
    printf '%s\n' 'allow 203.0.113.0/24' "deny $DENIED4" 'allow 2001:db8:1::/48' >a.policy
    printf '%s\n' "allow $ALLOWED4 tcp 7" "allow $ALLOWED4 udp 7" "allow $ALLOWED6" >b.policy
    attach_box box --policy a.policy
    start_steady tcp "$ALLOWED4" 7 udp "$ALLOWED4" 7 new-tcp "$ALLOWED6" 7 new-udp "$ALLOWED6" 7 \
        no-tcp "$DENIED4" 7 no-udp "$DENIED4" 7

    reload_to_and_fro
    stop_steady
    refute_far_received "dst=$DENIED4"
    run_egressctl status box --json
    assert_json ".totals.denied == 2 * $ROUNDS"
}

# bats test_tags=race
@test "under traffic, reloads that keep a name lose no lookup, connection or packet" {
    printf 'allow allowed.test %s\n' 'tcp 7' 'tcp 7000' 'udp 7' 'tcp 80,443' >a.policy
    printf 'allow allow*.test %s\n' 'tcp 7' 'tcp 7000-7001' 'udp 7' 'tcp 80,443' >b.policy
    attach_box box --policy a.policy
    start_steady tcp allowed.test 7 tcp allowed.test 7000 udp allowed.test 7 \
        new-tcp allowed.test 7 new-udp allowed.test 7
    spawn in_box box sh -c 'until [ -e stop ]; do
        curl -sSf http://allowed.test/ https://allowed.test/ || exit; done' >fetched

    reload_to_and_fro
    wait_until test -s fetched
    stop_steady
    wait "$SPAWNED"
    refute_denials
}
