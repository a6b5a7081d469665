#!/usr/bin/env bats
# Upload caps and zones.

load controls

# post STATUS BYTES URL [OPTION...]
post() {
    head -c "$2" /dev/zero >body
    job "$1" curl -sS -4 -H Expect: --data-binary @body "${@:3}"
}

sent() {
    egressctl status job --json | jq '.uploads[0].sent'
}

@test "a cap stops an upload, spares downloads and other names, and outlasts a reload and a restart" {
    dns_record neighbour.test A "$ALLOWED4"
    attach_policy 'allow allowed.test upload 100K' 'allow neighbour.test'
    post 0 300000 https://neighbour.test/
    job 0 curl -sS -4 -o /dev/null https://allowed.test/bytes/5000000
    post 0 60000 https://allowed.test/
    assert_output 'received 60000'
    run_egressctl status job --json
    assert_json '.uploads[0] | .limit == 102400 and .sent > 60000 and .sent < 66000 and .left == .limit - .sent'

    run_egressctl reload job --allow 'allowed.test upload 101K' --allow neighbour.test
    restart_daemon
    post '!' 60000 https://allowed.test/
    refute_output --partial received
    assert_denial '.reason == "upload-cap" and .name == "allowed.test"'
    assert [ "$(sent)" -le 103424 ]
    post 0 300000 https://neighbour.test/
}

@test "retransmissions are free" {
    attach_policy "allow $ALLOWED4 upload 1M"
    nsenter --net="$LAB/netns/far" nft -f - <<END
table inet lossy {
    chain in {
        type filter hook input priority 0
        tcp dport 7 meta length > 500 numgen inc mod 2 == 0 counter drop
    }
}
END
    job 0 sock open tcp4 connect "$ALLOWED4" 7 pad 1000 "${ECHO[@]}"
    run nsenter --net="$LAB/netns/far" nft list ruleset
    nsenter --net="$LAB/netns/far" nft flush ruleset
    assert_output --regexp 'packets [1-9]'
    assert_equal "$(sent)" 1000
}

# bats test_tags=race
@test "parallel senders cannot overrun a cap, and it is one for all protocols" {
    attach_policy "allow $ALLOWED4 upload 20000"
    far_forget
    # shellcheck disable=SC2016  # For the inner shell.
    job 0 sh -c 'for i in 1 2 3 4 5 6 7 8; do
        sock open udp4 pad 1000 $(yes "try sendto $0 7 x" | head -n 10) &
        sock open udp4 pad 1000 connect "$0" 7 $(yes "try send x" | head -n 10) &
    done; wait' "$ALLOWED4"
    assert_equal "$(far_packets "proto=udp dst=$ALLOWED4" | wc -l)" 20
    assert_equal "$(sent)" 20000
    job 1 sock open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}"
    refute_output --partial 'got hello'
}

# bats test_tags=race
@test "parallel TCP senders deliver no more than the cap to the far side" {
    far() { nsenter --net="$LAB/netns/far" "$@"; }
    sockets_in() { [[ $(far ss -Htn state "$1" 'sport = 9000') ]]; }
    has_received() { test "$(stat -c %s received)" "$@"; }
    senders() {
        # shellcheck disable=SC2016  # For the inner shell.
        job 0 sh -c 'for i in 1 2 3 4 5 6 7 8; do
            head -c 50000 /dev/zero | socat -u -b 1000 - "TCP:$0:9000,nodelay" &
        done; wait' "$ALLOWED4"
    }

    : >received
    spawn nsenter --net="$LAB/netns/far" socat -u TCP4-LISTEN:9000,fork,reuseaddr,backlog=16 \
        OPEN:received,append
    wait_until sockets_in listening
    attach_policy "allow $ALLOWED4"
    senders
    wait_until has_received -eq 400000

    : >received
    run_egressctl reload job --allow "$ALLOWED4 upload 100000"
    senders
    assert_denial '.reason == "upload-cap"'
    wait_until has_received -gt 0
    far ss -HKtn state established 'sport = 9000'
    wait_until not sockets_in close-wait
    assert has_received -le 100000
}

@test "a name's cap holds where an address rule overlaps it, and on a guest's interface" {
    attach_policy 'allow @internet' 'allow allowed.test tcp 80 upload 10K'
    post '!' 20000 http://allowed.test/
    post 0 20000 http://other.test/

    make_box vm
    run_egressctl attach --interface vm --dns-listen "$BOX_HOST4" --name vm --policy job.policy
    run_command in_box vm curl -sS -4 --data-binary @body http://other.test/
    run_command '!' in_box vm curl -sS -4 --data-binary @body http://allowed.test/
    assert_denial '.sandbox == "vm" and .reason == "upload-cap"'
}

