#!/usr/bin/env bats
# Enforcement through faults of the daemon, its pins, its maps and its files.

load ../lab/lab
load sockets
load faults

RULES=(--allow 'allowed.test tcp 7' --allow 'other.test tcp 7' --allow "$OTHER6 tcp 7")

# The box `job`, with a paused connection to a learned address.
start_job() {
    make_box job
    run_command in_box job sock open tcp4 connect "$DENIED4" 7 "${ECHO[@]}"
    attach_box job "${RULES[@]}"
    start_paused in_box job \
        sock open tcp4 connect allowed.test 7 "${ECHO[@]}" "${PAUSE[@]}" send after recv
}

# reach STATUS KIND HOST
reach() {
    run_command "$1" in_box job sock open "$2" connect "$3" 7 "${ECHO[@]}"
}

assert_closed() {
    far_forget
    reach 1 tcp4 "$DENIED4"
    reach 1 udp6 "$DENIED6"
    run_command 1 in_box job rawsend udp "$BOX4" 4000 "$DENIED4" 7
    refute_far_received "dst=($DENIED4|$DENIED6)"
}

assert_unchanged() {
    assert_closed
    reach 0 tcp4 "$ALLOWED4"
    reach 0 tcp6 "$OTHER6"
}

# A daemon runs again: it serves lookups, has the denials from meanwhile, and cut nothing.
assert_recovered() {
    assert_denial ".sandbox == \"job\" and $(about no-rule connect tcp "$DENIED4" 7)"
    assert_unchanged
    reach 0 tcp4 other.test
    resume 0
    assert_line 'got after'
}

# Prints the cgroup's programs, one `NAME ID` a line.
attached() {
    bpftool --json cgroup show "$CGROUP" | jq -r '.[] | "\(.name) \(.id)"' | sort
}

@test "a killed daemon changes no verdict, lookups fail meanwhile, and events wait" {
    start_job
    kill_daemon
    assert_unchanged
    run_command 1 in_box job sock lookup other.test
    not far_queries

    run_egressctl list
    assert_recovered
}

@test "a frozen daemon changes no verdict" {
    start_job
    kill -STOP "$(daemon_pid)"
    assert_unchanged
    kill -CONT "$(daemon_pid)"
    assert_recovered
}

@test "a daemon that is stopped and started again reuses the programs and adds no entry" {
    start_job
    local -r programs=$(attached) learned=$(entries learned) rules=$(entries rules)

    run_egressctl daemon --stop
    assert_unchanged
    run_egressctl list
    assert_equal "$(attached)" "$programs"
    assert_equal "$(entries learned) $(entries rules)" "$learned $rules"
    assert_recovered
}

outbound_tag() {
    bpftool --json prog show id "$(attached | awk '$1 == "egress_outbound" { print $2 }')" | jq .tag
}

# A copy of the binary whose programs let a UDP flow idle for a nanosecond more.
make_other_build() {
    python3 - "$(command -v egressctl)" <<'END'
import re, sys
load = rb"(\x18[\0-\x09]\0\0)\0(\x08\xd6\xe8\0\0\0\0\x29\0\0\0)"
open("other", "wb").write(re.sub(load, b"\\1\x01\\2", open(sys.argv[1], "rb").read()))
END
    chmod +x other
    cp "$LAB"/bin/egressctl-* .
}

@test "a build with other programs takes over under traffic, with no open or closed instant" {
    start_job
    make_other_build
    local -r programs=$(attached) tag=$(outbound_tag)

    far_forget
    spawn in_box job traffic 1 stop "$ALLOWED4" "$DENIED4" >traffic.log
    wait_until test -s traffic.log
    run_egressctl daemon --stop
    run_command ./other list
    : >stop
    wait "$SPAWNED" || fail "$(<traffic.log)"
    refute_far_received "dst=$DENIED4"

    assert_not_equal "$(outbound_tag)" "$tag"
    assert_equal "$(attached | wc -l)" "$(wc -l <<<"$programs")"
    assert_equal "$(comm -12 <(attached) - <<<"$programs")" ''
    assert_equal "$(find "$EGRESSCTL_DIR/pins" -name 'programs-*' | wc -l)" 1
    assert_recovered
}

