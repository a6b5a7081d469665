#!/usr/bin/env bats
# A sandbox harms only itself. The benchmark has the times; these show what waits for what.

load ../lab/lab
load sockets
load faults

setup() {
    lab_setup
    dns_record allowed.test A "$ALLOWED4"
    dns_record other.test A "$OTHER4"
}

reach() {
    run_command "$1" in_cgroup "$2" sock open tcp4 connect "$3" 7 "${ECHO[@]}"
}

@test "while a reload is stuck, lookups, grants, revocations and lockdowns go on, its own too" {
    make_cgroup job
    make_cgroup calm
    attach_cgroup job --allow 'allowed.test tcp 7'
    attach_cgroup calm --allow 'other.test tcp 7'
    seq -f 'allow host%.0f.test' 1000 >large.policy
    run_egressctl check large.policy --json
    # The daemon stores a large policy beside the events, by way of this name.
    local -r trap=$EGRESSCTL_DIR/$(grep -oP 'sha256:\K\w+' <<<"$output").policy.new
    mkfifo "$trap"
    spawn egressctl reload job --policy large.policy >/dev/null
    wait_until daemon_waits_at_fifo

    reach 0 calm other.test
    reach 0 job allowed.test
    api 200 POST sandboxes/job/grant "{\"rule\": \"$DENIED4\"}"
    reach 0 job "$DENIED4"
    api 200 POST sandboxes/job/revoke "{\"rule\": \"$DENIED4\"}"
    api 200 POST sandboxes/job/lockdown
    far_forget
    reach 1 job "$DENIED4"
    reach 1 job "$ALLOWED4"
    refute_far_received

    cat "$trap" >/dev/null
    wait "$SPAWNED"
    run_egressctl status job --json
    assert_json '.rule_count == 1000 and .locked'
}

@test "a sandbox that cannot be restored denies everything, and stops no other" {
    make_cgroup job
    make_cgroup calm
    attach_cgroup job --allow "$ALLOWED4"
    run_egressctl grant job "$DENIED4"
    attach_cgroup calm --allow "$ALLOWED4" --allow 'other.test tcp 7'
    reach 0 job "$DENIED4"
    kill_daemon
    # Whole, and in a language that this build does not know.
    local -r file=$(grep -l '"name":"job"' "$EGRESSCTL_DIR"/state/*.json)
    local -r key=$(echo 'egressctl-policy 99' | tee newer | sha256sum | cut -c-64)
    mv newer "$EGRESSCTL_DIR/state/$key.policy"
    jq -c --arg key "$key" '.policy = $key | .state.grants += [{rule: "a newer rule"}]' "$file" >changed
    mv changed "$file"

    run_egressctl list
    assert_line --regexp '^job +cgroup +damaged'
    reach 0 calm other.test
    far_forget
    reach 1 job "$DENIED4"
    reach 1 job "$ALLOWED4"
    refute_far_received
    run_egressctl reload job --allow "$ALLOWED4"
    reach 0 job "$ALLOWED4"
    reach 0 job "$DENIED4"
    reach 1 job "$OTHER4"
}