@test "an opaque name brings every cap at its address, in any order of lookups" {
    dns_record free.test A "$ALLOWED4"
    dns_record opaque.test A "$ALLOWED4"
    attach_policy 'allow free.test' 'allow allowed.test upload 10K' 'allow opaque.test opaque'
    job 0 getent ahostsv4 free.test allowed.test opaque.test
    post '!' 20000 https://allowed.test/
    assert_denial '.reason == "upload-cap"'
}

@test "a guest cannot pass new bytes off as retransmissions" {
    make_box vm
    run_egressctl attach --interface vm --dns-listen "$BOX_HOST4" --name vm \
        --allow "$ALLOWED4 upload 10K"
    run_command in_box vm python3 "$REPO/tests/fixtures/wire/false_start.py" "$ALLOWED4" 7 5000
    assert_output 5000
    run_command '!' in_box vm python3 "$REPO/tests/fixtures/wire/false_start.py" "$ALLOWED4" 7 20000
    assert_denial '.reason == "upload-cap"'
}

zoned_policy() {
    attach_policy 'allow *.test zone web' 'allow private.test tcp 7 private zone data' \
        "allow $OTHER4 tcp 7 shared" 'use pypi shared'
}

@test "after private data the web is closed, lookups too, through a reload and a restart" {
    zoned_policy
    job 0 getent ahostsv4 allowed.test
    echoes private.test
    run_egressctl reload job
    restart_daemon
    far_forget
    job 7 curl -sS --resolve "allowed.test:443:$ALLOWED4" https://allowed.test/
    job 6 curl -sS https://secret.other.test/
    refute_far_received "dst=$ALLOWED4"
    not far_queries
    assert_denial '.reason == "zone" and .layer == "connect"'
    assert_denial '.reason == "zone" and .layer == "dns"'

    echoes private.test
    echoes "$OTHER4"
    job 0 curl -sS https://pypi.org/
    run_egressctl status job --json
    assert_json '.zone == "data"'
}

@test "after the web private data is closed, and a grant needs a zone" {
    zoned_policy
    run_egressctl grant job "$DENIED4" zone data
    job 0 getent ahostsv4 private.test
    job 0 curl -sS https://allowed.test/
    is_refused "$PRIVATE4"
    job 2 getent ahostsv4 private.test
    run_egressctl 1 grant job "$DENIED4"
    assert_stderr --partial "needs 'zone NAME' or 'shared'"
    is_refused "$DENIED4"
}

@test "its own listeners and closed local ports put a sandbox in no zone, and the host's do" {
    attach_policy "allow $ALLOWED4 zone web" 'allow @host zone data'
    start_server tcp4 127.0.0.1 9000 in_cgroup job
    start_server udp4 127.0.0.1 9000 in_cgroup job
    start_server tcp4 127.0.0.1 9001
    job 0 sock open tcp4 connect 127.0.0.1 9000 "${ECHO[@]}" \
        open udp4 sendto 127.0.0.1 9000 hello recv open tcp4 try connect 127.0.0.1 9002
    run_egressctl status job --json
    assert_json '.zone == null'

    job 0 sock open tcp4 connect 127.0.0.1 9001 "${ECHO[@]}"
    is_refused "$ALLOWED4"
}

# bats test_tags=race
@test "of connections that race for two zones, one zone wins" {
    attach_policy "allow $ALLOWED4 zone web" "allow $PRIVATE4 zone data"
    far_forget
    # shellcheck disable=SC2016  # For the inner shell.
    job 0 sh -c 'for address in "$@" "$@" "$@" "$@"; do
        sock await go open tcp4 try connect "$address" 7 &
    done; : >go; wait' - "$ALLOWED4" "$PRIVATE4"
    assert_equal "$(grep -c "$EPERM" <<<"$output")" 4
    assert_equal "$(far_packets proto=tcp | grep -o 'dst=[^ ]*' | sort -u | wc -l)" 1
}

@test "a policy with a zone names each rule that has none" {
    printf 'allow a.test zone web\nallow b.test\nuse pypi\ndeny c.test\n' >zones.policy
    run_egressctl 2 check zones.policy
    assert_stderr --partial 'zones.policy:2:7: error: the policy has zones'
    assert_stderr --partial "'use NAME zone ZONE'"
    refute_stderr --partial c.test
}
