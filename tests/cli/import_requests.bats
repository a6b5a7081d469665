#!/usr/bin/env bats
# `import` of settings that allow only some requests to a host.

load ../lab/common
load import

# codex DOMAINS [LINE...]: a profile with a network.
codex() {
    printf '%s\n' 'default_permissions = "p"' '[permissions.p.network]' 'enabled = true' \
        "domains = { $1 }" "${@:2}"
}

# hook NAME METHODS PATHS [KEY]: for a.example.
hook() {
    echo "mitm.hooks.$1 = { host = \"A.example\", methods = [$2], path_prefixes = [$3]${4:+, $4} }"
}

# http PORT RULES [KEYS]: a Cilium policy for a.example.
http() {
    cilium a "egress: [{toPorts: [{ports: [{port: '53'}], rules: {dns: [{matchPattern: '*'}]}}]},
        {toFQDNs: [{matchName: a.example}], toPorts: [{ports: [$1], rules: {http: [$2]}${3:+, $3}}]}]"
}

@test "a list's URL is that path, what is below a final slash, or with a query that URL" {
    imports --strict -- 'allow https://a.example/one/Project' 'allow http://b.example:8080/pub/'{,'*/**'} \
        'allow https://c.example/page?id=7 exact' 'allow https://*.d.example/*.js' <<'END'
https://a.example/one/Project
http://b.example:8080/pub/
https://c.example/page?id=7
https://*.d.example/*.js
END
    allows 'POST https://a.example/one/Project?a' 'GET http://b.example:8080/pub/'{,a/b}
    denies 'GET https://a.example/one/Project/a' 'GET http://b.example:8080/'{pub,public} \
        'GET https://c.example/page?id=8'
    imports -- 'allow a.example tcp 443' \
        < <(printf '%s\n' a.example 'https://b.example/'{a/../,a//b,%2e%2e/,'a\b'} https://192.0.2.7/a)
    imports --from awf -- <<<https://a.example/path
}

@test "Codex's limited mode is three methods" {
    imports --strict -- 'allow GET,HEAD,OPTIONS '{http,https}'://a.example/**' \
        'allow GET,HEAD,OPTIONS '{http,https}://{,'*.'}'b.example/**' 'deny c.b.example' \
        < <(codex '"a.example" = "allow", "**.b.example" = "allow", "c.b.example" = "deny"' 'mode = "limited"')
    allows 'GET https://x.b.example/a'
    denies 'POST https://a.example/' 'GET https://c.b.example/' a.example:22
    imports -- < <(codex '"a.example" = "allow"' 'mode = "other"')
}

@test "Codex's hooks are the only requests to their host" {
    local -r host='"a.example" = "allow"'
    local domains

    imports -- 'allow GET,POST https://a.example/'{repos/acme/{,'*/**'},'v1*/**','x/*/y','z/*/**'} \
        < <(codex "$host" \
            "$(hook a '"get", "POST"' '"/repos/acme/", "literal:/v1", "pattern:/x/*/y", "pattern:/z/**"' 'action = ["a"]')" \
            "$(hook b '"PUT"' '"/"' 'headers = { x = ["1"] }')" "$(hook c '"PUT"' '"/"' 'body = 1')" \
            "$(hook d '"write"' '"/"')" "$(hook e '"PUT"' '"/a*", "/a private", "pattern:/{a,b}", ""')")
    assert_stderr --partial 'no header is removed or added'
    allows 'GET https://a.example/'{repos/acme/,repos/acme/a/b,v1,v12/a}
    denies 'GET https://a.example/'{repos/acme,repos/other/a,z} 'PUT https://a.example/v1'

    imports -- 'allow GET https://a.example/**' < <(codex "$host" 'mode = "limited"' "$(hook a '"GET", "PUT"' '"/"')")
    for domains in '' '"a.example:8443" = "allow"' "$host, \"*.example\" = \"allow\"" "\"**.a.example\" = \"allow\", $host"; do
        codex "$domains" "$(hook a '"GET"' '"/a"')" | egressctl import >imported.policy
        denies 'GET https://a.example/b' 'GET https://a.example/a'
    done
}

@test "Cilium's HTTP rules convert where an expression is a set of methods, a path or a prefix" {
    local -r tls='terminatingTLS: {secret: {name: a}}, originatingTLS: {secret: {name: b}}'
    local rule

    imports --strict -- 'allow GET,HEAD http://a.example/a.txt exact' 'allow PUT http://a.example/b/'{,'*/**'} \
        'allow http://a.example/c exact' 'allow http://a.example/c/'{,'*/**'} \
        < <(http '{port: "80"}' "{method: '^(GET|HEAD)$', path: '/a\.txt'},
            {method: PUT, path: '/b/.*', host: 'a\.example'}, {path: '/c(/.*)?$'}")
    allows 'GET http://a.example/'{a.txt,c,c/d?e} 'PUT http://a.example/b/c'
    denies 'GET http://a.example/'{a.txt?b,cd} 'PUT http://a.example/b' a.example:443
    imports --strict -- 'allow https://a.example:8443/**' < <(http '{port: "8443", protocol: TCP}' '{}' "$tls")

    for rule in "{path: '/a/[0-9]+'}" "{path: '/a|/b'}" "{path: '/ab?'}" "{path: '/a\.*'}" "{path: '/a/.*/b'}" \
        "{path: '/\*'}" "{path: '/\d'}" '{method: G.T}' '{method: get}' '{method: WRITE}' "{method: 'GET|'}" \
        '{host: b.example}' "{headers: ['A: b']}" '{method: [GET]}'; do
        imports -- < <(http '{port: "80"}' "$rule")
        assert_stderr --partial 'not imported'
    done
    for rule in '{port: "443"}' '{port: "80", protocol: UDP}' '{port: "0"}' '{port: "80", endPort: "81"}' '{port: web}'; do
        imports -- < <(http "$rule" '{}')
        assert_stderr --partial 'not imported'
    done
    imports -- < <(http '{port: "443"}' '{}' "$tls, serverNames: [b.example]")
}
