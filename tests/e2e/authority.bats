#!/usr/bin/env bats
# How a workload comes to trust its sandbox's authority, and what it must not see of the relay.
# shellcheck disable=SC2016  # Quoted scripts are for the sandbox.

load ../lab/lab
load ../lab/warm
load ../lab/authority
load run.bash

# Prints each variable of the arguments, and the names of the authorities in its file.
SHOW_TRUSTED='for variable; do
    echo "$variable:" $(openssl crl2pkcs7 -nocrl -certfile "${!variable}" |
        openssl pkcs7 -print_certs -noout | sed -n "s/^subject=.*CN = //p")
done'

describe_stores() {
    find /etc/ssl -printf '%p %i %s %T@\n' | sha256sum
}

@test "run's command trusts its own sandbox's authority, and nothing else does" {
    local -r before=$(describe_stores)

    start_script 'curl -sS https://allowed.test/
        env -i curl -sS https://allowed.test/
        bwrap --ro-bind / / --dev /dev --tmpfs /run --tmpfs /tmp curl -sS https://allowed.test/
        cp "$DENO_CERT" seen.pem
        openssl verify -no-CAfile -no-CAstore seen.pem
        for file in "$SSL_CERT_FILE" /etc/ssl/certs/{ca-certificates.crt,new}; do
            touch "$file" 2>/dev/null && echo "wrote $file"
        done
        ready; await go' "${BY_USER[@]}" --name first --allow allowed.test --inspect allowed.test
    assert_equal "$(<out)" "$(printf 'hello from allowed.test\n%.0s' 1 2 3)"$'\nseen.pem: OK'
    assert_event '.layer == "http" and .url == "https://allowed.test/" and .status == 200'
    run_egressctl ca first
    assert_output "$(<seen.pem)"
    run_egressctl status first
    assert_line --regexp '^Relay: +inspects requests; process [0-9]+$'

    assert_equal "$(describe_stores)" "$before"
    run_command '!' openssl verify seen.pem
    run_command '!' "${BY_ROOT[@]}" --inspect '*' -- openssl verify seen.pem
    assert_stderr --partial 'verification failed'
    run_command "${BY_ROOT[@]}" --allow allowed.test -- sh -c 'echo "${SSL_CERT_FILE-unset}"'
    assert_output unset
    touch go
    assert_ends 0
}

@test "what the caller trusts is kept, the system's store may be a mount, and the key is hidden" {
    make_authority own
    make_authority company
    make_authority team
    cat own.key own.pem >both.pem
    mkdir directory
    cp team.pem directory/
    mkfifo pipe
    cat "$LAB/tls/ca.pem" company.pem >mounted.pem

    # With a mount in the directory, an overlay would show the file below it.
    run_command unshare --mount sh -c 'mount --bind mounted.pem /etc/ssl/certs/ca-certificates.crt
        exec "$@"' sh \
        as_user env REQUESTS_CA_BUNDLE=team.pem NODE_EXTRA_CA_CERTS="$WORK/team.pem" \
        npm_config_cafile=directory GIT_SSL_CAINFO=pipe SYSTEM=/etc/ssl/certs/ca-certificates.crt \
        egressctl run --ca-cert both.pem --ca-key both.pem -- bash -c "$SHOW_TRUSTED" bash \
        SYSTEM SSL_CERT_FILE REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS npm_config_cafile \
        GIT_SSL_CAINFO
    assert_output - <<END
SYSTEM: egressctl lab company own
SSL_CERT_FILE: egressctl lab company own
REQUESTS_CA_BUNDLE: team own
PIP_CERT: egressctl lab company team own
NODE_EXTRA_CA_CERTS: team own
npm_config_cafile: team own
GIT_SSL_CAINFO: egressctl lab company own
END

    run_command "${BY_USER[@]}" --ca-cert both.pem --ca-key both.pem --upstream-ca company.pem -- \
        bash -c "$SHOW_TRUSTED"'; ! grep -rs "PRIVATE KEY" both.pem /etc/ssl/certs/' bash DENO_CERT
    assert_output 'DENO_CERT: own company'

    # Overlays stack only two deep, and the lab's /etc is one.
    mkdir layer
    run_command unshare --mount sh -c 'mount -t overlay -o lowerdir=layer:/etc/ssl/certs lab /etc/ssl/certs
        exec "$@"' sh "${BY_USER[@]}" --ca-cert own.pem --ca-key own.key -- \
        openssl verify -no-CAfile -no-CAstore own.pem "$LAB/tls/ca.pem"

    # The files are the caller's to read, not root's.
    chmod 600 own.key
    run_command 125 "${BY_USER[@]}" --ca-cert own.pem --ca-key own.key -- true
    assert_stderr --partial '--ca-key: cannot read own.key: Permission denied'
}

