#!/usr/bin/env bats
# What the daemon lets a member see and do. Root attaches cgroups for them, as `run` would.

load ../lab/lab
load ../lab/members
load run.bash

SETTINGS=/etc/egressctl/daemon.conf

# attach STATUS UID CGROUP [JSON]: JSON is added to the request. Sets $ID.
attach() {
    make_cgroup "$3"
    api "$1" POST sandboxes "$(jq -cn --argjson uid "$2" --arg cgroup "$CGROUP" \
        --argjson more "${4:-null}" '{name: "agent", member_uid: $uid, cgroup: $cgroup} + $more')"
    ID=$(jq -r .id <<<"$output")
}

# ask USER STATUS METHOD PATH [BODY]
ask() {
    api "$2" "$3" "$4" "${5:-}" as_member "$1"
}

assert_refusal() {
    assert_json ".error | .code == \"$1\" and (.message | contains(\"$2\"))"
}

# reaches CGROUP HOST [OPTION...]
reaches() {
    in_cgroup "$1" curl -4fsS -m "$TIMEOUT" -o /dev/null "${@:3}" "https://$2/" 2>/dev/null
}

# is_kept_from CGROUP HOST ADDRESS: the request arrives from outside a sandbox, and not from CGROUP.
is_kept_from() {
    make_cgroup free
    far_forget
    reaches free "$2"
    assert_far_received "dst=$3"
    far_forget
    not reaches "$1" "$2"
    refute_far_received "dst=$3"
}

# settings LINE...: returns once the daemon has read them.
settings() {
    local -r before=$(grep -c 'settings' "$EGRESSCTL_DIR/daemon.log")

    printf '%s\n' "$@" >"$SETTINGS"
    kill -HUP "$(daemon_pid)"
    wait_until has_more_lines "$before"
}

has_more_lines() {
    (($(grep -c 'settings' "$EGRESSCTL_DIR/daemon.log") > $1))
}

socket_group_is() {
    [[ $(stat -c '%g %a' /run/egressctl/api.sock) == "$1" ]]
}

start_daemon() {
    run_egressctl list
    wait_until socket_group_is "$MEMBERS_GID 660"
}

@test "members reach the socket and nothing else, also in a group that is made later" {
    run_command as_member alice egressctl list --json
    assert_output '[]'
    run_command 1 as_member alice egressctl status agent
    assert_stderr --partial "no daemon is running; your next 'egressctl run' starts it"

    sed -i '/^egressctl:/d' /etc/group
    run_egressctl list
    socket_group_is '0 600'
    echo "egressctl:x:$MEMBERS_GID:alice,bob" >>/etc/group
    run_command as_member alice egressctl list --json
    assert_output '[]'

    attach 200 "$ALICE_UID" a "$(jq -n '{policy: [range(900) | "allow h\(.).test"] | join("\n")}')"
    run_command '?' as_member alice find /run/egressctl /var/log/egressctl /sys/fs/bpf/egressctl \
        ! -type d \( -readable -o -writable \)
    assert_output /run/egressctl/api.sock

    run_command 1 as_member carol egressctl list
    assert_stderr --regexp 'run it with sudo, or join the group egressctl .*usermod -aG egressctl carol'
    run_command 1 setpriv --reuid alice --regid alice --clear-groups egressctl list
    assert_stderr --partial 'this session is from before that: log in again'

    # The daemon does not rely on the socket's mode, and a uid with no account has no quota.
    chmod 666 /run/egressctl/api.sock
    ask carol 403 GET version
    api 403 GET version '' setpriv --reuid 61999 --regid "$MEMBERS_GID" --clear-groups
    assert_refusal unauthorized 'needs an account'
    api 200 GET version '' setpriv --reuid carol --regid "$MEMBERS_GID" --clear-groups
}

@test "a workload is refused though it has a member's uid and groups" {
    start_daemon
    attach 200 "$ALICE_UID" a
    ask alice 200 POST sandboxes/agent/lockdown
    api 403 POST sandboxes/agent/unlock '' in_cgroup a as_member alice
    assert_refusal unauthorized 'from inside a sandbox'

    run_command /usr/bin/python3 "$BATS_TEST_DIRNAME/members_peers.py" "$ALICE_UID" "$MEMBERS_GID" \
        /sys/fs/cgroup/test/a "$(daemon_pid)"
    assert_output - <<EOF
member 200
as the broker 403
moved into a sandbox 200 403
handed to a workload 403
its pid reused 403
EOF
    refute_event '.type == "unlock"'

    # It asks its user, who needs no sudo.
    start_script 'curl -s https://other.test/ & ready; await go; egressctl why' \
        as_member bob egressctl run --ask other.test
    assert_event ".verdict == \"ask\" and .member_uid == $BOB_UID"
    : >go
    assert_ends 0
    assert_regex "$(<out)" "in another terminal: $MEMBERS_PREFIX/bin/egressctl approve "
    assert_regex "$(<err)" "to permit it: $MEMBERS_PREFIX/bin/egressctl approve "
}

