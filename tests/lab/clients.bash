# shellcheck shell=bash
# For tests of real clients, which the test user runs with nothing configured for egressctl.

# run_allowed OPTION... -- COMMAND...: it succeeds in the sandbox, and nothing is denied.
run_allowed() {
    run_egressctl run --user "$LAB_USER" --fail-on-deny "$@"
}

# assert_host_denied OPTION... -- COMMAND...: COMMAND needs denied.test, and fails for want of it.
assert_host_denied() {
    assert_blocked '.layer == "dns" and .name == "denied.test"' "$@"
    assert_failure
}
