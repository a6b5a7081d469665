#!/usr/bin/env bats
# The demo starts a lab of its own, here inside this file's.

load ../lab/lab

@test "the demo fetches a page and shows three denials with their events" {
    run_command "$REPO/tests/lab/enter" tests/lab/demo
    assert_output --partial 'hello from api.example.com'
    assert_line --regexp "event: .*\"deny\".*\"address\":\"$DENIED4\""
    assert_line --regexp "event: .*\"deny\".*\"address\":\"$PRIVATE4\""
    assert_line --regexp 'event: .*"deny".*"name":"sk-live-.*\.attacker\.example"'
    assert_output --partial 'All four behaved'
}

@test "the demo fails with a firewall that stops nothing" {
    run_command 1 "$REPO/tests/lab/enter" sh -c 'cat >/run/lab/bin/egressctl && tests/lab/demo' <<'END'
#!/bin/sh
while [ "$1" != -- ]; do shift; done
shift
exec "$@"
END
    assert_output --partial '✗ the command succeeded'
}
