# shellcheck shell=bash disable=SC2034,SC2154  # Shares variables with the lab and the tests.
# Helpers for the tests that drive tests/clients/sock.c.

EPERM='Operation not permitted'

# Steps with which a client exchanges a message, and with which it waits for the test to act.
ECHO=(send hello recv)
PAUSE=(mark paused await resumed)

# sandboxed STATUS [OPTION...] -- COMMAND...: `run`, as the test user.
sandboxed() {
    run_egressctl "$1" run --user "$LAB_USER" "${@:2}"
}

# attach_cgroup NAME [OPTION...] and attach_box NAME [OPTION...] give the sandbox the same NAME.
attach_cgroup() {
    run_egressctl attach --cgroup "/sys/fs/cgroup/test/$1" --name "$@"
}

attach_box() {
    attach_cgroup "$@" --netns "$LAB/netns/box-$1"
}

# about REASON LAYER PROTOCOL ADDRESS [PORT]: prints a filter for events.
about() {
    echo ".reason == \"$1\" and .layer == \"$2\" and .protocol == \"$3\" and .address == \"$4\"" \
        "${5:+and .port == $5}"
}

assert_denial() {
    assert_event ".verdict == \"deny\" and ($1)"
}

# refute_denials: stops the daemon, so that every event is in the file.
refute_denials() {
    run_egressctl detach --all
    run_egressctl daemon --stop
    assert_event '.type == "detach"'
    refute_event '.verdict == "deny" or .verdict == "audit" or .type == "lost"'
}

# start_paused COMMAND...: returns once the client in COMMAND has come to its PAUSE.
start_paused() {
    rm -f paused resumed
    spawn "$@" >client.log
    _paused=$SPAWNED
    wait_until _is_paused_or_over
    [[ -e paused ]] || fail "the client ended early: $(<client.log)"
}

_is_paused_or_over() {
    [[ -e paused ]] || ! is_running "$_paused"
}

# resume STATUS: lets that client finish, and sets $output to all that it printed.
resume() {
    local result=0

    : >resumed
    wait_until not is_running "$_paused" || fail "the client hangs after: $(<client.log)"
    wait "$_paused" || result=$?
    run cat client.log
    ((result == $1)) || fail "expected status $1, got $result after: $output"
}

# start_server KIND ADDRESS PORT [PREFIX...]: an echo server that logs to KIND-PORT.log.
start_server() {
    spawn "${@:4}" sock open "$1" set reuseaddr 1 bind "$2" "$3" serve >"$1-$3.log"
    if [[ ${4:-} == in_box ]]; then
        wait_for_port "${1%[46]}" "$3" "${@:4:2}"
    else
        wait_for_port "${1%[46]}" "$3"
    fi
}

# assert_out_of_reach FILTER KIND ADDRESS PORT PREFIX...
# The server that start_server KIND ... PORT started answers the host, and hears nothing from a
# client behind PREFIX. It logs in order, so the host's message proves that none came before it.
assert_out_of_reach() {
    local -r filter=$1 log=$2-$4.log client=(sock open "$2" connect "$3" "$4")
    local -r before=$(wc -l <"$log")

    run_command 1 "${@:5}" "${client[@]}" send secret recv
    run_command "${client[@]}" send last recv
    run tail --lines="+$((before + 1))" "$log"
    if [[ $2 == tcp* ]]; then
        assert_output $'accepted\ngot last'
    else
        assert_output 'got last'
    fi
    assert_denial "$filter"
}
