# shellcheck shell=bash disable=SC2034,SC2154  # Shares variables with the lab and the tests.
# Helpers for the tests of lookups.

# confine OPTION...: attaches the sandbox `agent` to a new cgroup.
confine() {
    make_cgroup agent
    run_egressctl attach --cgroup "$CGROUP" --name agent "$@"
}

# inside [STATUS] COMMAND...: runs COMMAND in that sandbox.
inside() {
    if [[ $1 =~ ^([0-9]+|[!?])$ ]]; then
        run_command "$1" in_cgroup agent "${@:2}"
    else
        run_command in_cgroup agent "$@"
    fi
}

# One try, so that silence fails a test.
DIG=(dig +tries=1 +timeout=15)

# assert_resolves EXPECTED DIG_ARGUMENT...
assert_resolves() {
    inside "${DIG[@]}" +short "${@:2}"
    assert_output "$1"
}

# assert_empty_reply STATUS DIG_ARGUMENT...: with no SOA record either, so no client caches it.
assert_empty_reply() {
    inside "${DIG[@]}" "${@:2}"
    assert_output --partial "status: $1,"
    assert_output --partial 'ANSWER: 0, AUTHORITY: 0'
}

# assert_lookup_event VERDICT REASON NAME [FILTER]
assert_lookup_event() {
    local -r name=${3//\\/\\\\}

    assert_event ".layer == \"dns\" and .verdict == \"$1\" and .reason == \"$2\"
        and .name == \"$name\" and (${4:-true})"
}

# finish: ends the sandbox, so that all of its events are in the file.
finish() {
    run_egressctl detach agent
    assert_event '.type == "detach"'
}

# lookup_denials FILTER: sets $output to FILTER of the array of refused lookups.
lookup_denials() {
    run_command jq -cs "map(select(.layer == \"dns\" and .verdict == \"deny\")) | $1" \
        "$EGRESSCTL_DIR/events.jsonl"
}

# send_queries udp|tcp COUNT NAME: asks for NAME, with each number in place of {}, on one socket and
# without waiting between queries. Prints how many replies had each response code.
send_queries() {
    inside python3 -c "$SEND_QUERIES" "$DNS4" "$@"
}

read -r -d '' SEND_QUERIES <<'END' || true
import collections, socket, struct, sys
server, transport, count, name = sys.argv[1:]
tcp = transport == "tcp"
family = socket.AF_INET6 if ":" in server else socket.AF_INET
link = socket.socket(family, socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM)
link.connect((server, 53))
codes = collections.Counter()
numbers = range(int(count))
for batch in (numbers[start:start + 100] for start in numbers[::100]):
    for n in batch:
        labels = b"".join(bytes([len(l)]) + l.encode() for l in name.format(n).split("."))
        query = struct.pack("!6H", n, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1"
        link.send(struct.pack("!H", len(query)) + query if tcp else query)
    if tcp and batch[-1] == numbers[-1]:
        link.shutdown(socket.SHUT_WR)
    for _ in batch:
        size = int.from_bytes(link.recv(2, socket.MSG_WAITALL), "big") if tcp else 512
        codes[link.recv(size, socket.MSG_WAITALL)[3] & 15] += 1
print(dict(codes))
END
