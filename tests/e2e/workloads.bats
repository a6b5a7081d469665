#!/usr/bin/env bats
# State belongs to the workload, so a restart resets none of it. Here the test is the starter.

load controls
load freeze

# start POLICY [MEMBERS]: a new cgroup for the same workload, with this jq object's members added.
start() {
    [[ ! -d $CGROUP ]] || rmdir "$CGROUP"
    make_cgroup job
    [[ -S $EGRESSCTL_DIR/api.sock ]] || run_egressctl list
    api 200 POST sandboxes "$(jq -nc --arg policy "$1" \
        "{name: \"job\", cgroup: \"$CGROUP\", workload: \"container:1\", \$policy} + ${2:-{\}}")"
}

stop() {
    rmdir "$CGROUP"
    run_egressctl list
}

use_small_disk() {
    mkdir -p "$EGRESSCTL_DIR/state"
    mount -t tmpfs -o size=64k small "$EGRESSCTL_DIR/state"
}

fill_disk() {
    not cp /dev/zero "$EGRESSCTL_DIR/state/.filler"
}

free_disk() {
    rm "$EGRESSCTL_DIR/state/.filler"
}

# tear SUFFIX: the next daemon finds those files cut short.
tear() {
    kill_daemon
    truncate -s 3 "$EGRESSCTL_DIR"/state/*."$1"
    run_egressctl list
}

# So that the next test gets no frozen map. A daemon keeps what it has open.
drop_pins() {
    rm -r "$EGRESSCTL_DIR"/pins/{maps,programs-*}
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

@test "a sandbox whose upload counts cannot go into a new slot denies everything" {
    local -r maps=$EGRESSCTL_DIR/pins/maps

    start "allow $ALLOWED4 upload 1500"
    upload 0
    assert_far_received "dst=$ALLOWED4"
    start "allow $ALLOWED4 upload 1500"
    kill_daemon
    # A free slot, as after a death early in the attach.
    local -r slot=$(jq .slot "$EGRESSCTL_DIR"/state/*.json)
    local -r size=$(bpftool --json map show pinned "$maps/sandboxes" | jq .bytes_value)
    # shellcheck disable=SC2046
    bpftool map update pinned "$maps/sandboxes" key "$slot" 0 0 0 value $(yes 0 | head -n "$size")
    bpftool map freeze pinned "$maps/meters"
    run_egressctl list
    drop_pins

    far_forget
    upload 1
    refute_far_received
    run_egressctl status job
    assert_output --regexp 'Damaged: .*upload counts'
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
    use_small_disk
    start "allow $ALLOWED4"
    fill_disk
    run_egressctl lockdown job
    stop
    kill_daemon
    free_disk
    run_egressctl list
    start "allow $ALLOWED4"
    is_refused "$ALLOWED4"
}

@test "on a full disk, a revoke outlasts the stop of its workload and of the daemon" {
    use_small_disk
    start "allow $ALLOWED4"
    run_egressctl grant job "$OTHER4"
    fill_disk
    run_egressctl revoke job "$OTHER4"
    stop
    kill_daemon
    free_disk
    run_egressctl list
    start "allow $ALLOWED4"
    echoes "$ALLOWED4"
    is_refused "$OTHER4"
}

@test "on a full disk, a stopped workload's lockdown and revoke are stored" {
    use_small_disk
    start "allow $ALLOWED4"
    run_egressctl grant job "$OTHER4"
    stop
    fill_disk
    run_egressctl lockdown job
    run_egressctl revoke job "$OTHER4"
    kill_daemon
    free_disk
    run_egressctl list
    start "allow $ALLOWED4"
    is_refused "$ALLOWED4"
    run_egressctl unlock job
    echoes "$ALLOWED4"
    is_refused "$OTHER4"
}

@test "a revoke that neither the disk nor the kernel can keep acts, and is an error" {
    use_small_disk
    start "allow $ALLOWED4"
    run_egressctl grant job "$OTHER4"
    echoes "$OTHER4"
    bpftool map freeze pinned "$EGRESSCTL_DIR/pins/maps/meters"
    drop_pins
    fill_disk
    api 507 POST sandboxes/job/revoke "{\"rule\": \"$OTHER4\"}"
    assert_json '.error.message | contains("only while the daemon runs")'
    is_refused "$OTHER4"
}

@test "a stopped workload's lockdown that cannot be stored is an error" {
    use_small_disk
    start "allow $ALLOWED4"
    stop
    mount -o remount,ro "$EGRESSCTL_DIR/state"
    api 507 POST sandboxes/job/lockdown
    assert_json '.error.message | contains("only while the daemon runs")'
    mount -o remount,rw "$EGRESSCTL_DIR/state"
}

@test "on a full disk, a workload that runs again is enforced" {
    use_small_disk
    start "allow $ALLOWED4"
    stop
    fill_disk
    make_cgroup job
    api 200 POST sandboxes/job/resume "{\"cgroup\": \"$CGROUP\"}"
    echoes "$ALLOWED4"
    is_refused "$OTHER4"
}

@test "with its policy's file torn, a sandbox keeps its lockdown and needs its ceiling again" {
    start "allow $ALLOWED4" "{ceiling: \"allow $ALLOWED4\"}"
    tear policy
    api 403 POST sandboxes/job/reload "{\"policy\": \"allow $OTHER4\"}"
    is_refused "$OTHER4"
    stop
    run_egressctl lockdown job
    restart_daemon
    start "allow $ALLOWED4"
    is_refused "$ALLOWED4"
    run_egressctl unlock job
    echoes "$ALLOWED4"
}

@test "a restart does not get round the loss of a reloaded policy, or of the whole state" {
    local kind

    for kind in policy json; do
        start "allow $ALLOWED4"
        api 200 POST sandboxes/job/reload "{\"policy\": \"allow $OTHER4\"}"
        run_egressctl lockdown job
        tear "$kind"
        start "allow $ALLOWED4"
        assert_json '.locked and .damage'
        run_egressctl unlock job
        is_refused "$ALLOWED4"
        api 200 POST sandboxes/job/reload "{\"policy\": \"allow $OTHER4\"}"
        echoes "$OTHER4"
        run_egressctl detach job
    done
}

@test "with the daemon frozen, a lockdown by label acts on those that run and names the rest" {
    start "allow $ALLOWED4" '{name: "earlier", workload: "container:2", labels: {team: "a"}}'
    stop
    start "allow $ALLOWED4" '{labels: {team: "a"}}'
    freeze
    run --separate-stderr egressctl lockdown --label team=a
    assert_failure 1
    assert_output "job: locked down"
    assert_regex "$stderr" "earlier is not locked down"
    is_refused "$ALLOWED4"
}

@test "a reload that a restart overtakes goes to the new start" {
    local reload

    start "allow $ALLOWED4"
    python3 -c 'import json, sys
rules = [f"allow 10.{i >> 15}.{i >> 7 & 255}.{i % 128 * 2}" for i in range(150000)]
json.dump({"policy": "\n".join(rules + ["allow " + sys.argv[1]])}, sys.stdout)' "$OTHER4" >large
    curl -fsS -o /dev/null -v -d @large --unix-socket "$EGRESSCTL_DIR/api.sock" \
        http://localhost/v1/sandboxes/job/reload 2>trace 3>&- &
    reload=$!
    wait_until grep -qi 'completely' trace
    start "allow $ALLOWED4"
    wait "$reload"
    is_refused "$ALLOWED4"
    echoes "$OTHER4"
}
