#!/usr/bin/env bats
# Request rules as `check` and `explain` read them.

load ../lab/common

setup() {
    fixtures=$REPO/tests/fixtures/policy
    export EGRESSCTL_DIR=$BATS_TEST_TMPDIR/instance
    cd "$BATS_TEST_TMPDIR" || return
}

@test "request rules have a normal form, which is its own" {
    local file
    for file in requests.policy requests.normal; do
        run_egressctl check --strict "$fixtures/$file"
        assert_output "$(<"$fixtures/requests.normal")"
    done
    run_egressctl check --inspect 'API.example.com.' --inspect '*'
    assert_output $'inspect *\ninspect api.example.com'
}

@test "a bad request rule is reported with its place and the fix" {
    cd "$fixtures"
    run_egressctl 2 check request_faults.policy
    assert_stderr "$(<request_faults.expected)"
}

@test "use with read keeps only the HTTP hosts, and the denials" {
    mkdir -p "$EGRESSCTL_DIR/policies"
    printf '%s\n' 'allow a.example tcp 22,80,443 udp 443' 'allow https://b.example:9000' \
        'allow c.example opaque' 'allow 192.0.2.7' 'allow https://d.example/x/**' \
        'allow POST https://d.example/y' 'allow GET,PUT https://d.example/z' \
        'allow fetch,push https://d.example/git branch a' 'allow call,query https://d.example/q' \
        'deny e.example' >"$EGRESSCTL_DIR/policies/team.policy"
    run_egressctl check <(echo 'use team read private zone z')
    assert_output - <<'END'
allow fetch https://d.example/git private zone z
allow query https://d.example/q private zone z
allow read http://a.example/** private zone z
allow read https://a.example/** private zone z
allow read https://b.example:9000/** private zone z
allow read https://d.example/x/** private zone z
allow read https://d.example/z private zone z
deny e.example
END
    run_egressctl check <(printf '%s\n' 'use pypi read' 'use pypi')
    assert_line 'allow read https://pypi.org/**'
    assert_line 'allow pypi.org tcp 443'

    touch "$EGRESSCTL_DIR/policies/read.policy"
    run_egressctl 2 check <(echo 'use pypi read')
    assert_stderr --partial "'read' is an option of 'use', and also the name of"
}

@test "under zones a request rule needs one, and a denial or an inspect does not" {
    run_egressctl check --allow 'a.example zone z' --deny 'PUT https://a.example' --inspect '*'
    run_egressctl 2 check --allow 'a.example zone z' --allow 'GET https://b.example'
    assert_stderr --partial '--allow:2:1: error: the policy has zones'
}

@test "a request denial is an error beside an address rule that would get round it" {
    local -r denial=(--deny 'POST https://a.example/x')

    run_egressctl 2 check "${denial[@]}" --allow @internet
    assert_stderr --partial "would get round 'deny POST https://a.example/x' (--deny:1); write 'allow *' in its place"
    run_egressctl 2 check "${denial[@]}" --allow 192.0.2.0/24
    assert_stderr --partial 'take tcp 443 out of it'
    run_egressctl 2 check "${denial[@]}" --allow 10.0.0.0/8 --allow '*.example private'
    run_egressctl 2 check --deny 'http://localhost:3000/admin' --allow '@host tcp 3000'
    run_egressctl 2 check pypi --ceiling <(printf '%s\n' 'allow @internet' 'deny PUT https://a.example')

    run_egressctl check "${denial[@]}" --allow '*' --allow '@internet tcp 22' --allow 10.0.0.0/8
}

@test "check warns of a request rule that does not do what it seems to" {
    printf '%s\n' 'allow a.example tcp 80,443' 'allow read https://a.example' \
        'allow PUT https://a.example/capped upload 1M' 'deny POST https://a.example/x' \
        'deny write https://b.example/**' 'allow POST https://b.example/x/*' \
        'allow read https://c.example/' 'allow GET https://db/1' 'allow GET https://db/2' >p.policy
    run_egressctl check --json p.policy
    assert_json '[.warnings[].line] == [2, 4, 6, 7, 8]'
    assert_json '.warnings[0].message | test("admits every request there, so this narrower rule does nothing")'
    assert_json '.warnings[1].message | test("add .deny POST http://a.example/x.")'
    assert_json '.warnings[2].message | test("never applies")'
}

