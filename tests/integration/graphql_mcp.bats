#!/usr/bin/env bats
# The verbs `query` and `call`, between graphql-js or the MCP SDK's servers and real clients.

load ../lab/lab
load ../lab/warm
load ../e2e/sockets

SITE=https://allowed.test:9443
SCRIPTS=$REPO/tests/integration/bodies

# serve RULE...: starts $SERVER, which logs to `seen`, and attaches the cgroup `job`.
serve() {
    { read -r NODE && read -r NODE_PATH; } < <("$SCRIPTS/programs")
    export NODE_PATH NODE_EXTRA_CA_CERTS=$WORK/ca.pem
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=allowed.test \
        -CA "$LAB/tls/ca.pem" -CAkey "$LAB/tls/ca.key" -addext subjectAltName=DNS:allowed.test \
        -keyout - >site.pem 2>openssl.log
    spawn in_far env -u NODE_EXTRA_CA_CERTS "$NODE" "$SCRIPTS/server.js" site.pem 9443 >>seen
    SERVER=$SPAWNED
    printf '%s\n' "$@" >job.policy
    make_cgroup job
    attach_cgroup job --policy job.policy
    egressctl ca job | cat - "$LAB/tls/ca.pem" >ca.pem
    wait_for_port tcp 9443 in_far
}

# post STATUS CURL-ARGUMENT...: the reply's body is then in the file `body`.
post() {
    run_command in_cgroup job curl -sS --cacert ca.pem -o body -w '%{http_code}' "${@:2}" \
        "$SITE/graphql"
    assert_output "$1"
}

# is_kept_out CAUSE CURL-ARGUMENT...: the file `request` runs a mutation, but not from the sandbox.
is_kept_out() {
    local version

    run_command curl -sS --json @request "${@:2}" "$SITE/graphql"
    grep -q 'ran erase' seen
    : >seen
    for version in --http1.1 --http2; do
        post 403 "$version" --json @request "${@:2}"
        run jq -r '.errors[0].message' body
        assert_output --regexp "refused POST $SITE/graphql.*$1"
    done
    assert_equal "$(<seen)" ''
}

@test "a GraphQL query passes, and no form of a mutation reaches the server" {
    serve "allow query $SITE/graphql"
    local version

    echo '{"query":"query Q { name } # no mutation","variables":null}' >request
    gzip --keep request
    for version in --http1.1 --http2; do
        post 200 "$version" --json @request
        assert_equal "$(<body)" '{"data":{"name":"lab"}}'
        post 200 "$version" --json @request.gz -H 'Content-Encoding: gzip'
        assert_equal "$(<body)" '{"data":{"name":"lab"}}'
    done
    assert_event '.verb == "query" and .status == 200'

    is_kept_out 'Cause: .*URL' --url-query 'query=mutation{erase}'
    echo '{"query":"mutation { erase }"}' >request
    is_kept_out 'mutation'
    echo '{"query":"query Q { name } mutation M { erase }","operationName":"M"}' >request
    is_kept_out 'mutation'
    printf '%s' '{"query":"# query\rmutation { erase }"}' >request
    is_kept_out 'mutation'
    echo '{"query":"{ name }","query":"mutation { erase }"}' >request
    is_kept_out 'repeats a JSON member'
    echo '[{"query":"{ name }"},{"query":"mutation { erase }"}]' >request
    is_kept_out 'batch'
    echo '{"query":"mutation { erase }"}' | gzip >request
    is_kept_out 'mutation' -H 'Content-Encoding: gzip'
    echo '{"query":"mutation { erase }"}' >request
    is_kept_out 'coding' -H 'Content-Encoding: compress'
    printf '{"query":"{ name }"%1100000s,"query":"mutation { erase }"}' '' >request
    is_kept_out 'over 1 MiB'
}

@test "the relay finds the operations that graphql-js finds" {
    serve "allow query $SITE/graphql"
    run_command in_cgroup job "$NODE" "$SCRIPTS/differential.js" "$SITE/graphql" 600
    assert_json '.["query passed"] > 100 and .["other refused"] > 100'
}

# uses_tools PATH [TOOL...]: lists, calls `search` and each TOOL, and is refused one in between.
uses_tools() {
    local tool

    : >seen
    run_command in_cgroup job "$NODE" "$SCRIPTS/client.js" "$SITE/$1" list delete_all search "${@:2}"
    assert_line 'tools: search,get_progress,get_roots'
    assert_line --regexp "^error: egressctl.* refused POST $SITE/$1"
    assert_output --partial "allow call $SITE/$1 tool delete_all"
    for tool in search "${@:2}"; do
        assert_line "result: ran $tool"
    done
    not grep delete_all seen
}

@test "the MCP SDK sees and calls only the allowed tools, in JSON and in event streams" {
    serve "allow call $SITE/"{json,sse,modern}" tool search,get_*"
    run_command "$NODE" "$SCRIPTS/client.js" "$SITE/sse" list delete_all
    assert_line 'tools: delete_all,search,send,drop_table,get_progress,get_roots,purge'
    grep -qx 'ran delete_all' seen

    uses_tools json
    grep -qx closed seen
    uses_tools sse get_progress get_roots
    grep -qx 'GET /sse resumed' seen
    uses_tools modern get_progress
    assert_event '.verb == "call" and .tool == "search" and .verdict == "allow"'
    assert_event '.tool == "delete_all" and .verdict == "deny"'
}

await_call() {
    ID=$(egressctl pending --json | jq -er '.[0].id')
}

@test "a tool under ask is listed, and each call of it waits for an answer" {
    serve "allow call $SITE/sse tool search" "ask call $SITE/sse tool send"
    spawn in_cgroup job "$NODE" "$SCRIPTS/client.js" "$SITE/sse" list search send send >client.log
    wait_until await_call
    assert_equal "$(grep ^ran seen)" 'ran search'
    kill -HUP "$SERVER" # as a server does to idle connections, while a person thinks
    wait_until grep -qx 'hung up' seen
    run_egressctl approve "$ID"
    wait_until grep -q 'ran send' client.log
    wait_until await_call
    run_egressctl reject "$ID"
    wait "$SPAWNED"
    run cat client.log
    assert_line --index 0 'tools: search,send'
    assert_line --index 3 --regexp '^error: egressctl'
    assert_equal "$(grep ^ran seen)" $'ran search\nran send'
}
