#!/usr/bin/env bats
# Docker's hosts files, and its networks that have no way out.
# shellcheck disable=SC2016  # The containers' shells expand.

load ../lab/lab
load docker

HOSTS=(--add-host "db.corp:$PRIVATE4" --add-host host.docker.internal:host-gateway)

setup_file() {
    isolate_engine
    printf 'allow %s\n' 'db.corp tcp 7' 'mine.corp tcp 7' 'host.docker.internal tcp 9000' \
        '*.wild.test' 'db tcp 5432 private' >/etc/egressctl/policies/names.policy
    add_runtime names --policy names
    add_runtime audited --mode audit
    start_docker
    docker network create --internal inner
    docker network create outer
}

teardown_file() {
    stop_docker
    egressctl daemon --stop
    lab_keep_events
    lab_teardown_file
}

setup() {
    engine_setup
    dns_record '*.wild.test' A "$ALLOWED4"
}

teardown() {
    engine_teardown docker
}

# idle NAME [OPTION...]
idle() {
    docker run -d --name "$1" "${@:2}" busybox sleep 1d
}

serve_on_host() {
    spawn sock open tcp4 set reuseaddr 1 bind 0.0.0.0 9000 serve
    wait_for_port tcp 9000
}

# has_operators_hosts CONTAINER: and nothing at the address that a container may have written.
has_operators_hosts() {
    run_command docker exec "$1" sock open tcp4 connect db.corp 7 send hello recv
    run_command docker exec "$1" sock open tcp4 connect host.docker.internal 9000 send hello recv
    far_forget
    run_command 1 docker exec "$1" sock open tcp4 connect db.corp 7000
    run_command 1 docker exec "$1" sock open tcp4 connect "$DENIED4" 7
    refute_far_received
}

write_hosts() {
    docker exec "$1" sh -c 'echo "$0 mine.corp" >>/etc/hosts' "$DENIED4"
}

# has_no_lookups CONTAINER NAME
has_no_lookups() {
    far_forget
    run_command '!' docker exec "$1" nslookup -type=a "$2" 127.0.0.11
    assert not far_queries "$2"
    assert_event ".verdict == \"deny\" and .reason == \"no-route\" and .name == \"$2\""
}

@test "under the runtime, --add-host works, and no container's edit of the file counts" {
    serve_on_host
    idle first --runtime names "${HOSTS[@]}"
    write_hosts first
    has_operators_hosts first
    idle second --runtime names --network container:first
    has_operators_hosts second
    docker restart --time 0 first
    has_operators_hosts first
    docker rm -f second
    write_hosts first
    docker restart --time 0 first
    has_operators_hosts first

    echo "$DENIED4 mine.corp" >hosts
    run_command docker run --rm -v "$PWD/hosts:/etc/hosts" busybox sock open tcp4 connect mine.corp 7
    run_command 1 docker run --rm --runtime names -v "$PWD/hosts:/etc/hosts" busybox \
        sock open tcp4 connect mine.corp 7
    assert_event ".verdict == \"deny\" and .address == \"$DENIED4\""
}

@test "attach --docker takes --add-host from the engine, and again after a restart" {
    serve_on_host
    idle agent --network outer "${HOSTS[@]}"
    write_hosts agent
    run_command docker exec agent sock open tcp4 connect mine.corp 7
    run_egressctl attach --docker agent --policy names
    has_operators_hosts agent
    docker restart --time 0 agent
    assert_event '.type == "gap" and .enforced'
    has_operators_hosts agent
}

@test "no network and an internal one give no lookup outside, until another is connected" {
    idle alone --runtime audited --network none
    has_no_lookups alone alone.wild.test

    docker run -d --name db --network inner busybox nc -ll -p 5432 -e echo rows
    await_listener db 5432
    idle agent --runtime names --network inner
    run_command docker exec agent nc db 5432
    assert_output rows
    has_no_lookups agent inside.wild.test

    docker network connect outer agent
    wait_until docker exec agent nslookup -type=a outside.wild.test
    far_queries outside.wild.test
}

@test "a neighbour's name resolves although Docker has not told of its start" {
    export DOCKER_HOST=unix:///run/real.sock

    # A stand-in for Docker's socket, whose subscribers hear of no start.
    mv /run/docker.sock /run/real.sock
    install /dev/stdin deaf <<'END'
#!/bin/bash
exec socat -t 0 - UNIX:/run/real.sock < <(sed -u 's/%22start%22/%22none%22/; s/%22connect%22/%22none%22/')
END
    spawn socat UNIX-LISTEN:/run/docker.sock,fork EXEC:./deaf,pipes
    wait_until test -S /run/docker.sock
    run_egressctl list
    run_egressctl daemon --stop

    idle agent --runtime names --network outer
    run_command 1 docker exec agent nslookup -type=a db
    idle db --network outer
    run_command docker exec agent nslookup -type=a db
    assert_output --partial "$(address_of db)"

    docker rm -f agent db
    run_egressctl daemon --stop
    mv /run/real.sock /run/docker.sock
}
