# shellcheck shell=bash
# daemon.conf, the daemon's own log, and its metrics.

METRICS=127.0.0.1:9464

# settings LINE...
settings() {
    mkdir -p "$EGRESSCTL_DIR"
    printf '%s\n' "$@" >"$EGRESSCTL_DIR/daemon.conf"
}

daemon_said() {
    grep -qF -- "$1" "$EGRESSCTL_DIR/daemon.log"
}

# Sends SIGHUP, and waits until the daemon has taken the file or refused it.
hang_up() {
    local -r before=$(_readings)

    kill -HUP "$(daemon_pid)"
    wait_until _has_read_since "$before"
    run_egressctl list
}

_readings() {
    grep -c 'read the settings again\|the running settings stay' "$EGRESSCTL_DIR/daemon.log" || true
}

_has_read_since() {
    (($(_readings) > $1))
}

# metric SERIES: prints the value of egressctl_SERIES.
metric() {
    curl -sS --fail "http://$METRICS/metrics" |
        awk -v series="egressctl_$1" '$1 == series { print $2; found = 1 } END { exit !found }'
}

metric_is() {
    [[ $(metric "$1") == "$2" ]]
}

assert_metric() {
    assert_equal "$1 $(metric "$1")" "$1 $2"
}

# attach_agent [OPTION...]: a sandbox `agent` on the cgroup of that name.
attach_agent() {
    make_cgroup agent
    run_egressctl attach --cgroup "$CGROUP" --name agent "$@"
}

# deny COUNT: that many denials in `agent`, each to a new port. Waits until they are in the file.
deny() {
    local steps=() i

    for ((i = 0; i < $1; i++)); do
        steps+=(open tcp4 try connect "$DENIED4" $((++_port)))
    done
    in_cgroup agent sock "${steps[@]}" &>/dev/null
    wait_until _has_last_denial
}

_has_last_denial() {
    [[ $(egressctl events --json 2>/dev/null) == *"\"port\":$_port,"* ]]
}

_port=1000
