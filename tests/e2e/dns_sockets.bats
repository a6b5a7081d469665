#!/usr/bin/env bats
# What a socket sees of the redirect of port 53: nothing that it would not see with no sandbox.
# shellcheck disable=SC2154  # The lab sets the addresses.

load ../lab/lab
load ../lab/warm
load dns
load sockets

CLIENT=(python3 "$REPO/tests/fixtures/dns/client.py")

# assert_as_unconfined ARGUMENT...: the client prints the same in the sandbox as outside it.
assert_as_unconfined() {
    run_command "${CLIENT[@]}" "$@"
    local -r expected=$output

    inside "${CLIENT[@]}" "$@"
    assert_output "$expected"
}

# forge_queries PORT: from outside any sandbox, so that only the listeners stand in the way.
forge_queries() {
    run_command "${CLIENT[@]}" forge "$DENIED4" "$HOST4" "$1"
    run_command "${CLIENT[@]}" forge "$DENIED6" "$HOST6" "$1"
    run_command in_far "${CLIENT[@]}" forge "$OTHER4" "$HOST4" "$1" denied
    run_command in_far "${CLIENT[@]}" forge "$OTHER6" "$HOST6" "$1" denied
}

@test "each reply comes from the server that its query was sent to" {
    local -r four=(198.51.100.{1..32}) six=(2001:db8:1::{1..4})

    confine --allow allowed.test
    assert_as_unconfined ask 0.0.0.0 "${four[@]}" next 203.0.113.{1..32} next "${four[@]}"
    assert_line '0 198.51.100.1 53 0'
    assert_as_unconfined ask "$HOST4" "${four[@]}"
    assert_as_unconfined ask :: "${six[@]}" ::ffff:198.51.100.{1..3} next 2001:db8:1::{4..7}
    assert_as_unconfined ask "$HOST6" "${six[@]}"
    refute_event '.verdict == "deny"'

    inside 1 "${CLIENT[@]}" ask :: "${six[@]}" 2001:db8:1::5
    assert_event '.reason == "no-resources" and .address == "2001:db8:1::5" and .port == 53'
}

@test "a socket that connects to port 53 has its usual address, and still reaches other hosts" {
    local server

    confine --allow allowed.test --allow "$OTHER4 udp 7-7002" --allow "$OTHER6 udp 7-7002"
    for server in "$DNS4 $OTHER4" "$DNS6 $OTHER6" "::ffff:$DNS4 ::ffff:$OTHER4"; do
        # shellcheck disable=SC2086  # Two words.
        assert_as_unconfined connect $server
    done
    assert_line "own ::ffff:$HOST4"
    assert_resolves "$ALLOWED4" -b "$HOST6" "@$DNS6" allowed.test
    assert_resolves "$ALLOWED4" -b "$HOST6" "@$DNS6" +tcp allowed.test
    refute_event '.verdict == "deny"'

    run_command "${CLIENT[@]}" connect "$DNS4" "$DENIED4"
    far_forget
    inside 1 "${CLIENT[@]}" connect "$DNS4" "$DENIED4"
    assert_event ".reason == \"no-rule\" and .address == \"$DENIED4\""
    refute_far_received "dst=$DENIED4"
}

@test "that address follows the routes and rules of the sandbox's own namespace" {
    local -r servers=("$DNS4" "$DNS6" 10.20.0.53 10.20.1.53 10.21.0.53 fd00:20::53 127.0.0.53)
    has_sources() {
        [[ $(in_box agent "${CLIENT[@]}" sources "${servers[@]}") == "$*" ]]
    }

    make_box agent
    run_egressctl attach --cgroup "$CGROUP" --netns "$NETNS"
    has_sources "$BOX4" "$BOX6" "$BOX4" "$BOX4" "$BOX4" "$BOX6" 127.0.0.1

    nsenter --net="$NETNS" ip -batch - <<END
address add 172.31.0.1/32 dev eth0
address add 172.31.0.2/32 dev eth0
address add 2001:db8:9::1/128 dev eth0 nodad
route add 10.20.0.0/16 via $BOX_HOST4 src 172.31.0.1
route add 10.20.0.0/24 via $BOX_HOST4
route add default via $BOX_HOST4 src 172.31.0.2 table 7
rule add to 10.21.0.0/16 lookup 7
END
    local -r usual=$(nsenter --net="$NETNS" "${CLIENT[@]}" sources "${servers[@]}")

    assert_equal "$usual" "$BOX4 2001:db8:9::1 $BOX4 172.31.0.1 172.31.0.2 $BOX6 127.0.0.1"
    wait_until has_sources "$usual"
}

@test "the resolver answers nothing from the network, and no reply follows a forged source" {
    confine --allow allowed.test
    assert_resolves "$ALLOWED4" allowed.test
    run_egressctl status agent --json
    local -r port=$(jq .resolver.port <<<"$output")

    # An ordinary server on every address answers each of them.
    start_server udp6 :: 9000
    forge_queries 9000
    for address in "$DENIED4" "$DENIED6" "$OTHER4" "$OTHER6"; do
        wait_until far_packets "sport=9000 proto=udp dst=$address"
    done

    far_forget
    forge_queries "$port"

    # The same listeners read these next.
    assert_empty_reply NXDOMAIN "@$DNS4" last.test
    assert_empty_reply NXDOMAIN "@$DNS6" last.test
    refute_far_received "sport=$port"
    finish
    lookup_denials 'map(.name) | unique'
    assert_output '["last.test"]'
}