@test "explain judges a request" {
    cp "$fixtures/requests.policy" p.policy
    run_egressctl explain p.policy 'https://docs.example.com/v2/a?b#c'
    assert_output 'allowed GET https://docs.example.com/v2/a?b by p.policy:1: allow GET,HEAD https://docs.example.com/v2/**'
    run_egressctl 1 explain p.policy 'POST https://api.example.com/x/../Gists'
    assert_line 'denied POST https://api.example.com/x/../Gists by p.policy:9: deny POST https://api.example.com/gists'
    run_egressctl 1 explain p.policy 'PUT https://docs.example.com/v2/*?key=1'
    assert_line 'This rule would permit it: allow PUT https://docs.example.com/v2/%2A'
    run_egressctl 1 explain --json p.policy 'GET https://docs.example.com/v2/..%2fv1'
    assert_json '.reason == "malformed" and .method == "GET" and .inspected and .why and (.suggestion | not)'
    run_egressctl 1 explain --json --allow a.example --ceiling <(echo 'allow read https://a.example') \
        'POST https://a.example'
    assert_json '.url == "https://a.example/" and .obstacle == "ceiling"'
    run_egressctl 2 explain p.policy 'read https://docs.example.com/'
    assert_stderr --partial 'one method and a URL'
}

@test "explain takes a URL for a request only where the name is inspected" {
    run_egressctl explain --allow a.example https://a.example/x
    assert_output 'allowed a.example:443/tcp by --allow:1: allow a.example tcp 443'
    run_egressctl explain --allow a.example --inspect a.example https://a.example/x
    assert_output 'allowed GET https://a.example/x by --allow:1: allow a.example tcp 443'
    run_egressctl explain --allow 'GET https://a.example/x' a.example
    assert_output --partial 'each request is judged too'
}

@test "explain knows that no rule opens UDP on an inspected port" {
    run_egressctl explain --allow 'a.example udp 123,443' --inspect '*' a.example:123/udp
    run_egressctl 1 explain --allow 'a.example udp 123,443' --inspect '*' a.example:443/udp
    assert_output 'denied a.example:443/udp: the name is inspected on this port, and QUIC would get round that'
    run_egressctl 1 explain --json --allow 'read https://a.example' a.example:443/udp
    assert_json '.suggestion | not'
}

@test "explain judges a fetch, a push, a query and a call" {
    cp "$fixtures/requests.policy" p.policy
    run_egressctl explain p.policy 'push https://git.example/acme/app.git branch agent/fix/x'
    assert_output --partial 'allowed push https://git.example/acme/app.git branch agent/fix/x by p.policy:11:'
    run_egressctl 1 explain --json p.policy 'push https://git.example/acme/app/ branch main'
    assert_json '.reason == "deny-rule" and .verb == "push" and .branch == "main"'
    run_egressctl 1 explain p.policy 'push https://git.example/acme/app'
    assert_line --partial 'the rules admit only some branches'
    run_egressctl 1 explain p.policy 'fetch https://git.example/acme/other.git'
    assert_line 'This rule would permit it: allow fetch https://git.example/acme/other upload 1M'
    run_egressctl explain p.policy 'query https://git.example/graphql'
    run_egressctl 1 explain p.policy 'POST https://git.example/graphql'
    assert_output --partial 'a rule depends on its body'
    run_egressctl explain p.policy 'call https://mcp.example/?key=1'
    assert_line --partial 'Some tools are refused there'
    run_egressctl 1 explain p.policy 'call https://new.example/mcp tool send'
    assert_line 'This rule would permit it: allow call https://new.example/mcp tool send'
    run_egressctl 1 explain p.policy 'POST https://shop.example/checkout'
    assert_line --partial 'held for approval POST https://shop.example/checkout by p.policy:15'
    assert_line 'This grant would permit it: POST https://shop.example/checkout'
    run_egressctl 2 explain p.policy 'push https://git.example/a branch agent/*'
    assert_stderr --partial "give one branch's name"
}

@test "check warns of a branch or a tool that limits nothing, and of an allow that always asks" {
    printf '%s\n' 'allow push https://a.example/x branch a' 'allow write https://a.example' \
        'allow call https://b.example/mcp tool a' 'allow call https://b.example/mcp' \
        'allow query https://c.example/graphql' 'ask write https://c.example' \
        'allow push https://d.example/x branch main' 'deny push https://d.example branch ma*' \
        'allow push https://d.example/x branch docs' 'allow fetch https://c.example' >p.policy
    run_egressctl check --json p.policy
    assert_json '[.warnings[] | [.line, (.message | match("limits nothing|wait for a person|never applies").string)]] ==
        [[1, "limits nothing"], [3, "limits nothing"], [5, "wait for a person"], [7, "never applies"]]'
    run_egressctl 2 check --ask 'write https://a.example/x' --allow @internet
    assert_stderr --partial "would get round 'ask write https://a.example/x'"
}
