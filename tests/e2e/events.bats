#!/usr/bin/env bats
# The audit trail, and the command that prints it.

load ../lab/lab
load ../lab/warm
load sockets
load events

# knock PORT [PROGRAM]: one denied connect from the cgroup "job".
knock() {
    run_command 1 in_cgroup job as_user "${2:-sock}" open tcp4 connect "$DENIED4" "$1"
}

@test "a decision has the documented fields, and a line for people" {
    make_cgroup job
    echo "deny $OTHER4" >job.policy
    attach_cgroup job --policy job.policy --allow allowed.test --label tenant=acme
    knock 7
    run_command 1 in_cgroup job sock open tcp4 connect "$OTHER4" 7
    run_command in_cgroup job dig +tries=1 allowed.test NAPTR
    assert_event '.query_type == "NAPTR"'
    assert_event '.reason == "deny-rule" and .rule == "job.policy:1"'

    run events ".address == \"$DENIED4\""
    assert_json "del(.time, .sandbox_id, .policy, .pid, .exe) == {schema: 1, seq: 2, host: \"lab\",
        type: \"decision\", verdict: \"deny\", reason: \"no-rule\", layer: \"connect\",
        sandbox: \"job\", labels: {tenant: \"acme\"}, protocol: \"tcp\", address: \"$DENIED4\",
        port: 7, uid: $LAB_UID, comm: \"sock\", count: 1, suggestion: \"$DENIED4 tcp 7\"}"
    assert_json '(.time | test("^[0-9-]{10}T[0-9:]{8}[.][0-9]{6}Z$")) and .pid > 1
        and (.policy | test("^sha256:[0-9a-f]{64}$")) and (.sandbox_id | length) == 16'

    SUDO_USER=$LAB_USER run_egressctl detach job
    assert_event ".type == \"detach\" and .totals.denied == 3 and .by.sudo_user == \"$LAB_USER\""
    run_egressctl events
    assert_line --regexp "Z job: attach by uid 0 .*, enforce mode, on $CGROUP$"
    assert_line --regexp "job: denied sock .*: tcp $DENIED4:7, .* --allow '$DENIED4 tcp 7'$"
    assert_line --regexp 'lookup of allowed.test [(]NAPTR[)], that record type is never forwarded$'
}

@test "attach and reload let a reader recover the policy, short or long" {
    make_cgroup job
    attach_cgroup job --allow allowed.test
    assert_event '.type == "attach" and .policy_text == "allow allowed.test tcp 443\n"'

    seq --format='allow host%g.test' 1000 >long.policy
    run_egressctl reload job --policy long.policy
    run events '.type == "reload"'
    assert_json 'has("policy_text") | not'
    local -r file=$(jq -r .policy_file <<<"$output")
    assert_json ".policy == \"sha256:$(sha256sum <"$file" | cut -c-64)\""
    run_egressctl detach job
    assert_equal "$(wc -l <"$file")" 1000
}

@test "a program's name cannot break the file or reach the terminal" {
    local -r name=$'\xff"\\\n\e[2J\xc3\xa9abcd\xe2\x82'

    make_cgroup job
    attach_cgroup job
    ln -s "$(command -v sock)" "$name"
    knock 7 "./$name"
    assert_event '.comm == "\ufffd\"\\\n\u001b[2J\u00e9abcd\ufffd"'
    run_command iconv -f UTF-8 -t UTF-8 "$EGRESSCTL_DIR/events.jsonl"

    run_egressctl events
    assert_equal "${#lines[@]}" 2
    assert_output --partial '\x0a\x1b[2J'
}

