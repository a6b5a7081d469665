# shellcheck shell=bash disable=SC2034  # Read by the tests that load this file.
# A company's proxy: a real Squid with a password, at a private address of the far side. It alone
# can resolve read.example, plain.example, denied.example and host.example.

PROXY4=10.20.0.31
PROXY_PASSWORD='made:up@Zq7'
PROXY_URL=http://worker:made%3Aup%40Zq7@proxy.corp.test:3128

# start_squid [inspecting]: that one ends TLS, with the authority in $SQUID_CA.
start_squid() {
    local program=squid port=$PROXY4:3128 more='' unpacked

    _squid=$(mktemp -d /tmp/squid.XXXXXX)
    SQUID_CA=$_squid/ca.pem
    dns_record proxy.corp.test A "$PROXY4"
    echo "worker:$(openssl passwd -apr1 "$PROXY_PASSWORD")" >"$_squid/passwords"
    printf '%s\n' "$ALLOWED4 read.example plain.example" "$DENIED4 denied.example" \
        "$HOST4 host.example" >"$_squid/hosts"
    if [[ ${1:-} == inspecting ]]; then
        unpacked=$("$REPO/tests/integration/squid-openssl")
        program=$unpacked/usr/sbin/squid
        openssl req -x509 -newkey rsa:2048 -noenc -subj '/CN=the company' \
            -keyout "$_squid/ca.key" -out "$SQUID_CA" 2>"$_squid/log"
        port+=" ssl-bump tls-cert=$SQUID_CA tls-key=$_squid/ca.key"
        more="sslcrtd_program $unpacked/usr/lib/squid/security_file_certgen
sslcrtd_children 1
tls_outgoing_options cafile=$LAB/tls/ca.pem
acl first at_step SslBump1
ssl_bump peek first
ssl_bump bump all"
    fi
    cat >"$_squid/squid.conf" <<END
http_port $port
auth_param basic program /usr/lib/squid/basic_ncsa_auth $_squid/passwords
acl known proxy_auth REQUIRED
acl closed port 7001
http_access deny closed
http_access allow known
hosts_file $_squid/hosts
logformat witness method=%rm url=%ru user=%un status=%>Hs
access_log stdio:$_squid/access.log witness
cache_log $_squid/log
cache deny all
email_err_data on
half_closed_clients on
pid_filename none
pinger_enable off
visible_hostname squid
shutdown_lifetime 0 seconds
$more
END
    chown -R proxy "$_squid"
    chmod 755 "$_squid"
    spawn in_far "$program" -N -f "$_squid/squid.conf"
    wait_for_port tcp 3128 in_far || fail "Squid did not start: $(<"$_squid/log")"
}

# squid_requests PATTERN: for `grep -E`, on: method=M url=U user=NAME status=N
# A tunnel is logged when it ends.
squid_requests() {
    local -r mark=mark-$EPOCHREALTIME

    in_far curl -so /dev/null --proxy "$PROXY4:3128" "http://mark.example/$mark"
    wait_until grep -q "$mark" "$_squid/access.log"
    grep -E "$1" "$_squid/access.log"
}
