# shellcheck shell=bash disable=SC2154  # Shares variables with the lab and the tests.
# What must hold of a secret in every version of HTTP. The tests set $SITE, an origin on
# allowed.test that leads to the far side's /echo/ pages.

load ../e2e/relay

readonly VALUE=ghp_R3alR3alaaaabbbbccccddddeeeeffff0123
readonly THEIRS=ghp_Th31rsTh31rsTh31rsTh31rsTh31rsTh31rs

# attach_brokered [LINE...]: sets $MINE, the placeholder, and $BEARER, a field that has it.
attach_brokered() {
    install -d -m 700 "$EGRESSCTL_DIR" "$EGRESSCTL_DIR/secrets"
    install -m 600 <(echo "$VALUE") "$EGRESSCTL_DIR/secrets/TOKEN"
    attach_inspected 'allow allowed.test' 'secret TOKEN for allowed.test' "$@"
    MINE=$(egressctl status job --json 3>&- | jq -er '.secrets[0].placeholder')
    BEARER="Authorization: Bearer $MINE"
    : >"$LAB/far/echoed"
}

# fetch CURL-ARGUMENT...: all that the client got is in $output, and the value is not.
fetch() {
    job 0 curl -sS --cacert ca.pem --include "$@"
    refute_output --partial "${VALUE:20}"
}

# assert_sent TEXT...: the server's last request had each.
assert_sent() {
    local -r request=$(tail -n 1 "$LAB/far/echoed")
    local text

    for text; do
        [[ $request == *"$text"* ]] || fail "no '$text' in: $request"
    done
}

assert_trail_lacks_value() {
    run_command 1 grep -F -e "${VALUE:20}" -e "$THEIRS" <(events)
}

check_exchanges() {
    fetch -H "$BEARER" "$SITE/echo/body"
    assert_sent "|authorization: Bearer $VALUE|"
    assert_line "Bearer $MINE"
    assert_event '.layer == "http" and .secrets == ["TOKEN"] and .status == 200'

    fetch --user "x-access-token:$MINE" "$SITE/echo/body"
    assert_sent "|authorization: Basic $(printf x-access-token:%s "$VALUE" | base64 -w 0)|"
    assert_line "Basic $(printf x-access-token:%s "$MINE" | base64 -w 0)"
    fetch --user "$MINE:" "$SITE/echo/decoded"
    assert_line "$MINE:"

    truncate --size 64M large
    fetch -H "$BEARER" --upload-file large "$SITE/echo/body"
    assert_sent "Bearer $VALUE|" "|$((64 << 20)) "

    fetch -H "X-Api-Key: $MINE" -A "$MINE" -d "my key is $MINE" -b 'session=1; __cf_bm=2' \
        "$SITE/echo/body?key=$MINE"
    assert_sent "|x-api-key: $VALUE|" "?key=$MINE|" "|user-agent: $MINE|" "my key is $MINE" \
        '|cookie: __cf_bm=2|'
}

check_echoes() {
    local page

    for page in split gzip deflate; do
        fetch -H "$BEARER" "$SITE/echo/$page"
        assert_line "Bearer $MINE"
        fetch -H "$BEARER" --compressed "$SITE/echo/$page"
        assert_line "Bearer $MINE"
        assert_sent "Bearer $VALUE|" '|accept-encoding: gzip|'
    done
    answers 502 -H "$BEARER" "$SITE/echo/brotli"

    fetch -H "$BEARER" --location-trusted "$SITE/echo/redirect"
    assert_sent "/echo/body/$MINE|" '|host: other.test|' "Bearer $MINE|"
    assert_event ".location == \"https://other.test/echo/body/$MINE\""
    assert_trail_lacks_value
}

has_events() {
    [[ $(grep -c '^$' stream) == "$1" ]]
}

# The second event ends in the start of the value.
check_stream() {
    local count

    : >stream
    spawn in_cgroup job curl -sN --cacert ca.pem -H "$BEARER" -o stream "$SITE/echo/events"
    for count in 1 2 3; do
        wait_until has_events "$count"
        run_command curl -sS http://allowed.test/echo/next
    done
    assert_equal "$(grep -cx "data: Bearer $MINE" stream)" 2
}

# foreign CURL-ARGUMENT...: it reaches the server from outside the sandbox, and not from inside.
foreign() {
    run_command curl -fsS "$@"
    assert_sent /echo/body
    : >"$LAB/far/echoed"
    fetch "$@"
    assert_output --regexp '^HTTP/[.12]+ 403.*eason: foreign-credential.*secret TOKEN'
    assert [ ! -s "$LAB/far/echoed" ]
}

check_foreign_credentials() {
    local -r url=$SITE/echo/body

    foreign -H "Authorization: Bearer $THEIRS" "$url"
    foreign -H "$BEARER" -H "X-Api-Key: $THEIRS" -d data "$url"
    foreign -H "X-Api-Key: $MINE" -H "X-Api-Key: $THEIRS" "$url"
    foreign -H "x_goog_api_key: $THEIRS" "$url"
    foreign --user "$THEIRS:$MINE" "$url"
    foreign -H "Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.$THEIRS" "$url"
    assert_event '.reason == "foreign-credential" and .status == 403 and (.rule | endswith(":2"))'
    assert_trail_lacks_value
    foreign -H "$BEARER" "$url?%61ccess_token=$THEIRS"
    assert_event '.reason == "foreign-credential" and (.url | endswith("?%61ccess_token="))'
}
