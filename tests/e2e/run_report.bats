#!/usr/bin/env bats
# What `run` says about denials: on standard error, in --events and in its status.
# shellcheck disable=SC2154  # bats sets $stderr.

load ../lab/lab
load run.bash

DENIED="sock open tcp4 try connect $DENIED4 7 >/dev/null"

@test "each distinct denial is printed once, with an --allow that works" {
    local -r script="$DENIED; $DENIED; getent ahosts denied.test; getent ahosts denied.test; true"

    run_command "${BY_USER[@]}" -- sh -c "$script"
    run sed 's/^egressctl: denied.*to permit it: //' <<<"$stderr"
    assert_equal "$(sort <<<"$output")" "--allow '$DENIED4 tcp 7'"$'\n--allow denied.test'

    run_command "${BY_USER[@]}" --fail-on-deny --allow "$DENIED4 tcp 7" --allow denied.test \
        -- sh -c "$script"
    assert_stderr ''
}

@test "a denial is printed while the command runs, and another run's is not" {
    start_script "$DENIED; ready; await go" "${BY_ROOT[@]}" --events events
    wait_until grep -q "$DENIED4" err
    run_command 1 "${BY_ROOT[@]}" -- sock open tcp4 connect "$OTHER4" 7
    : >go
    assert_ends 0
    assert not grep "$OTHER4" err events
}

check_events_file() {
    rm -f events
    run_command "${RUN[@]}" --quiet --events events -- sh -c "$DENIED; $DENIED; $DENIED"
    assert_stderr ''
    run jq -s . events
    assert_json '.[0].type == "attach" and .[-1].type == "detach" and
        (map(select(.verdict == "deny").count) | add) == 3 and
        (map(.sandbox_id) | unique | length) == 1'
}

# bats test_tags=race
@test "--events is complete on return, and --quiet prints nothing" {
    each_way check_events_file
}

@test "an --events file that cannot be written fails the run" {
    run_command 125 "${BY_ROOT[@]}" --events /dev/full -- true
    assert_stderr --partial 'No space left'
}

@test "--fail-on-deny changes a 0 and no other status" {
    run_command 123 "${BY_USER[@]}" --fail-on-deny --quiet -- sh -c "$DENIED"
    run_command 9 "${BY_ROOT[@]}" --fail-on-deny -- sh -c "$DENIED; exit 9"
    run_command "${BY_ROOT[@]}" --fail-on-deny --mode audit -- sh -c "$DENIED"
    assert_stderr --partial 'would deny'
}

@test "a search-list expansion is neither printed nor a failure" {
    printf 'search corp.test\noptions ndots:5\n' >>/etc/resolv.conf
    run_command "${BY_ROOT[@]}" --fail-on-deny --allow allowed.test -- getent ahosts allowed.test
    assert_stderr ''
    assert_event '.incidental and .name == "allowed.test.corp.test"'
}

check_warnings() {
    run_command "${RUN[@]}" --allow '*.com' -- true
    assert_equal "$(grep -c 'warning: .*public suffix' <<<"$stderr")" 1
    run_command "${RUN[@]}" --quiet --allow '*.com' -- true
    assert_stderr ''
}

@test "the warnings of check are shown once" {
    each_way check_warnings
}
