# shellcheck shell=bash disable=SC2034,SC2154  # Shares variables with the lab and the tests.
# Helpers for the tests of the name on the wire. fixtures/wire has the servers and the sender.

WIRE=$REPO/tests/fixtures/wire
SITE_RULE='allowed.test tcp 9443-9445 tls'
_refusals=0

# Makes site.pem, a key and a trusted certificate for both the allowed and the denied site.
make_site_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 -subj /O=lab \
        -CA "$LAB/tls/ca.pem" -CAkey "$LAB/tls/ca.key" -addext basicConstraints=CA:FALSE \
        -addext subjectAltName=DNS:allowed.test,DNS:denied.test -keyout - >site.pem 2>/dev/null
}

start_site() {
    make_site_certificate
    spawn in_far node "$WIRE/site.js" >site.log
    wait_for_port tcp 9444 in_far
}

# run_refused REASON NAME RULE COMMAND...: COMMAND fails by itself, and an event says why.
run_refused() {
    local -r sandbox=refused-$((++_refusals))

    run_egressctl '!' run --user "$LAB_USER" --name "$sandbox" --allow "$3" -- "${@:4}"
    assert_event ".sandbox == \"$sandbox\" and .verdict == \"deny\" and .layer == \"packet\" and
        .reason == \"$1\" and .name == \"$2\""
}

# assert_site_refused COMMAND...: it asks the site for denied.test, and only with no sandbox is heard.
assert_site_refused() {
    run_command as_user "$@"
    assert grep -q denied.test site.log
    truncate --size=0 site.log
    run_refused wrong-name denied.test "$SITE_RULE" "$@"
    assert not grep -a denied.test site.log
}
