#!/usr/bin/env bats
# Real clients work unmodified against allowed hosts, and fail against a denied one.

load ../lab/lab
load ../lab/warm
load ../lab/clients

@test "curl" {
    run_allowed --allow allowed.test -- curl -sS https://allowed.test/
    assert_output 'hello from allowed.test'
    assert_host_denied --allow allowed.test -- curl -sS https://denied.test/
}

@test "wget" {
    run_allowed --allow allowed.test -- wget -qO- https://allowed.test/
    assert_output 'hello from allowed.test'
    assert_host_denied --allow allowed.test -- wget -qO- https://denied.test/
}

@test "git over HTTPS" {
    make_repository "$LAB/www/github.com/project.git"
    cp -r "$LAB/www/github.com" "$LAB/www/denied.test"

    run_allowed --policy github -- git clone -q https://github.com/project.git
    assert_equal "$(<project/README)" 'read me'
    assert_host_denied --policy github -- git ls-remote https://denied.test/project.git
}

@test "git over SSH" {
    local -r keys=/tmp/$LAB_USER/.ssh

    make_repository project.git
    chown -R "$LAB_USER" project.git
    as_user mkdir -m 700 "$keys"
    as_user ssh-keygen -q -t ed25519 -N '' -f "$keys/id_ed25519"
    cp "$keys/id_ed25519.pub" "$keys/authorized_keys"
    ssh-keygen -q -t ed25519 -N '' -f host_key
    echo "* $(<host_key.pub)" >"$keys/known_hosts"
    mkdir -p /run/sshd
    spawn in_far /usr/sbin/sshd -D -f /dev/null -h "$WORK/host_key" -o StrictModes=no \
        -o KexAlgorithms=curve25519-sha256
    wait_for_port tcp 22 in_far

    run_allowed --policy github -- git clone -q "github.com:$WORK/project.git"
    assert_equal "$(<project/README)" 'read me'
    assert_host_denied --policy github -- git ls-remote "denied.test:$WORK/project.git"
}

@test "pip and curl, as the README shows them" {
    local line

    publish_wheel pypi.org
    sed -n '/^\$ egressctl run --policy pypi/,/^```$/p' "$REPO/README.md" >example
    sed -n 's/^\$ \(egressctl .*\)/\1 2>\&1/p' example >readme.sh
    run_command 6 as_user sh readme.sh
    while read -r line; do
        assert_line --partial "${line% (* bytes)}"
    done < <(grep -v '^[$`]' example)
    assert_output --partial 'Successfully downloaded requests'
    cmp built.zip requests-2.0-py3-none-any.whl
    assert_equal "$(stat -c %U requests-2.0-py3-none-any.whl)" "$LAB_USER"
}

@test "pip with another index" {
    publish_wheel denied.test

    assert_host_denied --policy pypi -- pip download --retries 0 --disable-pip-version-check \
        --index-url https://denied.test/simple requests
}

@test "apt, which follows an SRV record to a host that no rule names" {
    use_apt_mirror mirror.test
    dns_record _http._tcp.mirror.test SRV '0 0 80 other.test'

    run_allowed --allow mirror.test:80 -- sh -c 'apt-get update && apt-get download hello'
    cmp built.deb hello_1_all.deb
    far_requests "host=mirror.test .*hello.deb server=($OTHER4|$OTHER6)"
}

@test "apt with another mirror" {
    use_apt_mirror denied.test

    assert_host_denied --allow mirror.test:80 -- apt-get update
}

@test "Python" {
    local -r fetch='import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())'

    run_allowed --allow allowed.test -- python3 -c "$fetch" https://allowed.test/
    assert_output 'hello from allowed.test'
    assert_host_denied --allow allowed.test -- python3 -c "$fetch" https://denied.test/
}

@test "Node's fetch" {
    local -r fetch='fetch(process.argv[1]).then(reply => reply.text()).then(console.log)'

    run_allowed --allow allowed.test -- node -e "$fetch" https://allowed.test/
    assert_output 'hello from allowed.test'
    assert_host_denied --allow allowed.test -- node -e "$fetch" https://denied.test/
}

@test "a static musl program" {
    run_allowed --allow allowed.test:80 -- http_get_musl allowed.test
    assert_line 'hello from allowed.test'
    assert_host_denied --allow allowed.test:80 -- http_get_musl denied.test
}