@test "each route has a decision about members, and another's sandbox is like none" {
    start_daemon
    attach 200 0 r '{"policy": "ask other.test", "labels": {"team": "x"}}'
    local -r roots=$ID
    attach 200 "$BOB_UID" b '{"name": "bobs", "policy": "ask other.test", "labels": {"team": "x"}, "for": 600}'
    local -r bobs=$ID
    run_command 28 in_cgroup b curl -sS -m 2 https://other.test/
    assert_event ".verdict == \"ask\" and .member_uid == $BOB_UID"
    ask bob 200 GET requests
    local -r request=$(jq -er '.[0].id' <<<"$output")
    assert_json 'length == 1'

    local method path body word real absent forbidden=()
    api 200 GET openapi.json
    while read -r method path; do
        case $path in
        */grant | */revoke) body='{"rule": "denied.test"}' ;;
        */renew) body='{"for": 9999}' ;;
        /v1/lockdown | /v1/unlock) body='{"labels": {"team": "x"}}' ;;
        *) body='' ;;
        esac
        for word in agent "$roots" "$bobs" bobs@bob "$request"; do
            printf 'url = "http://localhost%s"\n' "${path/\{*\}/$word}" "${path/\{*\}/nothing}"
        done >urls
        run_command as_member alice curl -sS --unix-socket /run/egressctl/api.sock -X "$method" \
            ${body:+-d "$body"} -K urls
        refute_output --partial '"code":"failed"'
        if [[ $output == *'"code":"forbidden"'* ]]; then
            forbidden+=("$method ${path/\{*\}/*}")
        elif [[ $path == *'{'* ]]; then
            assert_equal "$(jq -r .error.code <<<"$output" | sort -u)" not-found
            real=$(sed -E "s/'(agent|$roots|$bobs|bobs@bob|$request)'/'nothing'/" <<<"$output" | sort -u)
            absent=$(tail -n 1 <<<"$output")
            assert_equal "$real" "$absent"
        else
            refute_output --regexp "$roots|$bobs|$request"
        fi
    done < <(jq -r '.paths | to_entries[] | .key as $path | .value | keys[] |
        select(. != "parameters") | "\(ascii_upcase) \($path)"' <<<"$output")
    assert_equal "$(printf '%s\n' "${forbidden[@]}" | LC_ALL=C sort)" "$(
        cat <<EOF
DELETE /v1/directory/*
POST /v1/sandboxes
POST /v1/sandboxes/*/gaps
POST /v1/sandboxes/*/move
POST /v1/sandboxes/*/refusals
POST /v1/sandboxes/*/relabel
POST /v1/sandboxes/*/resume
PUT /v1/directory
PUT /v1/directory/*
PUT /v1/sandboxes/*/secrets
EOF
    )"
    ask alice 404 POST lockdown '{"all": true}'
    refute_event '.by.uid == '"$ALICE_UID"

    # The same requests work for the owner, and the events stay theirs.
    ask bob 200 POST "requests/$request/approve"
    reaches b other.test
    run_command as_member bob curl -fsS --unix-socket /run/egressctl/api.sock -X DELETE \
        -H 'Egressctl-Sudo-User: alice' http://localhost/v1/sandboxes
    assert_json 'map(.id) == ["'"$bobs"'"]'
    assert_event ".type == \"detach\" and .member_uid == $BOB_UID and .by.user == \"bob\" and .by.sudo_user == null"
    run_command as_member bob curl -fsS --unix-socket /run/egressctl/api.sock http://localhost/v1/events
    assert_equal "$(jq -cs '[(map(.sandbox_id) | unique), .[0].type, .[-1].type]' <<<"$output")" \
        "[[\"$bobs\"],\"attach\",\"detach\"]"
}

