#!/usr/bin/env bats
# Web Bot Auth: what a real nginx receives, as Cloudflare's verifier judges it.

load ../lab/lab
load ../lab/warm
load nginx

SIGNING=(--sign-key bot.key --sign-agent https://bot.example)
SITE=https://allowed.test:$NGINX_HTTPS

setup() {
    lab_setup
    openssl genpkey -algorithm ed25519 -out bot.key
    chmod 644 bot.key
    egressctl sign-directory bot.key >directory.json
    printf '%s\n' "allow .test tcp $NGINX_HTTPS tls" "allow .test tcp $NGINX_HTTP http" >plain.policy
    echo 'sign allowed.test' | cat plain.policy - >bot.policy
}

# verify request|response URL HEADERS [URL HEADERS]...
verify() {
    local -r programs=$("$BATS_TEST_DIRNAME/signing/programs")

    run_command env "NODE_PATH=$programs/node_modules" "$programs/node" \
        "$BATS_TEST_DIRNAME/signing/verify.js" directory.json "$@"
}

start_witness() {
    # shellcheck disable=SC2016  # These are nginx's variables.
    start_nginx 'location = /signed { return 200 "Signature-Agent: $http_signature_agent\nSignature-Input: $http_signature_input\nSignature: $http_signature\n"; }'
}

@test "a request verifies, whatever the workload adds to it, and a tampered one does not" {
    start_witness
    # shellcheck disable=SC2016
    run_egressctl run --policy ./bot.policy "${SIGNING[@]}" -- bash -ec '
        forged=(-H "Signature-Agent: \"https://other.example\"" -H "Signature: sig1=:AAAA:"
            -H "signature-input: sig1=(\"@path\")")
        curl -sSf --http1.1 "${forged[@]}" -o http1 "$1/headers"
        curl -sSf --http2 "${forged[@]}" -o http2 "$1/signed"
        curl -sSf -o other "${1/allowed/other}/headers" --http1.1
        curl -sSf -o plain "$2/headers"
        cat bot.key' bash "$SITE" "http://allowed.test:$NGINX_HTTP"
    assert_output ''
    nginx_requests 'path=/signed .* protocol=HTTP/2.0'
    run_command grep -ci ^signature http1 other plain
    assert_output $'http1:3\nother:0\nplain:0'

    sed 's/bot\.example/other.example/' http1 >other-agent
    sed 's/expires=/&1/' http2 >later
    verify request "$SITE" http1 "$SITE" http2 "${SITE/allowed/other}" http1 "$SITE" other-agent "$SITE" later
    assert_output $'verified\nverified\ninvalid signature\ninvalid signature\ninvalid signature'
}

@test "the key serves a later reload and a new daemon, and is never shown" {
    start_witness
    make_cgroup job
    run_egressctl 1 attach --cgroup "$CGROUP" --name job --policy ./bot.policy
    assert_stderr --regexp "'sign allowed.test' \(.*bot.policy:3\) needs a key"
    run_egressctl 1 attach --cgroup "$CGROUP" --sign-key directory.json --sign-agent https://bot.example
    assert_stderr --partial '--sign-key is not the JWK of one private key'

    run_egressctl attach --cgroup "$CGROUP" --name job --policy ./plain.policy --inspect other.test
    run_egressctl 1 reload job --policy ./bot.policy
    assert_stderr --partial 'needs a key'
    run_egressctl detach job

    run_egressctl attach --cgroup "$CGROUP" --name job --policy ./plain.policy "${SIGNING[@]}"
    egressctl ca job >ca.pem
    run_egressctl daemon --stop
    run_egressctl reload job --policy ./bot.policy
    run_command in_cgroup job curl -sSf --cacert ca.pem -o seen "$SITE/signed"
    verify request "$SITE" seen
    assert_output verified

    { egressctl status job --json && egressctl list --json && events; } >shown
    run_command 1 grep -F "$(sed -n 2p bot.key)" shown
}

@test "the directory's headers verify at its own site alone" {
    egressctl sign-directory bot.key --headers https://bot.example >string
    egressctl sign-directory bot.key --headers sig1=https://bot.example --for 1h >dictionary
    verify response https://bot.example string https://bot.example dictionary https://other.example string
    assert_output $'verified\nverified\ninvalid signature'
    grep -Fx "Content-Digest: sha-256=:$(openssl dgst -sha256 -binary directory.json | base64):" dictionary
}
