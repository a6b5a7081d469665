#!/usr/bin/env bats
# The relay's two handshakes, and its way to the server.

load ../lab/lab
load ../lab/warm
load sockets

PEERS=(/usr/bin/python3 /tmp/tls/tls_peers.py)
INSPECTED=(--allow 'read https://*.tls.test:9443')
NEW_KEY=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc)

# certify FILE ISSUER DAYS EXTENSIONS [KEY]: ISSUER has a .pem and a .key.
certify() {
    openssl req -new -key "${5:-site.key}" -subj "/O=$1" |
        openssl x509 -req -CA "$2.pem" -CAkey "$2.key" -days "$3" -extfile <(echo "$4") -out "$1.pem"
} 2>>openssl.log

# One server for the file. The first label of a name picks its certificate.
setup_file() {
    local -r lab=$LAB/tls/ca names='subjectAltName=DNS:*.tls.test,DNS:plain.test'

    mkdir -m 755 /tmp/tls
    cd /tmp/tls || return
    cp "$BATS_TEST_DIRNAME/tls_peers.py" .
    openssl req -x509 "${NEW_KEY[@]}" -subj /O=self -addext "$names" -keyout site.key -out self.pem 2>openssl.log
    openssl req -x509 "${NEW_KEY[@]}" -subj /O=company -keyout company.key -out company.pem 2>openssl.log
    certify good "$lab" 1 "$names"
    certify expired "$lab" -1 "$names"
    certify wrong "$lab" 1 subjectAltName=DNS:elsewhere.test
    certify private company 1 "$names"
    spawn in_far "${PEERS[@]}" serve
    echo "$SPAWNED" >pid
    wait_for_port tcp 9443 in_far
}

teardown_file() {
    kill "$(</tmp/tls/pid)"
    lab_teardown_file
}

setup() {
    lab_setup
    dns_record '*.tls.test' A "$ALLOWED4"
    dns_record plain.test A "$ALLOWED4"
    : >/tmp/tls/served
}

assert_served() {
    assert_equal "$(xargs </tmp/tls/served)" "$*"
}

@test "a server that does not verify gets no request, and the client is told why" {
    sandboxed 0 "${INSPECTED[@]}" -- curl -sS -w '%{http_code} %header{egressctl-reason}\n' \
        'https://{good,expired,wrong,self,private}.tls.test:9443/'
    assert_output --regexp '^fresh.200 .*certificate has expired.*hostname mismatch.*self-signed certificate.*unable to get local issuer.*--upstream-ca FILE'
    assert_equal "$(grep -c '^502 bad-certificate$' <<<"$output")" 4
    assert_served good.tls.test:9443
    for name in expired wrong self private; do
        assert_denial ".reason == \"bad-certificate\" and .name == \"$name.tls.test\" and .layer == \"http\""
    done
}

@test "--upstream-ca adds an authority, and excuses nothing else" {
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' /tmp/tls/company.pem; } >windows.pem

    sandboxed 0 "${INSPECTED[@]}" --upstream-ca windows.pem -- \
        curl -sS 'https://{good,under_score,private,expired,wrong,self}.tls.test:9443/'
    assert_served {good,under_score,private}.tls.test:9443
}

@test "an authority that is only in the host's directory is trusted" {
    local -r file=/etc/ssl/certs/$(openssl x509 -noout -hash -in /tmp/tls/company.pem).0

    cp /tmp/tls/company.pem "$file"
    sandboxed '?' "${INSPECTED[@]}" -- curl -sS https://private.tls.test:9443/
    rm "$file"
    assert_served private.tls.test:9443
}

@test "a server that demands a client certificate is explained, and one that only asks is served" {
    sandboxed 0 --allow 'good.tls.test tcp 9444-9448 tls' --inspect '*' -- \
        curl -sS 'https://good.tls.test:[9444-9448]/'
    assert_equal "$(grep -c 'good.tls.test demands a client certificate' <<<"$output")" 2
    assert_output --partial "cannot connect to good.tls.test at $ALLOWED4:9448: Connection refused"
    assert_served good.tls.test:9446 good.tls.test:9447
}

@test "a client that distrusts the authority is an event, and one that connects ahead is not" {
    sandboxed 60 "${INSPECTED[@]}" -- sh -c "
        ${PEERS[*]} connect_ahead ahead.tls.test && ${PEERS[*]} hang_up silent.tls.test &&
        curl -sS --cacert /tmp/tls/company.pem --capath /nonexistent https://alert.tls.test:9443/"
    for name in silent alert; do
        assert_denial ".reason == \"untrusted-authority\" and .name == \"$name.tls.test\""
    done
    assert_stderr --partial 'egressctl ca'
    refute_event '.verdict == "deny" and .name == "ahead.tls.test"'
    assert_served
}