@test "names are each user's own, and root's lockdown holds against the member" {
    start_daemon
    attach 200 "$ALICE_UID" a '{"policy": "allow allowed.test", "sources": {"policies": ["/etc/shadow"]}}'
    local -r alices=$ID
    attach 200 "$BOB_UID" b '{"policy": "allow allowed.test"}'
    attach 409 "$BOB_UID" b2
    run_egressctl 1 lockdown agent
    assert_stderr --partial "a member's is NAME@USER"
    attach 200 0 r
    run_egressctl lockdown agent --json
    assert_equal "$(events '.type == "lockdown"' | jq -r .sandbox_id)" "$ID"

    # Root is never shown a member's path, so no command of root's opens it.
    ask alice 200 GET sandboxes/agent
    assert_json ".id == \"$alices\" and .sources.policies == [\"/etc/shadow\"]"
    api 200 GET sandboxes
    refute_output --partial /etc/shadow

    ask alice 200 POST sandboxes/agent/lockdown
    ask alice 200 POST sandboxes/agent/unlock
    reaches a allowed.test
    reaches a allowed.test --resolve "allowed.test:443:$ALLOWED4"
    ask alice 200 POST sandboxes/agent/lockdown
    run_egressctl lockdown agent@alice
    run_egressctl daemon --stop
    start_daemon
    ask alice 200 POST sandboxes/agent/lockdown
    ask alice 403 POST sandboxes/agent/unlock
    assert_refusal forbidden 'only root can unlock it'
    ask alice 403 POST unlock '{"all": true}'
    ask alice 403 DELETE sandboxes/agent
    far_forget
    not reaches a allowed.test --resolve "allowed.test:443:$ALLOWED4"
    not reaches a allowed.test
    refute_far_received
    reaches b allowed.test

    # Also the lockdown that root makes while the daemon does not answer.
    run_egressctl unlock "agent@$ALICE_UID"
    ask alice 200 POST sandboxes/agent/lockdown
    kill -STOP "$(daemon_pid)"
    run_egressctl lockdown agent@alice
    kill -CONT "$(daemon_pid)"
    run_command as_member alice curl -sS --unix-socket /run/egressctl/api.sock -X POST \
        -H 'Egressctl-Sent: 18000000000000000000' http://localhost/v1/sandboxes/agent/unlock
    assert_refusal forbidden 'only root can unlock it'
}

@test "a member's sandbox gets nothing of root's" {
    install -D -m 600 /dev/stdin /etc/egressctl/secrets/TOKEN <<<'roots-own-secret-value'
    echo "proxy = http://corp:hunter2@$OTHER4:8080" >"$SETTINGS"
    start_daemon
    local more
    for more in '"workload": "unit:ssh.service"' '"container": "abc"' '"pod": "web"' '"kind": "docker"' \
        '"hosts_file": "/etc/hosts"' '"docker_socket": "/run/x.sock"' '"podman_network": "a"' '"search": "search test"' \
        '"policy": "secret TOKEN for allowed.test"'; do
        attach 403 "$ALICE_UID" a "{$more}"
    done
    attach 400 "$ALICE_UID" a '{"policy": "include /etc/shadow"}'
    refute_output --partial 'root:'
    make_cgroup own
    chown alice "$CGROUP"
    attach 403 "$ALICE_UID" own

    attach 200 "$ALICE_UID" a '{"policy": "allow allowed.test"}'
    assert_json ".proxy == \"http://$OTHER4:8080\" and any(.warnings[]; contains(\"password\"))"
    not grep -r hunter2 /run/egressctl/state
    attach 200 0 r '{"policy": "allow allowed.test\nsecret TOKEN for allowed.test"}'
    assert_json '.secrets[0].state == "ready"'
    grep -rq hunter2 /run/egressctl/state
}

