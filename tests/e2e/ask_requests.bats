#!/usr/bin/env bats
# `ask` on HTTP requests.

load relay

SITE=https://allowed.test

# await_path PATH: sets $ID to that of the newest request for it, once there is one.
await_path() {
    wait_until _has_path "$1"
}

_has_path() {
    ID=$(egressctl pending --json |
        jq -er --arg path "$1" 'map(select(.url // "" | endswith($path))) | last.id')
}

waiting_are() {
    [[ $(egressctl pending --json | jq length) == "$1" ]]
}

# send PATH CURL-ARGUMENT...: leaves it waiting. Its reply and status go to the file $REPLY_FILE.
send() {
    REPLY_FILE=reply-$((++_sent))
    spawn in_cgroup job curl -sS --cacert ca.pem -w '\nstatus %{http_code}\n' "${@:2}" "$SITE$1" \
        >"$REPLY_FILE" 2>&1
    await_path "$1"
}

# gets STATUS [FILE]
gets() {
    wait_until grep -qx "status $1" "${2:-$REPLY_FILE}"
}

@test "a yes sends that request once, a repeat asks again, and a no is a 403" {
    attach_inspected "allow read $SITE" "ask write $SITE/w/**"
    send '/w/a?key=private1' -d '{"note":"private2"}' -H 'Authorization: Bearer private3'
    answers 200 "$SITE/"
    not far_requests method=POST

    local -r digest=$(printf '{"note":"private2"}' | sha256sum | cut -d' ' -f1) first=$ID
    run_egressctl pending --json
    assert_json "length == 1 and (.[0] | .method == \"POST\" and .size == 19 and .write and
        .url == \"$SITE/w/a?key=private1\" and (.body | fromjson.note) == \"private2\" and
        .sha256 == \"$digest\" and (.truncated | not) and .rule == \"POST $SITE/w/a\")"
    run_egressctl pending
    assert_line "  | POST $SITE/w/a?key=private1"
    assert_line '  | Authorization: Bearer [8 bytes masked]'
    assert_line '  | {"note":"private2"}'
    refute_output --partial 'CUT OFF'

    run_egressctl approve "$ID" --json
    assert_json .released
    gets 200
    assert_event ".verdict == \"ask\" and .request_id == \"$ID\" and .comm == \"curl\""
    assert_event ".type == \"approval\" and .request_id == \"$ID\" and .body_sha256 == \"$digest\""
    assert_event ".verdict == \"allow\" and .request_id == \"$ID\" and .sent_bytes == 19"
    not grep -rsaE 'private[123]' "$EGRESSCTL_DIR"

    send '/w/a?key=private1' -d '{"note":"private2"}' -H 'Authorization: Bearer private3'
    [[ $ID != "$first" ]]
    run_egressctl approve "$first"
    assert_stderr --partial 'is not sent again'
    run_egressctl 1 reject "$first"
    run_egressctl reject "$ID"
    gets 403
    grep -q 'Do not retry' "$REPLY_FILE"
    run_egressctl reject "$ID"
    run_egressctl 1 approve "$ID"
    assert_event ".verdict == \"deny\" and .reason == \"ask\" and .request_id == \"$ID\""

    send /w/left -d x
    kill "$SPAWNED"
    assert_event ".type == \"expiry\" and .request_id == \"$ID\""
    run_egressctl 1 approve "$ID"
    assert_stderr --partial 'its client has left'
    assert_equal "$(far_requests method=POST | wc -l)" 1
}

