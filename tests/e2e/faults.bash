# shellcheck shell=bash disable=SC2034,SC2154  # Shares variables with the lab and the tests.
# Helpers for the tests that break the daemon, or look at what it keeps.

# kill_daemon: for good, with SIGKILL, and waits until its worker is gone too.
kill_daemon() {
    local -r daemon=$(daemon_pid)
    local -r worker=$(pgrep --parent "$daemon")

    kill_supervisor
    kill -KILL "$daemon"
    wait_until not is_running "$daemon"
    wait_until not is_running "$worker"
}

daemon_waits_at_fifo() {
    grep -qs wait_for_partner /proc/"$(daemon_pid)"/task/*/wchan
}

# entries MAP: prints how many it has.
entries() {
    bpftool --json map dump pinned "$EGRESSCTL_DIR/pins/maps/$1" | jq length
}

descriptors() {
    find "/proc/$1/fd" -mindepth 1 | wc -l
}

# Prints all that a sandbox adds to. The host's own addresses come and go with the veths.
holdings() {
    local -r daemon=$(daemon_pid)
    local map

    for map in rules name_rules ports names learned flows excess_flows seen veths; do
        echo "$map: $(entries "$map")"
    done
    echo "locals: $(bpftool --json map dump pinned "$EGRESSCTL_DIR/pins/maps/locals" |
        jq 'map(select(.key[:4] != ["0x00", "0x00", "0x00", "0x00"])) | length')"
    echo "pins: $(find "$EGRESSCTL_DIR/pins" -type f | wc -l)"
    echo "state files: $(find "$EGRESSCTL_DIR/state" -type f | wc -l)"
    echo "listeners: $(ss --no-header --listening --tcp --udp | wc -l)"
    echo "daemon's descriptors: $(descriptors "$daemon")"
    echo "worker's descriptors: $(descriptors "$(pgrep --parent "$daemon")")"
}

# holdings_are TEXT: leaves the difference in holdings.diff.
holdings_are() {
    diff <(echo "$1") <(holdings) >holdings.diff
}
