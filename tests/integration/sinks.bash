# shellcheck shell=bash
# What the tests of the sinks share.

# shellcheck source=tests/e2e/settings.bash
source "$REPO/tests/e2e/settings.bash"

# A process name that tries to add a field, a line and an escape, and is not UTF-8.
HOSTILE_NAME=$'\nPRIORITY=0\e[\xff"'

# One denial in `agent`, to port 999, by a process with that name.
deny_hostile() {
    ln -s "$(command -v sock)" "$HOSTILE_NAME"
    in_cgroup agent "./$HOSTILE_NAME" open tcp4 try connect "$DENIED4" 999 &>/dev/null
    assert_event '.port == 999 and (.comm | startswith("\nPRIORITY=0\u001b"))'
}

# One request of `agent`, which is allowed http://allowed.test. Its line is too long for a datagram.
request_long_url() {
    local -r long=$(printf '\xff%.0s' {1..6000})

    in_cgroup agent curl -sS --request-target "/?long$long=" http://allowed.test/ >/dev/null
    assert_event '.url | startswith("http://allowed.test/?long")'
}

# has_all COMMAND...: it prints the seq of every event in the file, in order apart from repeats.
has_all() {
    [[ $("$@" 2>/dev/null | awk '!seen[$0]++') == "$(egressctl events --json | jq .seq)" ]]
}

# has_each_once COMMAND...
has_each_once() {
    [[ $("$@" 2>/dev/null) == "$(egressctl events --json | jq .seq)" ]]
}

# end PID: stops a program that the test spawned.
end() {
    kill "$1"
    wait_until not is_running "$1"
}