@test "an older build refuses a newer one's state, and the sandbox stays enforced" {
    start_job
    run_egressctl daemon --stop
    sed -i 's/"version":2,/"version":99,/' "$EGRESSCTL_DIR"/state/*.json
    run_egressctl 1 list
    assert_stderr --partial 'use a newer egressctl'
    assert_unchanged

    sed -i 's/"version":99,/"version":2,/' "$EGRESSCTL_DIR"/state/*.json
    run_egressctl list
    assert_recovered
}

# set_pins_format NUMBER
set_pins_format() {
    local -r map=$EGRESSCTL_DIR/pins/maps/instance
    local -r rest=$(bpftool --json map dump pinned "$map" | jq -r '.[0].value[1:] | join(" ")')

    # shellcheck disable=SC2086
    bpftool map update pinned "$map" key 0 0 0 0 value "$1" $rest
}

@test "an older build refuses a newer one's pins and events, and the sandbox stays enforced" {
    local -r events=$EGRESSCTL_DIR/events.jsonl
    local -r format=$(awk '$2 == "ABI_VERSION" { print $3 }' "$REPO/include/abi.h")

    start_job
    run_egressctl daemon --stop
    set_pins_format 99
    run_egressctl 1 list
    assert_stderr --regexp 'have format 99.*use a newer egressctl'
    assert_unchanged
    set_pins_format "$format"

    echo '{"schema":2,"number":77}' >>"$events"
    cp "$events" before
    for command in list events; do
        run_egressctl 1 "$command"
        assert_stderr --regexp 'newer schema than 1: use a newer egressctl'
    done
    cmp before "$events"
    assert_unchanged

    sed -i '$d' "$events"
    run_egressctl list
    assert_recovered
}

# lose_pins PATTERN
lose_pins() {
    # So that the box is not in the slot that a new daemon would give it.
    run_egressctl run --quiet -- true
    start_job
    kill_daemon
    # shellcheck disable=SC2086
    (cd "$EGRESSCTL_DIR/pins" && rm -r $1)
    assert_unchanged

    run_egressctl list
    assert_closed
    assert_denial "$(about no-rule connect tcp "$DENIED4" 7)"
    reach 0 tcp6 "$OTHER6"
    reach 1 tcp4 "$ALLOWED4"
    reach 0 tcp4 allowed.test

    run_egressctl detach job
    reach 0 tcp4 "$DENIED4"
    run_command in_box job tc filter show dev lo ingress
    assert_output ''
}

@test "lost pins cost the learned addresses, and open nothing" {
    lose_pins 'maps programs-*'
}

@test "so does the loss of the one pin that counts ids" {
    lose_pins maps/instance
}

@test "a daemon that died before a sandbox had its rules leaves no open or closed instant" {
    make_box job
    reach 0 tcp4 "$DENIED4"
    reach 0 udp6 "$DENIED6"
    run_command in_box job rawsend udp "$BOX4" 4000 "$DENIED4" 7
    assert_far_received "proto=udp dst=$DENIED4"
    attach_box job "${RULES[@]}"
    start_paused in_box job \
        sock open tcp6 connect "$OTHER6" 7 "${ECHO[@]}" "${PAUSE[@]}" send after recv
    kill_daemon
    rm -r "$EGRESSCTL_DIR"/pins/{maps,programs-*}
    # The first daemon gives it a new slot, and both wait for its policy.
    local -r policy=$(echo "$EGRESSCTL_DIR"/state/*.policy)
    mv "$policy" saved
    mkfifo "$policy"
    for _ in first second; do
        spawn egressctl daemon &>/dev/null
        wait_until daemon_waits_at_fifo
        assert_closed
        reach 0 tcp6 "$OTHER6"
        kill_daemon
    done

    mv saved "$policy"
    run_egressctl list
    assert_closed
    reach 0 tcp4 allowed.test
    resume 0
    assert_line 'got after'
}

@test "a torn policy file denies everything, says so, and a reload mends it" {
    start_job
    kill_daemon
    truncate --size=-10 "$EGRESSCTL_DIR"/state/*.policy
    run_egressctl status job
    assert_output --regexp 'Damaged: .*is damaged; everything is denied until a reload'
    assert_closed
    reach 1 tcp6 "$OTHER6"
    reach 1 tcp4 "$ALLOWED4"

    run_egressctl reload job "${RULES[@]}"
    reach 0 tcp4 allowed.test
    assert_closed
}

@test "a torn state file denies everything and keeps the veth's guard, with the cgroup empty" {
    make_box job
    attach_box job "${RULES[@]}" --mode audit
    kill_daemon
    truncate --size=40 "$EGRESSCTL_DIR"/state/*.json
    run_egressctl list --json
    local -r name=$(grep -oE 'recovered-[0-9]+' <<<"$output")

    grep "$name: its state file is missing or damaged; everything is denied" \
        "$EGRESSCTL_DIR/daemon.log"
    assert_equal "$(entries veths)" 1
    assert_closed
    reach 1 tcp6 "$OTHER6"

    run_egressctl reload "$name" "${RULES[@]}"
    spawn in_box job sock await never
    wait_until in_box job sock open tcp4 connect allowed.test 7
    assert_closed
}

@test "a full ring loses events and counts them, and lets nothing out" {
    local -r boxes=24 attempts=2000

    for ((i = 0; i < boxes; i++)); do
        make_cgroup "job$i"
        egressctl attach --cgroup "$CGROUP" --name "job$i" --allow "$ALLOWED4" >/dev/null 2>&1 3>&-
    done
    kill_daemon
    far_forget
    # Each stays within its own budget, so whatever is lost found the ring full.
    for ((i = 0; i < boxes; i++)); do
        in_cgroup "job$i" flood "$DENIED4" 1000 "$attempts" "$attempts" >/dev/null
    done
    refute_far_received
    run_command in_cgroup job23 sock open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}"

    run_egressctl detach --all
    run_command jq -cn '[inputs | select(.type == "lost" or .verdict == "deny")] |
        [(map(.count) | add), any(.type == "lost"), (map(select(.port == 1000)) | length)]' \
        "$EGRESSCTL_DIR/events.jsonl"
    # The others' floods have hidden no sandbox's first denial.
    assert_output "[$((boxes * attempts)),true,$boxes]"
}

@test "with a full map, attach fails and says why, and the others carry on" {
    start_job
    local -r map=$EGRESSCTL_DIR/pins/maps/locals
    local -r room=$(bpftool --json map show pinned "$map" | jq .max_entries)

    # Addresses of the host's, which no sweep removes, in 2001:db8:2::/48.
    awk -v map="$map" -v room="$room" 'BEGIN { for (i = 0; i < room; i++)
        printf "map update pinned %s key 0 0 0 0 32 1 13 184 0 2 0 0 0 0 0 0 0 %d %d %d value 0 0 0 0\n",
            map, i / 65536, i / 256 % 256, i % 256 }' | split --lines=60000 - batch.
    for batch in batch.*; do
        bpftool batch file "$batch" >/dev/null 2>&1 || true
    done

    make_box late
    run_egressctl 1 attach --cgroup "$CGROUP" --netns "$NETNS" --name late
    assert_stderr --partial "the kernel's map of local addresses is full"
    assert_equal "$(attached)" ''
    assert_closed

    # The host's end of the new box came while there was no room for it.
    sed -n '1,100 { s/update/delete/; s/ value.*//p }' batch.aa | bpftool batch file -
    # shellcheck disable=SC2086  # One word for each byte.
    wait_until bpftool map lookup pinned "$map" key 0 0 0 0 0 0 0 0 0 0 0 0 0 0 255 255 ${BOX_HOST4//./ }
    assert_recovered
}

