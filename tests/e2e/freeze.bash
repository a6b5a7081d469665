# shellcheck shell=bash
# Stops the daemon and lets it go on.

teardown() {
    [[ ! -v _frozen ]] || thaw
    lab_teardown
}

freeze() {
    _frozen=$(daemon_pid)
    kill -STOP "$_frozen"
    wait_until grep -q '^State:.T' "/proc/$_frozen/status"
}

thaw() {
    kill -CONT "$_frozen"
    unset _frozen
}
