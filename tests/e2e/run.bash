# shellcheck shell=bash disable=SC2034  # Shares variables with the tests.
# Helpers for the tests of `run`.

# The two ways in: root names a user, or that user goes through sudo.
BY_ROOT=(egressctl run --user "$LAB_USER")
BY_USER=(as_user egressctl run)

# each_way FUNCTION: calls it with $RUN set to each.
each_way() {
    RUN=("${BY_ROOT[@]}")
    "$@"
    RUN=("${BY_USER[@]}")
    "$@"
}

# start_script SCRIPT COMMAND...: spawns COMMAND -- bash, and returns once SCRIPT has called `ready`.
# In SCRIPT, `await FILE` waits for the test to create FILE.
start_script() {
    rm -f ready go
    spawn env --default-signal "${@:2}" -- bash -c "ready() { : >ready; }
        await() { until [[ -e \$1 ]]; do sleep 0.01; done; }
        $1" >out 2>err
    wait_until test -e ready
}

# assert_ends STATUS: of the last program that was spawned.
assert_ends() {
    local result=0

    wait_until not is_running "$SPAWNED"
    wait "$SPAWNED" || result=$?
    ((result == $1)) || fail "expected status $1, got $result after: $(cat out err)"
}

no_sandbox_is_left() {
    [[ $(egressctl list --json) != *'"id"'* && -z $(find /sys/fs/cgroup -name 'egressctl-run-*') ]]
}
