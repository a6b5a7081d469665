#!/usr/bin/env bats
# Which connections the kernel turns to the relay, and the ways round it that it closes.

load relay

@test "the client sees the server's address, over both families and from a mapped socket" {
    dns_record allowed.test AAAA "$ALLOWED6"
    attach_inspected 'allow read https://allowed.test'
    job 0 python3 -c "
import socket
socket.getaddrinfo('allowed.test', 443)
for family, address in (socket.AF_INET, '$ALLOWED4'), (socket.AF_INET6, '$ALLOWED6'), (socket.AF_INET6, '::ffff:$ALLOWED4'):
    client = socket.socket(family)
    client.connect((address, 443))
    print(*client.getpeername()[:2], client.getsockname()[0])"
    assert_output "$ALLOWED4 443 127.0.0.1
$ALLOWED6 443 ::1
::ffff:$ALLOWED4 443 ::ffff:127.0.0.1"
    answers 200 -6 https://allowed.test/
    far_requests "server=$ALLOWED6"
}

@test "a client may use a port again that the relay's side still holds in TIME_WAIT" {
    attach_policy 'allow allowed.test tcp 80'
    job 0 python3 -c "
import socket
socket.getaddrinfo('allowed.test', 80)
for _ in range(3):
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        client.bind(('', 20000))
        client.connect(('$ALLOWED4', 80))
        client.sendall(b'GET / HTTP/1.0\r\nHost: allowed.test\r\n\r\n')
        print(client.makefile().read().splitlines()[-1])"
    assert_output "$(printf 'hello from allowed.test\n%.0s' 1 2 3)"
}

@test "in a namespace of its own, requests leave with that namespace's address" {
    make_box box
    run_egressctl attach --name job --cgroup "$CGROUP" --netns "$NETNS" --allow 'read https://allowed.test'
    trust_job
    run_command in_box box curl -sSf --cacert ca.pem https://allowed.test/
    run_command 22 in_box box curl -sSf --cacert ca.pem -d data https://allowed.test/
    assert_equal "$(readlink "/proc/$(relay_pid)/ns/net")" "$(in_box box readlink /proc/self/ns/net)"
    not far_requests method=POST
}

@test "QUIC, and the target of a CNAME, are no way round an inspected name" {
    dns_record front.test CNAME allowed.test
    attach_policy 'allow front.test tcp 443 udp 443'
    cp /etc/ssl/certs/ca-certificates.crt ca.pem
    local -r by_target=(--resolve "allowed.test:443:$ALLOWED4" -H 'Host: front.test' -d data https://allowed.test/)

    answers 200 https://front.test/
    answers 200 "${by_target[@]}"
    job 0 sock open udp4 connect "$ALLOWED4" 443 "${ECHO[@]}"

    trust_job
    run_egressctl reload job --allow 'front.test tcp 443 udp 443' --deny 'POST https://front.test'
    answers 200 https://front.test/
    far_forget
    not is_served "${by_target[@]}"
    job 1 sock open udp4 connect "$ALLOWED4" 443 "${ECHO[@]}"
    refute_far_received "proto=udp dst=$ALLOWED4"
    not far_requests
    assert_event '.reason == "wrong-name" and .name == "allowed.test"'
    assert_event '.verdict == "deny" and .protocol == "udp" and .port == 443'
}

@test "a connection from before the lookup cannot name an inspected site" {
    dns_record second.test A "$ALLOWED4"
    attach_inspected 'allow read https://allowed.test' 'allow second.test'
    local -r script="
import socket, ssl, sys
client = socket.create_connection(('second.test', 443))
socket.getaddrinfo('allowed.test', 443, socket.AF_INET)
secured = ssl.create_default_context().wrap_socket(client, server_hostname='allowed.test')
secured.sendall(b'POST /late HTTP/1.1\r\nHost: allowed.test\r\n\r\n')
assert b' 200 ' in secured.recv(100)"

    run_command python3 -c "$script"
    far_forget
    job 1 python3 -c "$script"
    not far_requests
    assert_event '.reason == "not-relayed" and .name == "allowed.test"'
}

@test "beside @internet an inspected name is logged or refused, and other clients lose nothing" {
    attach_inspected 'allow @internet' 'inspect allowed.test'
    far_forget
    not is_served --resolve "allowed.test:443:$OTHER4" https://allowed.test/
    not far_requests
    assert_event '.reason == "wrong-name" and .name == "allowed.test"'
    answers 200 https://allowed.test/bytes/1
    assert_event '.url == "https://allowed.test/bytes/1"'
    answers 200 "https://$ALLOWED4/bytes/2"
    answers 200 https://other.test/bytes/3

    run_egressctl reload job --allow @internet --inspect '*'
    answers 200 --resolve "unknown.test:443:$DENIED4" https://unknown.test/bytes/4
    assert_event '.url == "https://unknown.test/bytes/4"'
    assert_equal "$(events '.layer == "http" and .verdict == "allow"' | wc -l)" 2
}

@test "a nameless connection to an inspected name gets no hint that would end its inspection" {
    attach_inspected 'allow read https://allowed.test'
    job 0 getent ahostsv4 allowed.test
    run_command curl -sSfk "https://$ALLOWED4/"
    far_forget
    not is_served -k "https://$ALLOWED4/"
    refute_far_received "dst=$ALLOWED4"
    assert_event '.reason == "no-name" and .name == "allowed.test" and .suggestion == null'
}

@test "a request that a program sends as it exits still arrives" {
    sandboxed 0 --allow http://allowed.test -- bash -c \
        'printf "POST /last HTTP/1.1\r\nHost: allowed.test\r\nContent-Length: 2\r\n\r\nhi" >/dev/tcp/allowed.test/80'
    wait_until far_requests 'path=/last .* body=2'
    assert_event '.url == "http://allowed.test/last" and .comm == "bash"'
}

@test "a sandbox's own server on an allowed port is reached directly" {
    attach_policy 'allow localhost tcp 80'
    spawn in_cgroup job python3 -m http.server --bind 127.0.0.1 80
    wait_for_port tcp 80
    job 0 curl -sSf -o /dev/null http://localhost/
    run_egressctl status job --json
    assert_json '.relay and .relay.pid == null'
}

@test "an interface refuses rules that it cannot apply" {
    make_box box
    run_egressctl '!' attach --interface box --dns-listen "${BOX4%.2}.1" --allow 'read https://allowed.test'
    assert_stderr --partial 'cannot be inspected'
}

@test "a namespace may get IPv6 after the attach, and a client may choose its source" {
    dns_record allowed.test AAAA "$ALLOWED6"
    make_box box
    nsenter --net="$NETNS" sysctl -qw net.ipv6.conf.lo.disable_ipv6=1
    run_egressctl attach --name job --cgroup "$CGROUP" --netns "$NETNS" --allow http://allowed.test
    nsenter --net="$NETNS" sysctl -qw net.ipv6.conf.lo.disable_ipv6=0
    run_command in_box box curl -sSf -4 http://allowed.test/ --next -sSf -6 http://allowed.test/
    run_command in_box box curl -sSf --interface "$BOX4" http://allowed.test/
    run_command in_box box curl -sSf --interface "$BOX6" http://allowed.test/
}
