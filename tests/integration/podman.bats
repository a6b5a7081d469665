#!/usr/bin/env bats
# oci-runtime under a real Podman and its builder, and called as engines call it.

load ../lab/lab
load docker
load squid

setup_file() {
    isolate_engine
    set_up_podman
    sed 's|--policy|--runtime crun &|' "$WRAPPER" >"$WRAPPER-crun"
    chmod +x "$WRAPPER-crun"
}

teardown_file() {
    egressctl daemon --stop
    lab_keep_events
    lab_teardown_file
}

setup() {
    engine_setup
    mkdir bundle
    cd bundle || return
}

# A container's state lasts until its bundle is removed, which is the engine's job.
teardown() {
    cd "$BATS_TEST_TMPDIR" || return
    rm -r bundle
    engine_teardown podman --time 0
}

@test "the manual's container reaches what its policy allows" {
    run_manual 'podman --runtime'
    assert_output 'hello from example.com'
    assert_event '.verdict == "allow" and .name == "example.com" and .container'
}

@test "a first act that sends gets nothing out, in ten starts" {
    run_command podman run --rm busybox "${FIRST_ACT[@]}"
    assert_far_received "dst=$DENIED4"
    far_forget

    podman --runtime "$WRAPPER" create --name first busybox "${FIRST_ACT[@]}"
    for _ in {1..10}; do
        run_command 1 podman --runtime "$WRAPPER" start --attach first
    done
    wait_until denials_are 10
    refute_far_received "dst=$DENIED4"
}

@test "a restart and an exec are enforced, and a published port answers" {
    podman --runtime "$WRAPPER" run -d --name web -p 8088:80 busybox \
        sh -c "${FIRST_ACT[*]}; exec httpd -f -h /www" 3>&-
    wait_until denials_are 1
    run_command podman restart --time 0 web
    run_command 1 podman exec web "${FIRST_ACT[@]}"
    wait_until denials_are 3
    refute_far_received "dst=$DENIED4"
    wait_until in_far curl -fsS "http://$HOST4:8088/"
}

@test "a container in a user namespace, and each exec, trust its authority" {
    printf '#!/bin/sh\nexec %s oci-runtime %s -- "$@"\n' "$LAB/bin/egressctl" "${INSPECTING[*]}" \
        >"$WRAPPER-inspecting"
    chmod +x "$WRAPPER-inspecting"
    curl_archive | podman import --quiet - curl
    # A user namespace may mount no /proc of its own while the lab's has read-only parts.
    podman --runtime "$WRAPPER-inspecting" run -d --name job --{uid,gid}map=0:100000:65536 \
        -v /proc:/proc curl sleep 1d 3>&-
    assert_trusts podman exec job
    assert_trusts podman exec --user 1000 job env -i
    run_command podman exec job env
    assert_line SSL_CERT_FILE=/dev/egressctl/bundle.pem
    run_command podman exec job rm /etc/ssl/certs/ca-certificates.crt
}

@test "a container that exits keeps its spent cap and its lockdown, until it is removed" {
    local -r inside=(podman exec job)

    id=$(podman --runtime "$WRAPPER" run -d --name job --restart always busybox "${UNTIL_TOLD[@]}" 3>&-)
    run_egressctl reload "${id::12}" --allow "$ALLOWED4 udp 7 upload 100"
    sends "$ALLOWED4" 7 "${inside[@]}"
    run_egressctl lockdown "${id::12}"

    exit_and_return podman job
    cannot_send lockdown "$ALLOWED4" 7 "${inside[@]}"
    run_egressctl unlock "${id::12}"
    cannot_send upload-cap "$ALLOWED4" 7 "${inside[@]}"

    podman stop --time 0 job
    run_egressctl status "${id::12}"
    podman rm job
    wait_until not egressctl status "${id::12}"
}

@test "--add-host works at each start, and the container's edit of the file opens nothing" {
    podman --runtime "$WRAPPER" run -d --name job --restart always --add-host "db:$PRIVATE4" \
        busybox "${UNTIL_TOLD[@]}" 3>&-
    run_command podman exec job sock open tcp4 connect db 5432 send hello recv
    podman exec job sh -c "echo $DENIED4 db >>/etc/hosts"
    exit_and_return podman job
    run_command podman exec job sock open tcp4 connect db 5432 send hello recv
    run_command 1 podman exec job sock open tcp4 connect "$DENIED4" 5432
    refute_far_received "dst=$DENIED4"
    wait_until denials_are 1
}

