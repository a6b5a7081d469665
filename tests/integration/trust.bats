#!/usr/bin/env bats
# Real clients reach an inspected name with no set-up, and still verify a name that is not.

load ../lab/lab
load ../lab/warm
load ../lab/clients
load ../lab/authority

TIMEOUT=$((TIMEOUT * 3))
IMPOSTOR=other.test:9443

setup_file() {
    NEWER=$("$REPO/tests/integration/trust/programs")
    export NEWER
}

# The impostor has the right name, in a certificate of its own making.
setup() {
    lab_setup
    unset NODE_EXTRA_CA_CERTS
    make_authority impostor -addext subjectAltName=DNS:other.test -config /dev/null
    spawn in_far openssl s_server -accept 9443 -cert impostor.pem -key impostor.key -www -quiet \
        </dev/null &>/dev/null
    wait_for_port tcp 9443 in_far
}

# check_client COMPLAINT COMMAND...: SITE in COMMAND stands for a host. $output is the first run's.
check_client() {
    local -r name=client-$((++_clients)) command=("${@:2}")
    local -r options=(run --user "$LAB_USER" --allow 'read https://allowed.test' --allow 'other.test tcp 9443')

    run_egressctl '?' "${options[@]}" -- "${command[@]//SITE/$IMPOSTOR}"
    [[ $output$stderr =~ $1 ]] || fail "no complaint like: $1"
    refute_event ".layer == \"http\" and .name == \"other.test\""

    run_egressctl "${options[@]}" --name "$name" -- "${command[@]//SITE/allowed.test}"
    assert_event ".sandbox == \"$name\" and .layer == \"http\" and .status == 200"
}

_clients=0

@test "curl, wget, git, Node and Python 3.13" {
    check_client 'self.signed certificate' curl -sS https://SITE/
    assert_output 'hello from allowed.test'
    check_client 'is not trusted' wget -O- https://SITE/
    assert_output 'hello from allowed.test'

    make_repository "$LAB/www/allowed.test/app.git"
    check_client 'certificate verification failed' git clone https://SITE/app.git
    assert_equal "$(<app/README)" 'read me'

    check_client SELF_SIGNED_CERT node -e 'fetch("https://SITE/").then(r => r.text()).then(console.log)'
    assert_output 'hello from allowed.test'
    check_client CERTIFICATE_VERIFY_FAILED "$NEWER/python3.13" -c 'import ssl, urllib.request
assert ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("https://SITE/").read().decode())'
    assert_output 'hello from allowed.test'
}

@test "pip, uv, npm and cargo" {
    publish_wheel allowed.test
    cp "$LAB"/www/files.pythonhosted.org/*.whl "$LAB/www/allowed.test/"
    sed -i s/files.pythonhosted.org/allowed.test/ "$LAB/www/allowed.test/simple/requests/index.html"
    # Debian's own pip is patched to read the system's store.
    check_client CERTIFICATE_VERIFY_FAILED "$NEWER/python3.13" -m pip download --retries 0 \
        --disable-pip-version-check --index-url https://SITE/simple requests
    check_client UnknownIssuer env UV_HTTP_RETRIES=0 "$NEWER/uv" pip install \
        --python "$NEWER/python3.13" --target installed --index-url https://SITE/simple requests
    assert [ -d installed/requests-2.0.dist-info ]

    serve_file allowed.test/greeting \
        <<<'{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"version": "1.0.0"}}}'
    check_client SELF_SIGNED_CERT npm view --fetch-retries 0 --no-update-notifier \
        --registry https://SITE/ greeting version
    assert_output 1.0.0

    serve_file allowed.test/api/v1/crates \
        <<<'{"crates": [{"name": "greeting", "max_version": "1.0.0"}], "meta": {"total": 1}}'
    # shellcheck disable=SC2016  # For the sandbox.
    check_client 'certificate' sh -ec 'cd "$(mktemp -d)"; git init -q
        echo "{\"dl\": \"https://SITE/\", \"api\": \"https://SITE\"}" >config.json
        git add .; git -c user.name=tester -c user.email=tester@lab.test commit -qm "Add an index"
        cargo search --index "file://$PWD" greeting'
    assert_output --partial 'greeting = "1.0.0"'
}

@test "Go" {
    GOPROXY=off go build -o fetch "$REPO/tests/integration/trust/fetch.go"
    check_client 'signed by unknown authority' ./fetch https://SITE/
    assert_output 'hello from allowed.test'
}

@test "Java, with the system's store and with a JDK's own in PKCS #12" {
    javac -d . "$REPO/tests/integration/trust/Fetch.java"
    check_client 'PKIX path' java Fetch https://SITE/
    assert_output 'hello from allowed.test'
    assert_stderr ''

    # As the JDK's own `cacerts` is made where it has no password. It must keep what it trusted.
    keytool -J-Dkeystore.pkcs12.{certProtectionAlgorithm,macAlgorithm}=NONE -importcert -noprompt \
        -keystore store -storetype PKCS12 -file "$LAB/tls/ca.pem"
    JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=$WORK/store run_allowed --allow other.test \
        --allow 'read https://allowed.test' -- java Fetch https://{allowed,other}.test/
    assert_output $'hello from allowed.test\nhello from other.test'
}

@test "Chromium, which keeps the authorities of its own policy" {
    local -r browse=(chromium --headless --disable-gpu --no-first-run --incognito --dump-dom)

    # That number is ERR_CERT_AUTHORITY_INVALID.
    check_client 'net_error -202' "${browse[@]}" https://SITE/
    assert_output --partial 'hello from allowed.test'

    mkdir -p /etc/chromium/policies/managed
    jq -n --arg ca "$(openssl x509 -in "$LAB/tls/ca.pem" -outform DER | base64 -w 0)" \
        '{CACertificates: [$ca]}' >/etc/chromium/policies/managed/lab.json
    serve_file allowed.test/page.html <<<'<body><script src="https://other.test/a.js"></script>'
    serve_file other.test/a.js <<<'document.body.append("script ran")'
    run_egressctl run --user "$LAB_USER" --allow 'read https://allowed.test' --allow other.test -- \
        "${browse[@]}" https://allowed.test/page.html
    assert_output --partial 'script ran'
}