@test "the approver sees any body as text, and all of it on request" {
    attach_inspected "ask write $SITE"
    printf 'a\033[2J\r\n5f0c19a2e7d4  job asks to send\n\342\200\256\377\0z' >odd
    send /odd --data-binary @odd -H 'Transfer-Encoding: chunked' -H $'X-Note: \xc2\x9b'
    run_egressctl pending
    assert_line '  | a\x1b[2J\x0d'
    assert_line '  | 5f0c19a2e7d4  job asks to send'
    assert_line '  | \xe2\x80\xae\xff\x00z'
    assert_line '  | X-Note: \xc2\x9b'
    egressctl pending "$ID" --body | cmp - odd
    run_egressctl approve "$ID"
    gets 200
    far_requests "path=/odd .* body=$(wc -c <odd)"

    echo 'squeezed words' | gzip >squeezed
    send /squeezed --data-binary @squeezed -H 'Content-Encoding: gzip'
    run_egressctl pending "$ID" --json
    assert_json 'length == 1 and .[0].decoded and .[0].body == "squeezed words\n"'

    send /opaque --data-binary @squeezed -H 'Content-Encoding: br'
    run_egressctl pending "$ID"
    assert_output --partial 'CANNOT BE DECOMPRESSED'

    local -r old=$(printf '1%039d' 0) none=$(printf '%040d' 0)
    printf '0064%s %s refs/heads/old0000' "$old" "$none" >push
    send /app/git-receive-pack --data-binary @push -H 'Content-Type: application/x-git-receive-pack-request'
    run_egressctl pending "$ID"
    assert_line '  | DELETES refs/heads/old'

    { printf '%0100d\n' 0 && head -c 300000 /dev/urandom; } >large
    send /large --data-binary @large -H 'Expect: 100-continue'
    run_command script -qec "stty cols 60; egressctl pending $ID" /dev/null
    assert_output --partial "CUT OFF here; 'egressctl pending $ID --body'"
    assert_output --partial "  | $(printf '%055d' 0)"$'\r\n  | 000'
    egressctl pending "$ID" --body | cmp - large
    run_egressctl approve "$ID"
    gets 200
    far_requests 'path=/large .* body=300101'

    truncate -s 17M huge
    answers 403 --data-binary @huge "$SITE/huge"
    run_egressctl detach job
    gets 403 reply-2
    assert_event '.type == "expiry" and .why == "its sandbox has ended"'
    assert_equal "$(far_requests | wc -l)" 2
}

@test "--for grants the verb and path, and a reload or a lockdown settles what waits" {
    attach_inspected "ask write $SITE"
    send /other -d x
    local -r other=$REPLY_FILE
    send '/granted?1' -d x
    local -r sibling=$REPLY_FILE
    send '/granted?2' -d x
    run_egressctl approve "$ID" --for 1h
    gets 200
    gets 200 "$sibling"
    run_egressctl approve "$ID" --for 1h
    assert_event ".type == \"approval\" and .request_id == \"$ID\" and .grant == \"POST $SITE/granted\""
    answers 200 -d yy "$SITE/granted?3"
    assert_event ".url == \"$SITE/granted?\" and .sent_bytes == 2 and .request_id == \"$ID\""
    assert_equal "$(far_requests method=POST | wc -l)" 3

    send /kept -d x
    echo "deny POST $SITE/other" >>job.policy
    run_egressctl reload job
    gets 403 "$other"
    waiting_are 1
    run_egressctl lockdown job
    run_egressctl 1 approve "$ID"
    assert_event ".type == \"expiry\" and .request_id == \"$ID\""
    run_egressctl unlock job
    run_egressctl 1 approve "$ID"
    not far_requests 'path=/(other|kept)'
}

@test "a request outlasts the daemon and not its relay, and a flood displaces none" {
    attach_inspected "ask write $SITE"
    send /first -d x
    local -r first=$ID
    spawn in_cgroup job curl -s --cacert ca.pem -Z --parallel-immediate -d x "$SITE/flood[1-33]" >flood
    assert_event '.verdict == "deny" and .reason == "ask" and (.url | test("flood"))'
    wait_until waiting_are 32

    restart_daemon
    wait_until waiting_are 32
    await_path /first
    assert_equal "$ID" "$first"
    not far_requests
    run_egressctl approve "$ID"
    gets 200

    kill -KILL "$(relay_pid)"
    wait_until waiting_are 0
    assert_event '.type == "expiry" and .why == "its relay has ended"'
    assert_equal "$(far_requests | wc -l)" 1
}