@test "a container that cannot be enforced does not start, and the user sees why" {
    run_command '!' podman --runtime "$WRAPPER" run --rm --cap-add SYS_ADMIN busybox "${FIRST_ACT[@]}"
    assert_stderr --partial 'is privileged or has CAP_SYS_ADMIN'
    run_command '!' podman --runtime "$WRAPPER" run --rm -e EGRESSCTL_POLICY=pypi busybox \
        "${FIRST_ACT[@]}"
    assert_stderr --partial 'only a runtime entry with --ceiling'
    refute_far_received "dst=$DENIED4"
}

@test "the sandbox is the scope, in a cgroup path as systemd's driver makes it" {
    make_bundle /machine.slice/docker-job7.scope/container
    "$WRAPPER" create job7 &>output 3>&-
    run_command "$WRAPPER" start job7
    assert_event '.type == "attach" and .target == "/sys/fs/cgroup/machine.slice/docker-job7.scope"'
    wait_until denials_are 1
    refute_far_received "dst=$DENIED4"
    run_command "$WRAPPER" delete --force job7
    rmdir /sys/fs/cgroup/machine.slice/docker-job7.scope
}

@test "crun works in place of runc" {
    make_bundle /job
    crun run job 3>&-
    assert_far_received "dst=$DENIED4"
    far_forget

    "$WRAPPER-crun" --log-format=json --log "$PWD/log" create --bundle "$PWD" job &>output 3>&-
    run_command "$WRAPPER-crun" start job
    wait_until denials_are 1
    refute_far_received "dst=$DENIED4"
    run_command "$WRAPPER-crun" delete --force job
}

@test "a bundle keeps its numbers and its own variables, however often it is created" {
    local -r inspecting=(egressctl oci-runtime --runtime crun --inspect allowed.test --)
    local first

    make_bundle /job
    jq '.process.env += ["SSL_CERT_FILE=/own.pem"] | .process.args = ["sleep", "1d"]' config.json |
        sed '0,/{/s//{"mask": 18446744073709551614,/' >config.new
    mv config.new config.json
    "${inspecting[@]}" create job &>output 3>&-
    run_command "${inspecting[@]}" start job
    run_command "${inspecting[@]}" exec job cat /dev/egressctl/SSL_CERT_FILE.pem
    assert_output --partial "$(egressctl ca job)"
    run_command "${inspecting[@]}" delete --force job
    first=$(jq -S '.process.env |= sort' config.json)

    "${inspecting[@]}" create job &>output 3>&-
    run_command "${inspecting[@]}" delete --force job
    assert_equal "$(jq -S '.process.env |= sort' config.json)" "$first"

    "$WRAPPER-crun" create job &>output 3>&-
    run_command "$WRAPPER-crun" delete --force job
    assert not grep egressctl config.json
    grep '"SSL_CERT_FILE=/own.pem"' config.json
    grep '"mask": 18446744073709551614' config.json
}

@test "a call that would start a container unenforced is refused" {
    make_bundle /shared
    for call in 'restore job' '--root /run/other restore job' '--new value start job'; do
        # shellcheck disable=SC2086  # Several words.
        run_command 1 "$WRAPPER" $call
        assert_stderr --partial "a container is enforced between 'create' and 'start'"
    done
    run_command 1 "$WRAPPER" start nothing
    assert_stderr --partial 'no container nothing that waits to be started'
    run_egressctl 2 oci-runtime --allow example.com tcp 80 -- start job
    assert_stderr --partial "unexpected argument 'tcp'"

    "$WRAPPER" create --bundle . job &>output 3>&-
    run_command 1 "$WRAPPER" start job
    assert_stderr --partial 'has no cgroup v2 of its own'
    run_command "$WRAPPER" state job
    assert_json '.status == "stopped"'
    run_command "$WRAPPER" delete job
    refute_far_received "dst=$DENIED4"
}