@test "an inspected name and a plain one share an address, however the hello comes" {
    sandboxed 0 "${INSPECTED[@]}" --allow https://plain.test:9443 -- sh -ec "
        curl -sS -o /dev/null -w '%{certs}' https://good.tls.test:9443/ | grep -m1 ^Issuer
        curl -sS -o /dev/null -w '%{certs}' https://plain.test:9443/ | grep -m1 ^Issuer
        ${PEERS[*]} split good.tls.test plain.test
        ${PEERS[*]} endings good.tls.test plain.test
        ! curl -sSk --resolve denied.test:9443:$ALLOWED4 https://denied.test:9443/"
    assert_line --index 0 --partial 'egressctl sandbox authority'
    assert_line --index 1 --partial 'egressctl lab'
    for name in good.tls.test plain.test; do
        assert_line "$name 200"
        assert_line "$name /close whole"
        assert_line "$name /cut broken"
        assert_line "$name /reset broken"
    done
    assert_stderr --partial 'alert access denied'
    assert_denial '.name == "denied.test"'
    not grep denied /tmp/tls/served
    refute_event '.method and .name == "plain.test"'
}

@test "a session resumes for its own name alone, on both sides" {
    sandboxed 0 "${INSPECTED[@]}" -- "${PEERS[@]}" resume {one,one,two}.tls.test
    assert_output 'one.tls.test fresh fresh
one.tls.test resumed resumed
two.tls.test fresh fresh'
}

@test "an authority of one's own may be RSA and below a root, and its leaves pass strict checks" {
    local -r long=$(printf 'x%.0s' {1..60}).tls.test
    local -r authority=$'basicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign'
    local -r show="openssl s_client -connect $long:9443 -x509_strict -verify_return_error
        -verify_hostname $long -purpose sslserver -brief"

    openssl req -x509 "${NEW_KEY[@]}" -subj /O=root -addext keyUsage=keyCertSign \
        -keyout root.key -out root.pem 2>openssl.log
    openssl genrsa -traditional -out middle.key 2048
    certify middle root 1 "$authority" middle.key
    cat root.pem middle.pem >chain.pem

    # shellcheck disable=SC2086
    sandboxed 0 "${INSPECTED[@]}" -- $show </dev/null
    # shellcheck disable=SC2086
    sandboxed 0 "${INSPECTED[@]}" --ca-cert chain.pem --ca-key middle.key -- \
        $show -CAfile root.pem -no-CApath -no-CAstore </dev/null
    assert_stderr --partial 'Verification: OK'
}

@test "an authority that would not serve stops the start, with the cause" {
    refused() {
        sandboxed '!' "${INSPECTED[@]}" "${@:2}" -- touch started
        assert_stderr --partial -- "$1"
    }
    cp /tmp/tls/{company.pem,company.key,good.pem,site.key} .
    certify old company -1 basicConstraints=CA:TRUE
    openssl pkey -in company.key -aes128 -passout pass:made-up -out locked.key
    sed 3d company.pem >damaged.pem

    refused 'does not match' --ca-cert company.pem --ca-key site.key
    refused 'not a certificate authority' --ca-cert good.pem --ca-key site.key
    refused 'has expired' --ca-cert old.pem --ca-key site.key
    refused 'is encrypted' --ca-cert company.pem --ca-key locked.key
    refused 'PEM' --ca-cert company.pem --ca-key company.pem
    refused 'PEM' --upstream-ca site.key
    refused 'is damaged' --upstream-ca damaged.pem
    [[ ! -e started ]]
}

@test "the relay tries a name's other addresses when the client's choice is dead" {
    dns_record two.tls.test A "$ALLOWED4"
    dns_record two.tls.test AAAA "$ALLOWED6"
    dns_record three.tls.test A "$OTHER4"
    dns_record three.tls.test AAAA "$OTHER6"
    nft -f - <<END
table inet dead {
    chain output {
        type filter hook output priority 0
        ip6 daddr $ALLOWED6 counter drop
        ip daddr $OTHER4 meta l4proto tcp counter reject with tcp reset
    }
}
END
    sandboxed 0 "${INSPECTED[@]}" -- \
        curl -sSf -6 https://two.tls.test:9443/ --next -sSf -4 https://three.tls.test:9443/
    assert_served two.tls.test:9443 three.tls.test:9443
    run nft list table inet dead
    refute_output --partial 'packets 0 '
}
