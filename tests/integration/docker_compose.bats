#!/usr/bin/env bats
# The example of docs/compose.md, under today's Compose, with the MCP SDK and Valkey.
# shellcheck disable=SC2016  # The containers' shells expand.

load ../lab/lab
load docker

# One command here starts three services, each after the last is healthy.
TIMEOUT=$((3 * TIMEOUT))

export DOCKER_API_VERSION=1.41 COMPOSE_FILE=$ENGINE/shop/compose.yaml:$ENGINE/shop/lab.yaml
readonly VALUE=ghp_shop0a1b2c3d4e5f6g7h8i9j0k1l2m3n4o5p

# The images are busybox with links to this machine's programs, which lab.yaml mounts.
make_images() {
    local -r root=$ENGINE/shop-root mounts='volumes: [/usr:/usr:ro, /var/cache/egressctl-tests:/var/cache/egressctl-tests:ro]'

    mkdir "$root"
    image_archive | tar -C "$root" -x
    ln -s usr/lib usr/lib64 "$root/"
    ln -s "$@" "$root/bin/"
    tar -C "$root" -c . | docker import --change 'ENV PATH=/bin' - node:22
    docker tag node:22 valkey/valkey:9
    printf '%s\n' services: "  "{agent,tools,db}": {$mounts, pull_policy: never}" >"$ENGINE/shop/lab.yaml"
}

setup_file() {
    local compose valkey node modules

    { read -r compose && read -r valkey; } < <("$BATS_TEST_DIRNAME/compose/programs")
    { read -r node && read -r modules; } < <("$BATS_TEST_DIRNAME/bodies/programs")
    isolate_engine
    export MANUAL=compose.md
    manual_block '"runtimes"' >/etc/docker/daemon.json
    ln -s "$compose" /usr/local/bin/
    export PATH=/usr/local/bin:$PATH
    cp -r "$REPO/packaging/examples/compose" "$ENGINE/shop"
    ln -s "$modules" "$ENGINE/shop/"
    start_docker
    make_images "$node" "$valkey" "${valkey%/*}/valkey-cli"

    cd "$ENGINE/shop" || return
    GITHUB_TOKEN=$VALUE run_manual 'docker compose up'
}

teardown_file() {
    local result=0

    engine_teardown docker || result=1
    stop_docker
    egressctl daemon --stop
    lab_keep_events
    lab_teardown_file && return "$result"
}

setup() {
    engine_setup
    dns_record api.github.com A "$ALLOWED4"
    serve_file api.github.com/user <<<'{"login": "shopkeeper"}'
    serve_file github/token <<<"$VALUE"
}

teardown() {
    _end_spawned
    _show_logs
}

# unenforced COMMAND...: on the project's network.
unenforced() {
    run_command docker run --rm --network shop_default -v "$ENGINE/shop:/app:ro" \
        --volumes-from shop-db-1 node:22 "$@"
}

stored() {
    docker exec shop-db-1 valkey-cli get "$1"
}

# is_denied SERVICE FILTER COMMAND...
is_denied() {
    run_command '!' docker exec "shop-$1-1" "${@:3}"
    assert_event ".verdict == \"deny\" and .container_name == \"shop-$1-1\" and $2"
}

@test "the agent reaches GitHub with a token that it lacks, and the database through one tool" {
    run_manual count_visit
    assert_output $'user: shopkeeper\ntools: count_visit\nvisits: 1'
    assert_event '.status == 200 and .secrets == ["GITHUB_TOKEN"]'

    run_command docker exec shop-agent-1 sh -c 'env; cat /proc/[0-9]*/environ'
    assert_line --regexp '^GITHUB_TOKEN=ghp_'
    refute_output --partial "$VALUE"
    run_command docker exec shop-tools-1 env
    refute_output --partial GITHUB_TOKEN

    run_command docker exec shop-agent-1 node /app/agent.mjs erase
    assert_event '.verdict == "deny" and .tool == "erase"'
    assert_equal "$(stored visits)" 1
    unenforced wget -qO- --header 'Content-Type: application/json' --header 'Accept: application/json, text/event-stream' \
        --post-data '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "erase"}}' http://tools:8000/mcp
    assert_output --partial 'erased: 1'
}

@test "no service has another's paths" {
    local -r db=$(address_of shop-db-1) tools=$(address_of shop-tools-1)

    unenforced sh -ec "valkey-cli -h $db set by control; wget -qO- http://$tools:8000/control
        sock open tcp4 connect api.github.com 443"
    assert_far_received "dst=$ALLOWED4 dport=443"
    far_forget

    is_denied agent '.reason == "no-rule" and .name == "db"' valkey-cli -h db set by agent
    is_denied agent ".reason == \"private\" and .address == \"$db\"" valkey-cli -h "$db" set by agent
    assert_equal "$(stored by)" control

    is_denied db '.reason == "no-rule" and .name == "tools"' wget -qO- http://tools:8000/db
    is_denied db ".reason == \"private\" and .address == \"$tools\"" wget -qO- "http://$tools:8000/db"
    run_command docker logs shop-tools-1
    assert_line 'GET /control'
    refute_line 'GET /db'

    for service in tools db; do
        is_denied "$service" '.reason == "no-rule" and .name == "api.github.com"' nslookup -type=a api.github.com
        is_denied "$service" '.reason == "no-rule" and .port == 443' sock open tcp4 connect "$ALLOWED4" 443
    done
    refute_far_received
}

@test "one lockdown by the project's label cuts off all three" {
    run_command docker exec shop-tools-1 valkey-cli -h db set locked no
    run_command docker exec shop-agent-1 sock open tcp4 connect api.github.com 443
    run_manual 'egressctl lockdown'
    run_egressctl list --json
    assert_json 'map(.locked) == [true, true, true]'

    far_forget
    is_denied agent '.reason == "lockdown"' node /app/agent.mjs count_visit
    is_denied tools '.reason == "lockdown"' valkey-cli -h db set locked yes
    refute_far_received
    assert_equal "$(stored locked)" no
    run_egressctl unlock --label com.docker.compose.project=shop
}
