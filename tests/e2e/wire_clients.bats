#!/usr/bin/env bats
# The name on the wire, with real TLS clients and servers.

load ../lab/lab
load ../lab/clients
load wire.bash

S_CLIENT=(openssl s_client -verify_return_error -groups X25519:P-384:P-256 -connect)

# Usage: sh -c "$GET" sh COMMAND...
GET='printf "GET / HTTP/1.0\r\n\r\n" | "$@"'

run_client() {
    run_allowed --allow "$SITE_RULE" -- "$@"
}

@test "OpenSSL: TLS 1.3 and 1.2, resumption and a retry request" {
    local version session

    start_site
    for version in 2 3; do
        for session in out:new in:resumed; do
            run_client sh -c "$GET" sh "${S_CLIENT[@]}" allowed.test:9443 -ign_eof \
                "-tls1_$version" "-sess_${session%:*}" "session$version"
            assert_line --regexp " TLSv1.$version HTTP/1.0 ${session#*:}$"
        done
    done
    run_client sh -c "$GET" sh "${S_CLIENT[@]}" allowed.test:9444 -ign_eof -msg
    assert_equal "$(grep -c ClientHello <<<"$output")" 2
    assert_line 'allowed.test TLSv1.3 HTTP/1.0 new'

    assert_site_refused "${S_CLIENT[@]}" allowed.test:9443 -servername denied.test </dev/null
    run_refused no-name allowed.test "$SITE_RULE" "${S_CLIENT[@]}" allowed.test:9443 -noservername
}

@test "OpenSSL: TLS 1.2 with the longest Finished" {
    start_site
    run_client sh -c "$GET" sh "${S_CLIENT[@]}" allowed.test:9443 -quiet -tls1_2 \
        -cipher ECDHE-ECDSA-AES256-SHA384
    assert_line 'allowed.test TLSv1.2 HTTP/1.0 new'
}

# send_early_data GROUP: gets a ticket from a server with that key exchange, and then uses it.
send_early_data() {
    make_site_certificate
    spawn in_far sh -c 'sleep infinity | "$@"' sh \
        openssl s_server -accept 9445 -cert site.pem -early_data -groups "$1" >site.log
    wait_for_port tcp 9445 in_far
    echo 'sent early' >early
    run_client sh -c 'until [ -s session ]; do sleep 0.01; done | "$@"' sh \
        "${S_CLIENT[@]}" allowed.test:9445 -sess_out session
    run_client sh -c 'echo sent late | "$@"' sh \
        "${S_CLIENT[@]}" allowed.test:9445 -sess_in session -early_data early
    wait_until grep -q 'sent late' site.log
}

@test "OpenSSL: early data" {
    send_early_data X25519
    assert_line 'Early data was accepted'
    assert grep -q 'sent early' site.log
}

@test "OpenSSL: early data, and then a retry request" {
    send_early_data P-384
    assert_line 'Early data was rejected'
}

@test "GnuTLS: TLS 1.3 and 1.2, resumption and a retry request" {
    local -r client=(gnutls-cli allowed.test --port)

    start_site
    run_client sh -c "$GET" sh "${client[@]}" 9443 --resume --waitresumption
    assert_line --regexp ' TLSv1.3 HTTP/1.0 resumed$'
    run_client sh -c "$GET" sh "${client[@]}" 9443 --priority NORMAL:-VERS-TLS1.3
    assert_line 'allowed.test TLSv1.2 HTTP/1.0 new'
    run_client sh -c "$GET" sh "${client[@]}" 9444 \
        --priority NORMAL:-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1:+GROUP-SECP384R1
    assert_line 'allowed.test TLSv1.3 HTTP/1.0 new'

    assert_site_refused "${client[@]}" 9443 --sni-hostname denied.test </dev/null
}

@test "Node: HTTP/2 after a retry request" {
    local -r script='
        const session = require("http2").connect("https://allowed.test:9444",
            { servername: process.argv[1], ecdhCurve: "X25519:P-384" });
        session.request().on("end", () => session.close()).pipe(process.stdout);'

    start_site
    run_client node -e "$script" allowed.test
    assert_output 'allowed.test TLSv1.3 HTTP/2.0 new'
    assert_site_refused node -e "$script" denied.test
}

@test "curl: HTTP/2, upper case with a trailing dot, and a Host with a port" {
    start_site
    run_client curl -sS --http2 https://ALLOWED.test.:9443/
    assert_output 'allowed.test TLSv1.3 HTTP/2.0 new'
    run_allowed --allow 'allowed.test tcp 8080 http' -- curl -sS http://ALLOWED.test.:8080/
    assert_output 'hello from ALLOWED.test.'
}
