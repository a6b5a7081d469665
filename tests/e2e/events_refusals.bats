#!/usr/bin/env bats
# The refusals that `run` makes itself and reports to the daemon.

load ../lab/lab
load ../lab/warm
load sockets
load events

# report MEMBERS [STATUS [SANDBOX]]: sends the request that `run` would, with this jq object's
# members added.
report() {
    api "${2:-200}" POST "sandboxes/${3:-job}/refusals" "$(jq -nc '{reason: "unix-socket", count: 1} + '"$1")"
}

@test "a refusal is counted, logged and described, in audit mode and under a ceiling too" {
    make_cgroup job
    attach_cgroup job --mode audit --ceiling pypi
    report '{socket: "/run/x.sock", pid: 42, uid: 7, comm: "docker", exe: "/bin/docker", count: 3}'
    assert_json '. == {}'
    report '{reason: "socket-family", socket: "vsock", pid: 1, comm: "x"}'
    report '{socket: "@bus", incidental: true}'
    report '{}'

    assert_denial '.layer == "connect" and .socket == "/run/x.sock" and .exe == "/bin/docker"
        and .uid == 7 and .count == 3 and (has("address") or has("beyond_ceiling") | not)'
    assert_denial '.socket == "@bus" and .incidental == "local-service"'
    run_egressctl status job --json
    assert_json '.totals.denied == 6 and .totals.incidental == 1 and .totals.audited == 0
        and .reasons == {"unix-socket": 5, "socket-family": 1}'

    run_egressctl events
    assert_line --partial 'denied docker (pid 42): Unix socket /run/x.sock, 3 times, it is outside the sandbox; to permit it: --expose-socket /run/x.sock'
    assert_line --regexp 'denied x \(pid 1\): a vsock socket, that family leaves the machine without IP$'
    assert_line --regexp "denied: a Unix socket, by a call that cannot be checked, such as io_uring's$"
    run_egressctl events --summary
    assert_line --regexp '^3 +job +deny +Unix socket /run/x.sock +unix-socket +--expose-socket /run/x.sock$'
    run_egressctl '?' learn "$EGRESSCTL_DIR/events.jsonl"
    refute_output --partial allow
}

@test "the hint for a socket is safe to paste, or is left out" {
    make_cgroup job
    attach_cgroup job
    # shellcheck disable=SC2016  # The text is what a workload might call its socket.
    report '{socket: "/a b/$(id)"}'
    for path in '/a\u0027b' '/a\\b' '/a\u001b[2J' '/a\nb' '/\u00e9' relative --allow @; do
        report "{socket: \"$path\"}"
    done
    run_egressctl events
    assert_line --partial "Unix socket \"/a\\x20b/\$(id)\", it is outside the sandbox; to permit it: --expose-socket '/a b/\$(id)'"
    assert_equal "$(grep -c 'Unix socket' <<<"$output") $(grep -c 'to permit' <<<"$output")" '9 1'
    refute_output --partial $'\e'
}

@test "refusals beyond the event rate are counted as lost" {
    start_job 'event-rate = 1' 'event-burst = 1'
    for i in {1..20}; do
        report "{socket: \"/run/$i.sock\", count: 2}"
    done
    wait_until counted '.count' 40
    assert_event '.type == "lost" and .sandbox == "job"'
    run_egressctl status job --json
    assert_json '.totals.denied == 40 and .totals.lost > 0'
}

@test "a bad refusal is an error, and counts nothing" {
    start_job
    for members in '{reason: "rule"}' '{reason: null}' '{count: 0}' '{count: -1}' '{pid: "1"}' \
        '{socket: ("/a" * 4096)}'; do
        report "$members" 400
        assert_json 'has("error")'
    done
    report '{}' 404 other
    run_egressctl status job --json
    assert_json '.reasons == {}'
}