@test "when the maps take no more, a lookup and a reload fail, and the old policy stays" {
    start_job
    bpftool map freeze pinned "$EGRESSCTL_DIR/pins/maps/learned"
    bpftool map freeze pinned "$EGRESSCTL_DIR/pins/maps/rules"

    run_command in_box job dig +tries=1 +timeout=15 other.test
    assert_output --partial 'status: SERVFAIL'
    assert_denial '.reason == "no-resources" and .name == "other.test"'
    reach 1 tcp4 "$OTHER4"
    run_egressctl 1 reload job --allow "$DENIED4"
    assert_stderr --partial "cannot write the rules to the kernel's map"
    assert_unchanged
    resume 0
}

@test "on a full disk, a grant's lookups still end on time" {
    mkdir "$EGRESSCTL_DIR"
    mount -t tmpfs -o size=256k small "$EGRESSCTL_DIR"
    start_job
    dns_record '*.granted.test' A "$DENIED4"
    run_egressctl grant job '*.granted.test tcp 7' --for "$((TIMEOUT / 5))s"
    not cp /dev/zero "$EGRESSCTL_DIR/filler"
    run_command in_box job sock open tcp4 connect early.granted.test 7
    wait_until not in_box job sock open tcp4 connect "$DENIED4" 7

    run_command 2 in_box job getent ahostsv4 secret.granted.test
    not far_queries secret
}

@test "on a full disk, changes fail and say why, a daemon still starts, and events catch up" {
    mkdir "$EGRESSCTL_DIR"
    mount -t tmpfs -o size=256k small "$EGRESSCTL_DIR"
    start_job
    run_egressctl daemon --stop
    not cp /dev/zero "$EGRESSCTL_DIR/filler"

    run_egressctl 1 reload job --allow "$DENIED4"
    assert_stderr --regexp "cannot save the sandbox's state in .*: No space left on device"
    run_egressctl 125 run -- touch ran
    assert_stderr --partial 'No space left on device'
    [[ ! -e ran ]]

    # More than the rest of the file's last page.
    for i in {1..30}; do
        in_box job sock open udp4 try sendto "$DENIED4" "$((7000 + i))" x >/dev/null
    done
    assert_unchanged
    run_egressctl status job
    assert_output --partial 'cannot be written: No space left on device'

    rm "$EGRESSCTL_DIR/filler"
    assert_denial '.port == 7030'
    assert_recovered
}
