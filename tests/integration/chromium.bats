#!/usr/bin/env bats
# Chromium has its own resolver and its own sandbox, and calls home unasked.

load ../lab/lab

TIMEOUT=$((TIMEOUT * 3))
BROWSE=(chromium --log-level=3 --headless --disable-gpu --no-first-run --incognito --dump-dom)

# Chromium does not read the system's trust store.
setup_file() {
    mkdir -p /etc/chromium/policies/managed
    jq -n --arg ca "$(openssl x509 -in "$LAB/tls/ca.pem" -outform DER | base64 -w 0)" \
        '{CACertificates: [$ca]}' >/etc/chromium/policies/managed/lab.json
}

@test "Chromium renders an allowed page, less its script from a denied host" {
    serve_file allowed.test/page.html <<'END'
<body><script src="https://other.test/a.js"></script><script src="https://denied.test/a.js"></script>
END
    serve_file other.test/a.js <<<'document.body.append("allowed script ran")'
    serve_file denied.test/a.js <<<'document.body.append("denied script ran")'

    assert_blocked '.name == "denied.test"' --far "dst=($DENIED4|$DENIED6)" \
        --allow allowed.test --allow other.test -- "${BROWSE[@]}" https://allowed.test/page.html
    assert_success
    assert_output --partial 'allowed script ran'
    refute_output --partial 'denied script ran'
    assert_equal "$(far_queries | cut -d ' ' -f 1 | sort -u)" $'name=allowed.test\nname=other.test'
}

@test "Chromium cannot open a denied page" {
    assert_blocked '.name == "denied.test"' --allow allowed.test -- \
        "${BROWSE[@]}" https://denied.test/
    refute_output --partial 'hello from denied.test'
}