@test "a container goes through a company's proxy, and never sees its password" {
    start_squid
    sed "s|--policy [^ ]*|--proxy $PROXY_URL --allow 'plain.example tcp 7,80' --allow 'read https://read.example'|" \
        "$WRAPPER" >"$WRAPPER-proxied"
    chmod +x "$WRAPPER-proxied"

    run_command podman --runtime "$WRAPPER-proxied" run --rm \
        --volume=/{usr:/usr,lib:/lib,lib64:/lib64}:ro busybox sh -ec 'PATH=/bin
        wget -qO- http://plain.example/
        http_proxy=http://proxy.corp.test:3128 wget -qO- http://plain.example/
        /usr/bin/curl -sS https://read.example/
        sock open tcp4 connect plain.example 7 send echoed recv
        ! wget -qO- http://denied.example/ && ! grep -rs Zq7 /proc/1/environ /etc'
    assert_output $'hello from plain.example\nhello from plain.example\nhello from read.example\ngot echoed'
    assert_event '.verdict == "deny" and .name == "denied.example" and .container'
    wait_until squid_requests 'CONNECT url=read.example:443 user=worker'
    not squid_requests denied
}

@test "a step of podman build is enforced, and its image keeps its own change to the store" {
    sed 's|--policy|--inspect example.com --allow example.com &|' "$WRAPPER" | install /dev/stdin "$WRAPPER-builds"
    curl_archive | podman import --quiet - curl
    printf '%s\n' 'FROM curl' 'ENV EGRESSCTL_POLICY=pypi' \
        "RUN ${FIRST_ACT[*]}; curl -sSf https://example.com/ && echo mine >>/etc/ssl/certs/ca-certificates.crt" >Containerfile
    run_command podman build .
    assert_far_received "dst=$DENIED4"
    far_forget

    run_command podman --runtime "$WRAPPER-builds" build --no-cache --tag built .
    assert_event '.url == "https://example.com/" and .status == 200'
    assert_event ".reason == \"no-rule\" and .address == \"$DENIED4\""
    refute_far_received "dst=$DENIED4"
    run_command podman run --rm built sh -c 'cat /etc/ssl/certs/ca-certificates.crt; env | grep egressctl; find / -xdev -name "*egressctl*"'
    assert_output "$(cat "$LAB/tls/ca.pem" && echo mine)"
}

# set_script TEXT: what the bundle's container runs.
set_script() {
    jq --arg script "$1" '.process.args = ["sh", "-c", $script]' config.json >config.new
    mv config.new config.json
}

@test "run keeps the streams, the signals, the exit status and its own options" {
    local status=0

    # As BuildKit names a cgroup under systemd's driver.
    make_bundle /system.slice:docker:job
    runc run job 3>&-
    assert_far_received "dst=$DENIED4"
    far_forget
    run_command 1 "$WRAPPER" run job
    assert_event '.type == "attach" and .target == "/sys/fs/cgroup/system.slice:docker:job"'

    set_script 'cat; echo aside >&2; exit 7'
    run_command 7 sh -c "echo through | $WRAPPER run --keep job"
    assert_output through
    assert_stderr --partial aside
    run_command "$WRAPPER" state job
    assert_json '.status == "stopped"'
    run_command "$WRAPPER" delete job

    set_script "trap 'exit 9' TERM; ${FIRST_ACT[*]}; sleep 1d & wait"
    "$WRAPPER" run --pid-file pid job &>output 3>&- &
    wait_until denials_are 2
    assert_equal "$(runc state job | jq .pid)" "$(<pid)"
    kill $!
    wait $! || status=$?
    assert_equal "$status" 9

    "$WRAPPER" run --detach job &>output 3>&-
    wait_until denials_are 3
    run_command "$WRAPPER" delete --force job
    refute_far_received "dst=$DENIED4"
}

@test "run starts nothing that it cannot enforce, and leaves no container" {
    make_bundle /shared
    run_command 1 "$WRAPPER" run --keep job
    assert_stderr --partial 'has no cgroup v2 of its own'
    refute_far_received "dst=$DENIED4"
    run_command runc list --quiet
    assert_output ''
}
