# shellcheck shell=bash disable=SC2154  # Shares variables with the lab.
# Helpers for the tests of the audit trail.

# start_job [SETTING...]: the cgroup and sandbox "job", under a daemon with those settings.
start_job() {
    mkdir -p "$EGRESSCTL_DIR"
    printf '%s\n' "$@" >"$EGRESSCTL_DIR/daemon.conf"
    make_cgroup job
    attach_cgroup job
}

# scan PORT COUNT [CGROUP]: that many denials, each to a port of its own.
scan() {
    run_command in_cgroup "${3:-job}" flood "$DENIED4" "$1" "$2" "$2"
    assert_output --regexp "^$2 refused"
}

# trail FILTER [OPTION...]: prints what jq makes of the array of all that `events` prints.
trail() {
    egressctl events --json "${@:2}" 3>&- | jq -cs "$1"
}

# assert_whole COUNT: the events are numbered from 1 with no gap, and their counts add up to COUNT.
assert_whole() {
    assert_equal "$(trail '[map(.seq) == [range(1; length + 1)], (map(.count) | add)]')" "[true,$1]"
}

# counted FILTER COUNT: in the file, with no help from a command.
counted() {
    [[ $(events "$1" | jq -s 'map(.count) | add') == "$2" ]]
}