@test "a proxy's password is nowhere in the sandbox" {
    local -r url='http://me:sw0rd%40fish@other.test:3128'
    local -r variables=("HTTPS_PROXY=$url" "npm_config_proxy=$url/" "PIP_PROXY=${url#*//}"
        'ALL_PROXY=socks5://me:sw0rd@denied.test' 'CLOUDSDK_PROXY_PASSWORD=sw0rd@fish'
        "OPTIONS=-x $url -Dhttps.proxyPassword=sw0rd@fish -v" 'GOPROXY=https://go:kept@other.test')

    echo 'env; cat /proc/[0-9]*/{cmdline,environ} | xargs -0 echo; ! (: </proc/1/mem)' >search
    run_command as_user env "${variables[@]}" egressctl run -- bash search
    refute_output --partial sw0rd
    assert_line 'HTTPS_PROXY=http://other.test:3128'
    assert_line 'OPTIONS=-x http://other.test:3128 -Dhttps.proxyPassword= -v'
    assert_line 'GOPROXY=https://go:kept@other.test'
    assert_stderr --partial 'the proxy in ALL_PROXY is not used (only http://'

    run_command as_user sudo EGRESSCTL_DIR="$EGRESSCTL_DIR" "$LAB/bin/egressctl" run --proxy "$url" -- bash search
    assert_line --regexp '^SUDO_COMMAND=.* --proxy http://other.test:3128 '
    refute_output --partial sw0rd

    # With no proxy in use, the variables are the caller's own business.
    run_command as_user env "${variables[@]}" egressctl run --proxy none -- bash search
    assert_line "HTTPS_PROXY=$url"
    assert_equal "$(grep -c 'is not used' <<<"$stderr")" 1

    echo "proxy = $url" >"$EGRESSCTL_DIR/daemon.conf"
    run_command as_user env "PIP_PROXY=$url" egressctl run -- bash search
    assert_line 'PIP_PROXY=http://other.test:3128'
}

@test "an attached workload trusts what ca prints, or the authority that it was given" {
    make_cgroup job
    run_egressctl attach --cgroup "$CGROUP" --name job --allow allowed.test --inspect allowed.test
    assert_stderr --partial "add what 'egressctl ca job' prints to its store"
    run_command 60 in_cgroup job curl -sS https://allowed.test/
    egressctl ca job >job.pem
    run_command in_cgroup job curl -sS --cacert job.pem https://allowed.test/

    run_egressctl reload job --json
    assert_json '.added == [] and .removed == []'
    run_egressctl reload job --inspect other.test --json
    assert_json '.added == ["inspect other.test"] and .removed == ["inspect allowed.test"]'
    run_egressctl detach job

    make_authority own
    run_egressctl attach --cgroup "$CGROUP" --name job --allow 'read https://allowed.test' \
        --ca-cert own.pem --ca-key own.key
    refute_stderr --partial 'egressctl ca'
    run_command in_cgroup job curl -sS --cacert own.pem https://allowed.test/
    assert_output 'hello from allowed.test'
}

@test "a unit's hook gets the key and the password from a file that only root can read" {
    local -r directory=/etc/systemd/system/job.service.d

    make_authority own
    # The daemon starts before this looks like a host of systemd's.
    run_egressctl list
    mkdir -p stand-ins /run/systemd/system
    printf '#!/bin/sh\necho LoadState=loaded\necho Id=job.service\ncat %s/state\n' "$WORK" >stand-ins/systemctl
    chmod +x stand-ins/systemctl
    : >state
    PATH=$WORK/stand-ins:$PATH
    run_egressctl attach --unit job.service --persist --inspect allowed.test --ca-cert own.pem \
        --ca-key own.key --proxy me:sw0rd@other.test:3128
    run_command grep -rlE 'sw0rd|PRIVATE' "$directory"
    assert_output "$directory/egressctl-relay.json"
    run_command '!' as_user cat "$output"

    make_cgroup job.service
    echo "ControlGroup=${CGROUP#/sys/fs/cgroup}" >state
    grep -oP '"\K--[^"]+' "$directory"/*.conf | xargs -d '\n' sh -c 'egressctl unit-hook "$@" -- job.service' sh 3>&-
    run_egressctl ca job.service
    assert_output "$(<own.pem)"
    run_egressctl status job.service --json
    assert_json '.relay.inspects and .relay.proxy == "http://other.test:3128"'
    rm -r "$directory" /run/systemd
}
