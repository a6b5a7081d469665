#!/usr/bin/env bats
# The steps of `podman build`, and the verb `run` as a builder calls it.

load ../lab/lab
load docker

setup_file() {
    isolate_engine
    set_up_podman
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

teardown() {
    cd "$BATS_TEST_TMPDIR" || return
    rm -r bundle
    engine_teardown podman --time 0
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
