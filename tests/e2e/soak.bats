#!/usr/bin/env bats
# The short form of `make soak`. It has this file's lab to itself, and so needs no teardown.

load ../lab/common

@test "thirty kills under traffic let nothing out, break nothing and leave nothing" {
    TIMEOUT=$((TIMEOUT * 6)) run_command "$REPO/tests/soak/kills" 30 1
    assert_line 'denied packets that arrived: 0'
    assert_line 'hellos for a wrong name that arrived: 0'
    assert_line 'raw frames that arrived: 0'
    assert_line 'allowed connections that broke: 0'
}
