#!/usr/bin/env bats
# The name on the wire, with Go and Chromium.

load ../lab/lab
load ../lab/clients
load ../e2e/wire.bash

TIMEOUT=$((TIMEOUT * 3))

@test "Go: HTTP/2, with and without a retry request" {
    local port

    CGO_ENABLED=0 GOPROXY=off go build -o client "$WIRE/client.go"
    start_site
    for port in 9443 9444; do
        run_allowed --allow "$SITE_RULE" -- ./client "allowed.test:$port" https://allowed.test/
        assert_output 'allowed.test TLSv1.3 HTTP/2.0 new'
    done
    assert_site_refused ./client allowed.test:9443 https://denied.test/
}

# Its hello has a post-quantum key share, GREASE ECH, and extensions in a random order.
@test "Chromium: HTTP/2, with and without a retry request" {
    local -r browse=(chromium --log-level=3 --headless --disable-gpu --no-first-run --incognito
        --ignore-certificate-errors --host-resolver-rules='MAP denied.test allowed.test' --dump-dom)
    local port

    start_site
    for port in 9443 9444; do
        run_egressctl run --user "$LAB_USER" --allow "$SITE_RULE" -- \
            "${browse[@]}" "https://allowed.test:$port/"
        assert_output --partial 'allowed.test TLSv1.3 HTTP/2.0'
    done
    refute_event '.verdict == "deny" and .layer == "packet" and .port >= 9443'

    run_command as_user "${browse[@]}" https://denied.test:9443/
    assert_output --partial 'denied.test TLSv1.3 HTTP/2.0'
    truncate --size=0 site.log
    run_egressctl '?' run --user "$LAB_USER" --allow "$SITE_RULE" -- \
        "${browse[@]}" https://denied.test:9443/
    assert_event '.verdict == "deny" and .reason == "wrong-name" and .name == "denied.test"'
    assert not grep -a denied.test site.log
}
