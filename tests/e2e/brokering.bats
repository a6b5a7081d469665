#!/usr/bin/env bats
# A secret's value over HTTP/1.1: where it goes, and that it never comes back.
# tests/unit/{credentials,scrubber}_test.c have every spelling.

load brokering

SITE=https://allowed.test

@test "the value goes in a credential, over TLS, to its own host alone" {
    dns_record second.test A "$ALLOWED4"
    attach_brokered 'allow second.test' 'inspect second.test' 'allow allowed.test tcp 80'
    check_exchanges

    : >"$LAB/far/echoed"
    fetch -H "$BEARER" -b session=1 http://allowed.test/echo/body
    assert_sent "Bearer $MINE|"
    fetch -H "$BEARER" https://second.test/echo/body
    assert_sent "Bearer $MINE|"
    answers 403 -H "$BEARER" -H 'Host: second.test' "$SITE/echo/body"
    answers 403 -H "$BEARER" -H 'Host: allowed.test' https://second.test/echo/body
    run_command 1 grep -e "$VALUE" -e session "$LAB/far/echoed"
}

@test "no echo of the value reaches the workload, and no event of a stream waits" {
    attach_brokered 'allow other.test'

    fetch -H "$BEARER" "$SITE/echo/head"
    assert_equal "$(grep -c "Bearer $MINE" <<<"$output")" 3
    fetch -H "$BEARER" --raw "$SITE/echo/trailer"
    assert_output --partial "X-Echo: Bearer $MINE"
    check_echoes
    check_stream
}

@test "someone else's credential is refused, unless the statement says others" {
    attach_brokered 'allow other.test' 'secret TOKEN for other.test others'
    check_foreign_credentials

    fetch -H "$BEARER" -H "X-Api-Key: $THEIRS" -b session=1 https://other.test/echo/body
    assert_sent "Bearer $VALUE|" "|x-api-key: $THEIRS|" '|cookie: session=1|'
}

@test "in audit mode the value goes in beside a foreign credential, also where a rule reads the body" {
    attach_brokered "deny call $SITE/echo/body tool mail" -- --mode audit

    fetch -H "$BEARER" -H "X-Api-Key: $THEIRS" -H 'Accept-Encoding: br' \
        -H 'Grpc-Accept-Encoding: gzip' -d x "$SITE/echo/body"
    assert_event '.verdict == "audit" and .reason == "foreign-credential"'
    assert_sent "Bearer $VALUE|" '|accept-encoding: identity|' '|grpc-accept-encoding: identity|'
}
