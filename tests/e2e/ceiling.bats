#!/usr/bin/env bats

load ../lab/lab
load ../lab/warm
load sockets

setup() {
    lab_setup
    printf 'allow allowed.test tcp 80,443\nallow %s tcp 7\n' "$OTHER4" >ceiling.policy
}

@test "a name or an address beyond the ceiling stays closed, and no rule is suggested" {
    assert_blocked '.beyond_ceiling and .name == "denied.test"' --far "dst=$DENIED4" \
        --ceiling ceiling.policy --allow denied.test -- curl -sS -4 https://denied.test/
    assert_stderr --partial 'the ceiling does not allow it'
    refute_stderr --partial 'to permit it'
    assert_blocked ".beyond_ceiling and .address == \"$OTHER4\" and .port == 7000" \
        --ceiling ceiling.policy --allow @internet -- sock open tcp4 connect "$OTHER4" 7000
    run_egressctl 1 explain --ceiling ceiling.policy --allow denied.test denied.test
    assert_line --index 0 'denied denied.test:443/tcp: the ceiling does not allow it'
}

@test "what both allow works, and the ceiling alone opens nothing" {
    sandboxed 0 --ceiling ceiling.policy --allow @internet -- sh -c "
        curl -sS https://allowed.test/ && sock open tcp4 connect $OTHER4 7 send hello recv"
    assert_output $'hello from allowed.test\ngot hello'
    assert_blocked '.name == "allowed.test" and (.beyond_ceiling | not)' \
        --ceiling ceiling.policy -- curl -sS https://allowed.test/
}

@test "the ceiling's name check holds although the policy has none" {
    sandboxed '!' --ceiling ceiling.policy --allow @internet -- sh -c "
        getent hosts allowed.test && getent ahostsv4 allowed.test &&
        curl -sS --resolve other.test:443:$ALLOWED4 https://other.test/"
    assert_denial '.reason == "wrong-name" and .name == "other.test"'
    not far_requests
}

@test "the ceiling stays through a reload and a restart, and narrows inbound peers" {
    make_box web
    start_server tcp4 0.0.0.0 9000 in_box web
    echo "inbound from $BOX_HOST4" >>ceiling.policy
    attach_box web --ceiling ceiling.policy
    run_egressctl reload web --allow 0.0.0.0/0
    run_egressctl daemon --stop
    run_egressctl status web --json
    assert_json '.ceiling'

    far_forget
    run_command in_box web sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}"
    run_command 1 in_box web sock open tcp4 connect "$DENIED4" 7
    refute_far_received "dst=$DENIED4"
    run_command sock open tcp4 connect "$BOX4" 9000 "${ECHO[@]}"
    spawn in_far sock open tcp4 connect "$BOX4" 9000 send stranger
    assert_denial '.reason == "inbound"'
    not grep stranger tcp4-9000.log
}

@test "a bad ceiling, or a second one, is refused" {
    echo 'allow 10.0.0.5/8' >bad.policy
    sandboxed 125 --ceiling bad.policy -- touch ran
    assert_stderr --partial 'bad.policy:1:7'
    sandboxed 125 --ceiling pypi --ceiling github -- touch ran
    assert [ ! -e ran ]
}

@test "a ceiling too large for the kernel's tables is refused, and the command does not run" {
    echo "allow allowed.test tcp 443,$(seq -s, 1001 2 61000)" >ceiling.policy
    sandboxed 0 --ceiling ceiling.policy --allow 'allowed.test tcp any' -- curl -sS https://allowed.test/
    assert_output 'hello from allowed.test'

    echo "allow allowed.test udp $(seq -s, 1001 2 7000)" >>ceiling.policy
    sandboxed 125 --ceiling ceiling.policy --allow allowed.test -- echo ran
    assert_output ''
    assert_stderr --partial 'one name may have 32,768'
}