@test "a listed URL loads, any other waits, and run and why say so" {
    printf '%s\r\n' "$SITE/?page=1#top" | egressctl import --from urls >seen.policy
    echo "allow read $SITE/known" >known.policy
    mkfifo go
    spawn egressctl run --user "$LAB_USER" --policy seen.policy --ask '*' -- sh -c "
        curl -sS '$SITE/?page=1'
        curl -sS '$SITE/?page=2' &
        read -r _ <go; egressctl why; wait; echo sent; read -r _ <go; egressctl why
        curl -sS -o /dev/null $SITE/known; curl -sS -d x $SITE/known; curl -sS https://other.test/" >run.log 2>&1
    await_path '/?page=2'
    wait_until grep -q "waiting.*GET $SITE/?page=.*egressctl pending $ID.*egressctl approve $ID" run.log
    assert_equal "$(far_requests | wc -l)" 1
    echo >go
    wait_until grep -q -- "- waiting: GET .*do not send it again.*approve $ID" run.log
    run_egressctl approve "$ID"
    wait_until grep -qx sent run.log
    echo >go
    wait_until grep -q 'has denied nothing' run.log

    spawn "$REPO/packaging/examples/approver" known.policy >approver.log
    wait_until grep -q 'a request waits for a person' approver.log
    far_requests 'method=GET .* path=/known'
    await_path /known
    run_egressctl reject "$ID"
    wait_until grep -q 'other.test waits for a person' approver.log
    not far_requests method=POST
    not far_queries other.test
}

@test "on a terminal a secret is shown by its placeholder, and the prompt answers what it showed" {
    mkfifo keys go
    spawn env TOKEN=ghp_madeUpForThisTest0123456789abcdefghij egressctl run --user "$LAB_USER" \
        --ask "write $SITE" --secret 'TOKEN for allowed.test' -- sh -c "
        echo \$TOKEN
        curl -sS -H \"Authorization: Bearer \$TOKEN\" -d x $SITE/shown &
        read -r _ <go; kill \$!; curl -sS -d x $SITE/swapped; egressctl why" >run.log 2>&1
    await_path /shown
    spawn sh -c 'exec script -qfc "egressctl pending --follow" screen.log <>keys' >/dev/null
    wait_until grep -q 'shown once. Approve?' screen.log
    grep -qF "Bearer $(grep -m1 '^ghp_' run.log)" screen.log
    grep -q 'with the secret TOKEN' screen.log
    not grep madeUpForThisTest screen.log

    echo >go
    await_path /swapped
    wait_until waiting_are 1
    echo y >keys
    wait_until grep -q 'swapped once. Approve?' screen.log
    grep -q 'its client has left' screen.log
    echo n >keys
    wait_until grep -q -- '- denied: POST .*/swapped.*rejected.*Nothing of it was sent' run.log
    not far_requests
}

@test "in audit mode nothing waits" {
    attach_inspected "ask write $SITE" -- --mode audit
    answers 200 -d x "$SITE/"
    assert_event '.verdict == "audit" and .reason == "ask" and .method == "POST"'
}

# leaves PATH CODING HOW: once the relay has asked for the body, with a reset or a close.
leaves() {
    job 0 python3 - "$@" <<'END'
import socket, struct, sys

path, coding, how = sys.argv[1:]
with socket.create_connection(("allowed.test", 80)) as peer:
    peer.sendall(
        f"POST {path} HTTP/1.1\r\nHost: allowed.test\r\nContent-Encoding: {coding}\r\n"
        "Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode()
    )
    assert peer.recv(100).startswith(b"HTTP/1.1 100")
    if how == "reset":
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    else:
        peer.shutdown(socket.SHUT_WR)
        peer.recv(100)
END
}

@test "a request whose client leaves while its body is held has one event" {
    attach_policy 'allow query http://allowed.test/refused' 'allow query http://allowed.test/held'
    leaves /refused br close
    leaves /held identity reset
    assert_event '.verdict == "deny" and (.url // "" | endswith("/held"))'
    assert_equal "$(events | grep -c '"url": *"http://allowed.test/refused"')" 1
}
