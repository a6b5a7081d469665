#!/usr/bin/env bats
# State belongs to the workload, so a restart resets none of it. Here the test is the starter.

load controls

# start POLICY [MEMBERS]: a new cgroup for the same workload, with this jq object's members added.
start() {
    [[ ! -d $CGROUP ]] || rmdir "$CGROUP"
    make_cgroup job
    [[ -S $EGRESSCTL_DIR/api.sock ]] || run_egressctl list
    api 200 POST sandboxes "$(jq -nc --arg policy "$1" \
        "{name: \"job\", cgroup: \"$CGROUP\", workload: \"container:1\", \$policy} + ${2:-{\}}")"
}

upload() {
    job "$1" sock open udp4 pad 1000 sendto "$ALLOWED4" 7 x
}

@test "a spent cap, the zone, a grant and the lease outlast a restart, also with the daemon dead" {
    local -r policy="allow $ALLOWED4 upload 1500 zone one
        allow $OTHER4 zone two"

    start "$policy" '{for: 600}'
    upload 0
    run_egressctl grant job "$DENIED4 shared"
    run_egressctl renew job --for 2h
    start "$policy" '{for: 600}'
    assert_json '.lease > 600 and (.warnings | any(contains("its last start")))'
    kill_daemon
    rmdir "$CGROUP"
    run_egressctl list --json
    assert_output '[]'
    start "$policy" '{for: 600}'

    is_refused "$OTHER4"
    assert_denial '.reason == "zone"'
    far_forget
    upload 1
    refute_far_received
    assert_denial '.reason == "upload-cap"'
    echoes "$DENIED4"

    run_egressctl detach job
    start "$policy" '{for: 600}'
    assert_json '.lease <= 600'
    upload 0
    is_refused "$DENIED4"
}

@test "a reloaded policy outlasts a restart, under the start's ceiling, until the starter asks anew" {
    start "allow $ALLOWED4"
    api 200 POST sandboxes/job/reload "{\"policy\": \"allow $OTHER4\"}"
    start "allow $ALLOWED4"
    is_refused "$ALLOWED4"
    echoes "$OTHER4"
    start "allow $ALLOWED4" "{ceiling: \"allow $ALLOWED4\"}"
    is_refused "$OTHER4"
    is_refused "$ALLOWED4"

    start "allow $DENIED4"
    echoes "$DENIED4"
    is_refused "$OTHER4"
}

@test "a workload can be locked down between two starts, and ends when its path does" {
    mkdir bundle
    start "allow $ALLOWED4" "{workload_path: \"$WORK/bundle\", labels: {team: \"a\"}}"
    rmdir "$CGROUP"
    run_egressctl lockdown --label team=a
    restart_daemon
    start "allow $ALLOWED4" "{workload_path: \"$WORK/bundle\"}"
    is_refused "$ALLOWED4"
    assert_denial '.reason == "lockdown"'

    rmdir "$CGROUP" bundle
    wait_until not compgen -G "$EGRESSCTL_DIR/state/*" >/dev/null
    start "allow $ALLOWED4"
    echoes "$ALLOWED4"
}

@test "on a full disk, the kernel keeps a stopped workload's lockdown for the next daemon" {
    mkdir -p "$EGRESSCTL_DIR/state"
    mount -t tmpfs -o size=64k small "$EGRESSCTL_DIR/state"
    start "allow $ALLOWED4"
    not cp /dev/zero "$EGRESSCTL_DIR/state/.filler"
    run_egressctl lockdown job
    rmdir "$CGROUP"
    run_egressctl list
    kill_daemon
    rm "$EGRESSCTL_DIR/state/.filler"
    run_egressctl list
    start "allow $ALLOWED4"
    is_refused "$ALLOWED4"
}
