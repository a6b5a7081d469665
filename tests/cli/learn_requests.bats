#!/usr/bin/env bats
# `learn` on the events of an inspected run.

load ../lab/common

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# event FIELDS: appends a connection to a.example, with jq's FIELDS in place of the usual ones.
event() {
    jq -nc '{type: "decision", verdict: "audit", reason: "no-rule", layer: "connect", name: "a.example",
        protocol: "tcp", address: "203.0.113.9", port: 443, comm: "curl"} + {'"$1"'}' >>events
}

# requests FIELDS METHOD PATH...
requests() {
    jq -nc --arg method "$2" '$ARGS.positional[] as $path | {type: "decision", verdict: "audit",
        reason: "no-rule", layer: "http", inspected: true, name: "a.example", protocol: "tcp",
        address: "203.0.113.9", port: 443, comm: "curl", $method} + {'"$1"'} |
        .url = (if .port == 80 then "http://" else "https://" end) + .name + $path' \
        --args "${@:3}" >>events
}

# learns RULE...: exactly these are in force.
learns() {
    egressctl learn events 2>warnings >learned.policy
    assert_equal "$(sed '/^#/d; /^$/d; s/ *# .*//' learned.policy)" "$(printf 'allow %s\n' "$@")"
    run_egressctl check learned.policy
}

# verdicts STATUS METHOD PATH...
verdicts() {
    local path
    for path in "${@:3}"; do
        run_egressctl "$1" explain learned.policy "$2 https://a.example$path"
    done
}

@test "requests become methods and prefixes, with no rule for their name and port" {
    local -r reads=(/ '/search?q=secret' /v2/{intro,api/{a,b/c}} /files/{1,2}.tgz /simple/{a,b,c,d}/)

    event 'layer: "dns"'
    event ''
    event 'protocol: "udp"'
    event 'port: 22, inspected: true'
    requests '' GET "${reads[@]}"
    requests '' HEAD /search
    requests '' POST /search /repos/{one,two}/issues
    requests '' PUT /up/{1,2,3,4}
    requests 'write: true' GET /socket
    requests 'method_override: true' POST /odd
    requests 'port: 80' GET /plain
    learns 'a.example tcp 22' 'read https://a.example/' 'read https://a.example/files/*' \
        'write https://a.example/odd' 'POST https://a.example/repos/'{one,two}/issues \
        'POST,read https://a.example/search' 'read https://a.example/simple/**' \
        'GET https://a.example/socket' 'PUT https://a.example/up/*' \
        'read https://a.example/v2/'{api/a,api/b/c,intro} 'read http://a.example/plain'
    verdicts 0 GET "${reads[@]}"
    verdicts 1 GET /other /files/a/b /up/1
    verdicts 1 POST /repos/three/issues /files/1.tgz
}

@test "a method that is spelled like a verb is a write" {
    requests '' READ /a
    requests '' QUERY /b
    learns 'write https://a.example/'{a,b}
}

@test "a crawl gives a few rules" {
    requests '' GET /docs /docs/{a,b,c}/{a,b,c}/index /My%20Files/{a,b}
    requests 'name: "b.example"' GET /page{1..200} /@scope%2fname
    learns 'read https://a.example/My%20Files/*' 'read https://a.example/docs/**' 'read https://b.example/**'
}

@test "a path that the workload chose is admitted, and is no wildcard, option or rule" {
    local -r paths=('/*' '/a/**' /b/@scope%2fname '/c/x;y' /d/../e '/f/é' /g//h '/i/%2a' "/j/'\$(id)'")
    local path

    for path in "${paths[@]}"; do
        rm -f events
        requests '' POST "$path"
        egressctl learn events >learned.policy
        verdicts 0 POST "$path"
        verdicts 1 POST /z "${path:0:2}/z"
        not grep -F '*' learned.policy
    done
    rm events
    requests '' GET $'/a private\nallow *' '/b/#c' '/c/../d?q='
    requests '' 'GET,PUT' /e
    requests 'name: "*.example"' GET /
    egressctl learn events >learned.policy 2>warnings
    run_egressctl check learned.policy
    refute_output --regexp '\*| private|PUT'
    assert_regex "$(<warnings)" 'left out [0-9] of the paths'
}

@test "a refused request or a client that made none opens nothing, and a grant settles a doubt" {
    event 'verdict: "allow", reason: "rule"'
    requests 'verdict: "deny"' POST /denied /granted
    requests 'reason: "deny-rule"' DELETE /forbidden
    event 'type: "grant", grant: "POST https://a.example/granted"'
    event 'type: "grant", grant: "PUT https://unused.example/a"'
    requests 'verdict: "allow", reason: "rule"' POST /granted
    event 'name: "pins.example"'
    event 'name: "pins.example", layer: "http", inspected: true, verdict: "deny", reason: "untrusted-authority"'
    requests 'name: "db.example", address: "10.1.2.3"' GET /private
    event 'type: "grant", grant: "wiki.example tcp any private"'
    requests 'name: "wiki.example", address: "10.1.2.4", verdict: "allow", reason: "rule"' GET /page
    learns 'POST https://a.example/granted' 'read https://wiki.example/page private'
    run_egressctl learn --json events
    assert_json '[.rules[] | select(.doubt) | "\(.doubt): \(.rule)"] == [
        "private: allow read https://db.example/private private",
        "forbidden: allow DELETE https://a.example/forbidden",
        "denied: allow POST https://a.example/denied",
        "no-request: allow pins.example tcp 443"]'
}

@test "plain HTTP that was not inspected gives a name, and a proxy or a stand-in address no rule" {
    requests 'inspected: null, port: 80, verdict: "allow", reason: "rule"' GET /a /b
    event 'name: "b.example", address: "198.18.0.7"'
    event 'name: null, address: "198.19.255.1"'
    event 'name: "c.example", address: "198.18.0.8", reason: "raw-socket"'
    event 'name: "proxy.example", port: 3128, obstacle: "proxy"'
    sed -i 's/"inspected":null,//' events
    learns 'a.example tcp 80' 'b.example tcp 443'
    not grep 198 learned.policy
}

@test "git, GraphQL and MCP become their own verbs, with the branches and tools that were seen" {
    requests 'verb: "fetch"' GET '/app.git/info/refs?service='
    requests 'verb: "fetch"' POST /app.git/git-upload-pack
    requests 'verb: "push"' GET /{app.git,dry}'/info/refs?service='
    requests 'verb: "push"' POST /{app.git,unread}/git-receive-pack
    requests 'verb: "push", refs: ["refs/heads/b", "refs/heads/a,*"]' POST /app/git-receive-pack
    requests 'verb: "push", refs: ["refs/heads/b", "refs/tags/v1"]' POST /tags/git-receive-pack
    requests 'verb: "push", refs: ["refs/heads/b", "refs/heads/main"], verdict: "deny"' POST /app/git-receive-pack
    requests 'verb: "query"' POST /graphql
    requests 'verb: "call"' POST /{mcp,idle}
    requests 'verb: "call", tool: "search"' POST /mcp
    learns 'fetch https://a.example/app' 'push https://a.example/app branch a%2C%2A,b' \
        'push https://a.example/dry branch none' 'query https://a.example/graphql' \
        'call https://a.example/idle tool none' 'call https://a.example/mcp tool search' \
        'push https://a.example/tags' 'push https://a.example/unread'
    grep -q '^# *allow push https://a.example/app branch main ' learned.policy
}