@test "the host's ceiling binds members' sandboxes at every step" {
    local -r wide='"policy": "allow allowed.test\nallow denied.test\nask other.test"'
    install -D -m 644 /dev/stdin /etc/egressctl/policies/site.policy <<<'allow allowed.test'
    start_daemon
    attach 200 "$ALICE_UID" a "{$wide, \"mode\": \"audit\"}"
    attach 200 "$BOB_UID" b "{$wide, \"resolver\": \"$DNS4\"}"
    attach 200 0 r "{$wide}"
    reaches a denied.test
    reaches a other.test
    reaches a "$DENIED4"

    settings 'ceiling = site'
    assert_event ".type == \"reload\" and .member_uid == $ALICE_UID and .mode == \"enforce\""
    assert_event ".type == \"lockdown\" and .member_uid == $BOB_UID"
    ask bob 403 POST sandboxes/agent/reload "{$wide}"
    api 403 POST sandboxes/agent@bob/unlock
    assert_refusal forbidden "could not take the host's ceiling"
    reaches r denied.test

    ask alice 403 POST sandboxes/agent/grant '{"rule": "denied.test"}'
    ask alice 403 POST sandboxes/agent/reload '{"mode": "audit"}'
    assert_refusal forbidden 'audit mode would let through'
    ask alice 200 POST sandboxes/agent/reload "{$wide, \"ceiling\": \"allow *\", \"replace_ceiling\": true}"
    local more
    for more in '"mode": "audit"' "\"resolver\": \"$DNS4\"" "\"proxy\": \"http://$DENIED4:8080\"" \
        "\"http_proxy\": \"http://$DENIED4:8080\"" '"exposed": ["/tmp/x.sock"]'; do
        attach 403 "$ALICE_UID" a2 "{$more, \"name\": \"two\"}"
        assert_refusal forbidden 'this host has a ceiling'
    done
    attach 200 "$ALICE_UID" a2 "{$wide, \"name\": \"two\"}"

    # A packed policy that claims to be under the host's ceiling already.
    local -r all='allow * tcp 443'
    local -r digest=$(printf '%s\n' "$all" '# Under this ceiling:' "#   $all" | sha256sum | cut -d ' ' -f 1)
    ask alice 200 POST sandboxes/agent/reload "{\"replace_ceiling\": true, \"packed_policy\":
        \"egressctl-policy 1\\nsource x\\n0 1 $all\\nunder host\\nsource x\\n0 1 $all\\nend sha256:$digest\\n\"}"
    refute_event '.type == "reload" and (.policy_text | contains("#   allow allowed.test") | not)'
    far_forget
    for more in a a2; do
        not reaches "$more" denied.test
        not reaches "$more" other.test
        not reaches "$more" "$DENIED4"
    done
    refute_far_received
    assert_event ".member_uid == $ALICE_UID and .name == \"denied.test\" and .beyond_ceiling"
    ask alice 200 GET requests
    assert_output '[]'
    reaches a allowed.test

    # A fault keeps the last ceiling, and refuses all that widens.
    chown alice /etc/egressctl/policies/site.policy
    settings 'ceiling = site'
    ask alice 403 POST sandboxes/agent/grant '{"rule": "allowed.test tcp 80"}'
    assert_refusal forbidden 'names a ceiling that cannot be used'
    run_egressctl '?' doctor
    assert_output --partial 'ceiling: another user can change /etc/egressctl/policies/site.policy'
    settings 'cieling = site'
    attach 403 "$ALICE_UID" a3 '{"name": "three"}'
    assert_refusal forbidden 'daemon.conf has a fault'
    is_kept_from a denied.test "$DENIED4"
    ask alice 200 POST sandboxes/two/lockdown

    # A new daemon applies what has changed meanwhile.
    run_egressctl daemon --stop
    install -m 644 /dev/stdin /etc/egressctl/other.policy <<<'allow other.test'
    echo 'ceiling = /etc/egressctl/other.policy' >"$SETTINGS"
    start_daemon
    wait_until reaches a other.test
    is_kept_from a allowed.test "$ALLOWED4"
    settings ''
    wait_until reaches a denied.test
}