@test "events filters, follows, and ends when its reader does" {
    make_cgroup job
    make_cgroup other
    attach_cgroup other
    attach_cgroup job
    knock 7000

    run_egressctl events --json --sandbox job --since 1h
    assert_equal "$(jq -sc 'map(.type)' <<<"$output")" '["attach","decision"]'
    run_egressctl events --json --since "$(events '.port == 7000' | jq -r .time)"
    assert_equal "$(jq -sc 'map(.port)' <<<"$output")" '[7000]'

    spawn egressctl events --follow >followed
    wait_until grep -q :7000 followed
    run_egressctl daemon --stop
    knock 7001
    run_egressctl list
    wait_until grep -q :7001 followed
    assert_equal "$(wc -l <followed)" 4

    run_command sh -c 'egressctl events --follow | head -n 1'
    assert_output --partial 'other: attach'
    assert_stderr ''
    run_command 1 as_user egressctl events
    assert_stderr --partial 'run it with sudo'
}

@test "exe is the process's file, or is left out once that cannot be known" {
    start_job
    start_paused in_cgroup job sock open tcp4 try connect "$DENIED4" 7000 "${PAUSE[@]}"
    assert_event ".port == 7000 and .exe == \"$(command -v sock)\""
    resume 0

    # By the time that the daemon looks, one has exited and the other runs a different program.
    kill -STOP "$(daemon_pid)"
    knock 7001
    start_paused in_cgroup job bash -c \
        ": >/dev/tcp/$DENIED4/7002; exec sock ${PAUSE[*]}"
    kill -CONT "$(daemon_pid)"
    assert_event '.port == 7001 and .comm == "sock" and (has("exe") | not)'
    assert_event '.port == 7002 and .comm == "bash" and (has("exe") | not)'
    resume 0
}

@test "lookups of two types are two different lines, and one row of the summary" {
    start_job
    run_command in_cgroup job dig denied.test A denied.test AAAA
    run_command in_cgroup job flood "$DENIED4" 7 1 30
    run_egressctl events
    assert_line --partial 'denied: lookup of denied.test (A), no rule'
    assert_line --partial 'denied: lookup of denied.test (AAAA), no rule'

    run_egressctl events --summary
    assert_output - <<END
COUNT  SANDBOX  VERDICT  DESTINATION            REASON   RULE THAT WOULD ALLOW IT
30     job      deny     udp $DENIED4:7     no-rule  $DENIED4 udp 7
2      job      deny     lookup of denied.test  no-rule  denied.test
END

    local rules
    mapfile -t rules < <(egressctl events --summary --json 3>&- | jq -r '"--allow=" + .[].allow')
    run_egressctl reload job "${rules[@]}"
    run_command in_cgroup job sock open udp4 connect "$DENIED4" 7 "${ECHO[@]}"
    run_command in_cgroup job curl -sS https://denied.test/
    run_egressctl events --summary --json --sandbox nobody
    assert_output '[]'
}

@test "events has colour on a terminal only" {
    start_job
    knock 7
    run_command env TERM=xterm script -qec 'egressctl events' /dev/null
    assert_output --partial $'job: \e[31mdenied sock'
    run_command env TERM=xterm NO_COLOR=1 script -qec 'egressctl events' /dev/null
    refute_output --partial $'\e'
    TERM=xterm run_egressctl events
    refute_output --partial $'\e'
}

@test "events refuses options that make no sense" {
    for seq in '' -1 1e3 99999999999999999999; do
        run_egressctl 2 events --after "$seq"
        assert_stderr --partial "--after takes the seq of an event, not '$seq'"
    done
    run_egressctl 2 events --summary --follow
    assert_stderr --partial 'cannot --follow'
}

@test "the schema and the manual know every reason and field, and the schema refuses bad events" {
    local -r schema=$REPO/docs/events.schema.json

    while read -r word; do
        grep -qF "\"$word\"" "$schema" || fail "the schema lacks $word"
        grep -qF "\`$word\`" "$REPO/docs/events.md" || fail "docs/events.md lacks $word"
    done < <(jq -r '.properties | keys[]' "$schema" &&
        grep -oP '^ +\[(REASON|RECORD|VERDICT)_\w+\] = "\K[a-z-]+' "$REPO/userspace/events/record.c")

    start_job
    knock 7
    assert_event '.port == 7' | check_events
    for change in 'del(.reason)' '.port = "7"' '.novel = 1' '.time = "today"' '.reason = "whim"'; do
        events '.port == 7' | jq -c "$change" | not check_events
    done
}
