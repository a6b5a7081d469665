# shellcheck shell=bash disable=SC2154  # Shares variables with the lab and the tests.
# Calls from the far side to a sandbox's TCP and UDP echo servers on port 9000. They are in the box,
# if the test has made one, and else on the host.

# Sets $TCP and $UDP to the steps that open a socket at the address $1, and $TARGET to the servers'
# address of that family.
call_from() {
    local family=4

    TARGET=${BOX4:-$HOST4}
    [[ $1 != *:* ]] || family=6 TARGET=${BOX6:-$HOST6}
    TCP=(open "tcp$family" bind "$1" 0)
    UDP=(open "udp$family" bind "$1" 0)
}

assert_answered() {
    call_from "$1"
    run_command in_far sock "${TCP[@]}" connect "$TARGET" 9000 "${ECHO[@]}" \
        "${UDP[@]}" connect "$TARGET" 9000 "${ECHO[@]}"
}

# assert_unanswered PEER [FILTER]: once for a peer in a test, since its earlier events would do.
assert_unanswered() {
    local protocol

    call_from "$1"
    far_forget
    run_command in_far sock "${TCP[@]}" nonblocking connect "$TARGET" 9000 \
        "${UDP[@]}" sendto "$TARGET" 9000 hello
    for protocol in tcp udp; do
        assert_denial ".reason == \"inbound\" and .protocol == \"$protocol\"
            and .address == \"$1\" and (${2:-true})"
    done
    refute_far_received "dst=$1"
}