@test "a member past a quota is refused, and holds up no one else" {
    printf '%s\n' 'member-sandboxes = 1' 'member-connections = 3' 'member-streams = 1' \
        'member-body-size = 64K' 'member-rules = 200' 'member-grants = 1' >"$SETTINGS"
    start_daemon
    attach 507 "$ALICE_UID" a "$(jq -n '{labels: {big: ("x" * 3000)}}')"
    attach 507 "$ALICE_UID" a "$(jq -n '{policy: ("# padding\n" * 7000)}')"
    attach 507 "$ALICE_UID" a "$(jq -n '{policy: [range(201) | "allow h\(.).test"] | join("\n")}')"
    assert_refusal no-resources member-rules
    local -r ports=$(seq -s , 1001 2 1399)
    local -r addresses=$(jq -n '[range(190) | "allow 198.51.100.\(.) tcp \(2000 + .)"] | join("\n")')
    attach 507 "$ALICE_UID" a "{\"policy\": ${addresses%\"}\\nallow 198.51.100.0/24 tcp $ports\"}"
    assert_refusal no-resources "the kernel's tables"
    attach 200 "$ALICE_UID" a "{\"policy\": $addresses}"
    attach 507 "$ALICE_UID" a2 '{"name": "two"}'
    assert_refusal no-resources member-sandboxes
    attach 507 "$BOB_UID" b "$(jq -cn '{other_proxies: [range(33) | "p.test:\(. + 1)"]}')"
    attach 507 "$BOB_UID" b "$(jq -cn '{sources: {allows: [range(5000) | ""]}}')"
    attach 200 "$BOB_UID" b

    ask bob 507 POST sandboxes/agent/reload "$(jq -cn '{policy: "", sources: {allows: [range(5000) | ""]}}')"
    assert_refusal no-resources 'put them in a file'
    ask bob 507 POST sandboxes/agent/reload "{\"policy\": \"ask * tcp $(seq -s , 10001 2 16001)\"}"
    assert_refusal no-resources "a member's rule may have"
    ask bob 507 POST sandboxes/agent/revoke "{\"rule\": \"a.test tcp $(seq -s , 10001 2 22001)\"}"
    ask alice 507 POST sandboxes/agent/grant "{\"rule\": \"198.51.100.0/24 tcp $ports\"}"
    ask alice 200 POST sandboxes/agent/grant '{"rule": "allowed.test"}'
    ask alice 507 POST sandboxes/agent/grant '{"rule": "other.test"}'
    assert_refusal no-resources member-grants
    head -c 100000 /dev/zero | tr '\0' ' ' >large.json
    run_command '?' as_member alice curl -s --unix-socket /run/egressctl/api.sock -d @large.json \
        http://localhost/v1/sandboxes/agent/reload
    assert_refusal no-resources member-body-size

    spawn as_member alice curl -sN --unix-socket /run/egressctl/api.sock -o stream \
        'http://localhost/v1/events?follow=true'
    wait_until test -s stream
    spawn as_member alice /usr/bin/python3 -c '
import signal, socket
held = [socket.socket(socket.AF_UNIX) for _ in range(300)]
for one in held:
    one.connect("/run/egressctl/api.sock")
open("holding", "w").close()
signal.pause()'
    wait_until test -e holding
    run_command 1 as_member alice egressctl list
    assert_stderr --partial member-connections
    run_command as_member bob egressctl list
    run_egressctl list
    kill "$SPAWNED"
    wait_until as_member alice egressctl list
    ask alice 507 GET events
    assert_refusal no-resources member-streams

    # What only takes away is never refused for its rate.
    settings 'member-changes = 1'
    wait_until as_member bob egressctl grant agent allowed.test
    ask bob 507 POST sandboxes/agent/grant '{"rule": "other.test"}'
    assert_refusal no-resources member-changes
    ask bob 200 POST sandboxes/agent/revoke '{"rule": "allowed.test"}'
    ask bob 200 POST sandboxes/agent/lockdown
    api 200 POST sandboxes/agent@bob/grant '{"rule": "other.test"}'
}

@test "a member's flood fills only their own part of the trail, and is still counted" {
    local -r flood="import socket
for port in range(1000, 2000):
    socket.socket().connect_ex(('$DENIED4', port))"
    local policy

    echo 'member-log-size = 128K' >"$SETTINGS"
    start_daemon
    attach 200 "$ALICE_UID" a '{"policy": "allow allowed.test"}'
    attach 200 "$BOB_UID" b
    attach 200 0 r
    in_cgroup a /usr/bin/python3 -c "$flood"
    in_cgroup r /usr/bin/python3 -c "$flood"
    reaches a allowed.test
    is_kept_from b denied.test "$DENIED4"
    assert_event ".member_uid == $ALICE_UID and .verdict == \"allow\" and .port == 443"
    assert_event ".member_uid == $BOB_UID and .name == \"denied.test\""
    assert_equal "$(events '.member_uid == null and .verdict == "deny"' | jq -s length)" 1000

    # A policy that is stored beside the events counts too.
    policy=$(jq -cn '{policy: [range(3000) | "allow host-\(.).test"] | join("\n")}')
    ask alice 200 POST sandboxes/agent/reload "$policy"
    ask alice 507 POST sandboxes/agent/grant '{"rule": "other.test"}'
    assert_refusal no-resources member-log-size
    ask bob 200 POST sandboxes/agent/grant '{"rule": "other.test"}'
    in_cgroup a /usr/bin/python3 -c "${flood/2000/1010}"
    ask alice 200 POST sandboxes/agent/lockdown
    ask alice 200 DELETE sandboxes/agent
    events ".member_uid == $ALICE_UID" | jq -es 'length < 250 and any(.type == "lockdown") and
        (map(select(.type == "lost" or .verdict == "deny").count) | add) == .[-1].totals.denied'
}
