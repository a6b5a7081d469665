#!/usr/bin/env bats
# Secrets that the daemon reads itself, on their way from the source to the relay.

load relay

readonly FIRST=ghp_first0a1b2c3d4e5f6g7h8i9j0k1l2m3n4o5 SECOND=ghp_second1b2c3d4e5f6g7h8i9j0k1l2m3n4o5p
readonly RULES=('allow api.github.com' 'secret TOKEN for api.github.com')

setup() {
    lab_setup
    make_cgroup job
    dns_record api.github.com A "$ALLOWED4"
    serve_file api.github.com/user <<<'{}'
    server_accepts "$FIRST"
    install -d -m 700 "$EGRESSCTL_DIR" "$EGRESSCTL_DIR/secrets"
}

server_accepts() {
    serve_file github/token <<<"$1"
}

secret() {
    egressctl status job --json 3>&- | jq -er ".secrets[0].$1"
}

secret_is() {
    [[ $(secret state) == "$1" ]]
}

# presents STATUS: the placeholder, with no lookup.
presents() {
    answers "$1" --resolve "api.github.com:443:$ALLOWED4" -H "Authorization: Bearer $PLACEHOLDER" \
        https://api.github.com/user
}

attach_brokered() {
    attach_inspected "${RULES[@]}" -- "$@"
    PLACEHOLDER=$(secret placeholder)
    job 0 sock lookup api.github.com
    presents 200
}

kill_relay() {
    local -r pid=$(relay_pid)

    kill -KILL "$pid"
    wait_until not is_running "$pid"
}

relay_listens() {
    in_cgroup job curl -s --cacert ca.pem -o /dev/null -w '%{http_code}' https://api.github.com/ \
        >status || true
    [[ $(<status) != 000 ]]
}

# refused TEXT OPTION...
refused() {
    run_egressctl '!' attach --cgroup "$CGROUP" --allow api.github.com "${@:2}"
    assert_stderr --partial "$1"
    refute_stderr --partial "$FIRST"
}

nothing_stored_has_a_value() {
    run_egressctl status job
    assert_output --partial "$PLACEHOLDER"
    refute_output --regexp "$FIRST|$SECOND"
    run_command 1 grep -rlF -D skip --exclude-dir={secrets,pins} -e "$FIRST" -e "$SECOND" "$EGRESSCTL_DIR"
}

@test "a file's value follows its rotation, its faults, and the death of the daemon and the relay" {
    local -r file=$EGRESSCTL_DIR/secrets/TOKEN

    printf '\xef\xbb\xbf%s\r\n' "$FIRST" >"$file"
    attach_brokered
    assert_regex "$PLACEHOLDER" '^ghp_[[:alnum:]]{36}$'
    run_command curl -sS -o /dev/null -w '%{http_code}' -H "Authorization: Bearer $PLACEHOLDER" \
        https://api.github.com/user
    assert_output 401

    server_accepts "$SECOND"
    echo "$SECOND" >"$file"
    presents 200

    printf '%s\n' "$FIRST" "$SECOND" >"$file"
    wait_until secret_is failed
    far_forget
    presents 502
    not far_requests
    assert_event ".reason == \"no-secret\" and (.detail | contains(\"$file holds a line break\"))"
    echo "$SECOND" >"$file.new"
    mv "$file.new" "$file"
    wait_until secret_is ready
    presents 200

    kill_daemon
    presents 200
    run_egressctl list
    kill_relay
    wait_until relay_listens
    presents 200
    assert_equal "$(secret placeholder)" "$PLACEHOLDER"
    nothing_stored_has_a_value
}

@test "a command runs again after a 401, and a new daemon's wait for it fails no request" {
    echo "$FIRST" >token
    : >go
    attach_brokered --secret-from \
        "TOKEN=command:cd $WORK; until [ -e go ]; do sleep 0.02; done; tee /dev/stderr <token"
    for value in "$SECOND" "$FIRST"; do
        echo "$value" >token
        server_accepts "$value"
        presents 200
    done

    # The relay keeps what it has.
    rm go
    restart_daemon
    secret_is pending
    presents 200

    # The next one is not started without it.
    kill_relay
    wait_until daemon_listens
    spawn in_cgroup job curl -sS --cacert ca.pem -o reply -H "Authorization: Bearer $PLACEHOLDER" \
        https://api.github.com/user
    wait_until has_waiting_client
    not relay_pid
    : >go
    wait "$SPAWNED"
    assert_equal "$(<reply)" '{}'

    rm token
    server_accepts "$SECOND"
    presents 401
    presents 502
    assert_event '.reason == "no-secret" and (.detail | contains("the command"))'
    nothing_stored_has_a_value
}

@test "an approved request that gets a 401 is not repeated, and the next has the new value" {
    echo "$FIRST" >token
    attach_inspected "${RULES[1]}" 'ask read https://api.github.com' -- \
        --secret-from "TOKEN=command:cat $WORK/token"
    PLACEHOLDER=$(secret placeholder)
    echo "$SECOND" >token
    server_accepts "$SECOND"
    for expected in 401 200; do
        spawn in_cgroup job curl -sS --cacert ca.pem -o /dev/null -w '%{http_code}' \
            -H "Authorization: Bearer $PLACEHOLDER" https://api.github.com/user >code
        wait_until approves
        wait "$SPAWNED"
        assert_equal "$(<code)" "$expected"
    done
}

approves() {
    local id

    id=$(egressctl pending --json | jq -er 'last.id') && egressctl approve "$id"
}

daemon_listens() {
    grep -q 'its relay has ended' "$EGRESSCTL_DIR/daemon.log" &&
        ss -Hltnp -4 | grep -c "127.0.0.1%lo:.*pid=$(daemon_pid)," | grep -qx 2
}

has_waiting_client() {
    ss -Hltnp | grep "pid=$(daemon_pid)," | grep -q '^LISTEN *1 '
}

@test "a secret that cannot be supplied stops the start, unless it is optional" {
    local -r required=(--secret 'TOKEN for api.github.com') file=$EGRESSCTL_DIR/secrets/TOKEN

    refused "the file $file does not exist" "${required[@]}"
    : >"$file"
    refused "the file $file is empty" "${required[@]}"
    refused "the command 'echo ...' failed with status 3" "${required[@]}" \
        --secret-from "TOKEN=command:echo $FIRST >&2; exit 3"
    refused 'NAME=file:PATH' "${required[@]}" --secret-from "TOKEN=$FIRST"
    refused 'OTHER' "${required[@]}" --secret-from "OTHER=file:$file"
    echo "$FIRST" >"$file"
    echo 'allow api.github.com' >ceiling.policy
    refused 'ceiling' "${required[@]}" --ceiling ceiling.policy

    attach_policy 'allow api.github.com' 'secret TOKEN for api.github.com optional'
    assert_stderr --partial "--secret-from TOKEN=file:$file"
    run_egressctl reload job
    run_egressctl 1 reload job --allow api.github.com "${required[@]}"
    assert_stderr --partial 'no placeholder for the secret TOKEN'
    restart_daemon
    run_egressctl status job --json
    assert_json '.rule_count == 1 and .secrets == null and .relay.inspects != true'
    job 0 curl -sSf -H "Authorization: Bearer $FIRST" https://api.github.com/user
}
