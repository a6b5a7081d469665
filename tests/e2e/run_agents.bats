#!/usr/bin/env bats
# What `run` and `why` do for coding agents. The integration tests have the real ones.

load ../lab/lab
load ../lab/warm
load run.bash

# in_home [VARIABLE=VALUE...] COMMAND...: as the user, whose home is the working directory.
in_home() {
    run_command as_user env "HOME=$WORK" "$@"
}

# assert_private [VARIABLE=VALUE...] -- DIRECTORY...: no file crosses, in either direction.
assert_private() {
    local variables=() directory

    while [[ $1 != -- ]]; do
        variables+=("$1") && shift
    done
    shift
    as_user mkdir -p "$@"
    as_user touch "${@/%//outside}"
    in_home "${variables[@]}" egressctl run -- sh -ec 'for directory; do
        touch "$directory/inside"; echo "$directory:" $(ls "$directory" | grep side); done' sh "$@"
    for directory; do
        assert_line "$directory: inside"
        assert [ ! -e "$directory/inside" ]
    done
    rm -r "$@"
}

@test "the directories through which agents reach their servers are private" {
    install -d -o "$LAB_USER" "/run/user/$LAB_UID"
    assert_private -- .claude/{daemon,jobs,sessions,teams} .codex/app-server-{control,daemon} \
        /tmp/{cc-daemon,cc-socks,codex-daemon}-"$LAB_UID" {/tmp,"/run/user/$LAB_UID"}/cc-socks
}

@test "so are the ones that the agents' variables choose" {
    assert_private CLAUDE_CONFIG_DIR=a CODEX_HOME=b XDG_RUNTIME_DIR=c CLAUDE_CODE_TMPDIR=d TMPDIR=e -- \
        a/{daemon,jobs,sessions,teams} b/app-server-{control,daemon} {c,d,e}/cc-socks
}

@test "they are private on an agent's first run, and a user with no agent gets no agent's home" {
    in_home "TMPDIR=$WORK" egressctl run -- true
    assert_equal "$(ls -A)" ''

    install /dev/stdin claude <<<$'#!/bin/sh\nmkdir -p "$1" && touch "$1/inside" .claude/shared'
    ln claude codex
    in_home egressctl run -- ./claude .claude/daemon
    in_home "PATH=$WORK:$PATH" egressctl run -- sh -c 'codex .codex/app-server-daemon'
    assert_equal "$(find .claude .codex -name inside -o -name shared)" .claude/shared
}

@test "why --hook answers with what is new, and with a quiet name that the tool call mentions" {
    printf 'quiet %s\n' other.test allowed.test >quiet.policy
    run_command "${BY_ROOT[@]}" --quiet --policy quiet.policy -- sh -c '
        hook() { echo "{\"command\": \"git clone https://Other.test/\"}" | egressctl why --hook After; }
        hook; getent hosts allowed.test; hook; getent hosts denied.test other.test; hook; hook'
    assert_equal "${#lines[@]}" 1
    assert_json '.hookSpecificOutput | .hookEventName == "After" and
        ([.additionalContext | scan("lookup of [a-z.]+")] | sort) ==
        ["lookup of denied.test", "lookup of other.test"]'
}

@test "why --hook outside a sandbox reads all its input, and says nothing" {
    run_command as_user bash -o pipefail -c 'head -c 1M /dev/zero | egressctl why --hook After'
    assert_output ''
    assert_stderr ''
}

@test "Codex's queue is private, with the logs that SQLite keeps beside it" {
    local -r add='import sqlite3, sys
queue = sqlite3.connect(sys.argv[1], isolation_level=None)
queue.executescript("pragma journal_mode=wal; create table if not exists t(x); insert into t values(1)")
print(*queue.execute("select count(*) from t").fetchone())'
    local place

    as_user mkdir .codex elsewhere
    for place in .codex elsewhere; do
        [[ $place == .codex ]] || export CODEX_SQLITE_HOME=$place
        # The first run finds no database, and the second finds the user's.
        for count in 1 2; do
            in_home egressctl run -- python3 -c "$add" "$place/queue_1.sqlite"
            assert_output 1
            in_home python3 -c "$add" "$place/queue_1.sqlite"
            assert_output "$count"
        done
    done
}
