#!/usr/bin/env bats
# The names of Podman's containers, under real netavark and aardvark-dns.

load ../lab/lab
load docker

setup_file() {
    isolate_engine
    set_up_podman
    printf 'allow %s tcp 5432 private\n' db db.dns.podman store late >/etc/egressctl/policies/agents.policy
    podman network create --subnet 10.89.0.0/24 shop
    podman network create --subnet 10.89.1.0/24 annex
}

teardown_file() {
    egressctl daemon --stop
    lab_keep_events
    lab_teardown_file
}

setup() {
    engine_setup
}

teardown() {
    engine_teardown podman --time 0 --depend
}

# serve NAME OPTION...: it answers with its name, and logs each caller in /calls.
serve() {
    podman run -d --name "$1" "${@:2}" busybox \
        nc -ll -p 5432 -e sh -c "echo called >>/calls; echo rows from $1" 3>&-
    wait_until podman exec "$1" grep -qs :1538 /proc/net/tcp /proc/net/tcp6
}

# agent NAME OPTION...
agent() {
    podman --runtime "$WRAPPER" run -d --name "$1" "${@:2}" busybox sleep 1d 3>&-
}

# reaches AGENT NAME SERVER
reaches() {
    [[ $(podman exec "$1" nc "$2" 5432 </dev/null) == "rows from $3" ]]
}

calls_of() {
    podman exec "$1" sh -c 'cat /calls 2>/dev/null | wc -l'
}

@test "an allowed neighbour resolves by name and alias, and no other is reached" {
    serve db --network shop --network-alias store
    serve billing --network shop --ip 10.89.0.50
    run_command podman run --rm --network shop busybox nc billing 5432
    assert_output 'rows from billing'

    run_command podman --runtime "$WRAPPER" run --rm --network shop busybox nc db 5432
    assert_output 'rows from db'

    agent agent --network shop
    assert reaches agent store db
    assert reaches agent db.dns.podman db
    assert not reaches agent billing billing
    assert not reaches agent 10.89.0.50 billing
    assert_event '.verdict == "deny" and .reason == "no-rule" and .name == "billing"'
    assert_event '.verdict == "deny" and .address == "10.89.0.50"'
    assert_equal "$(calls_of billing)" 1
    assert not far_queries 'db|store|billing'

    agent sidecar --network container:agent
    assert reaches sidecar db db
}

@test "names follow a network's changes, and an old name does not open a reused address" {
    agent agent --network shop
    serve late --network annex --ip 10.89.1.50
    assert not reaches agent late late
    podman network connect annex agent
    wait_until reaches agent late late

    podman rm --force --time 0 late
    serve billing --network annex --ip 10.89.1.50
    run_command podman run --rm --network annex busybox nc 10.89.1.50 5432
    assert_output 'rows from billing'
    wait_until not reaches agent 10.89.1.50 billing

    local -r calls=$(calls_of billing)
    assert not reaches agent 10.89.1.50 billing
    assert_event '.verdict == "deny" and .address == "10.89.1.50"'
    assert_equal "$(calls_of billing)" "$calls"
}
