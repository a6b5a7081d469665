#!/usr/bin/env bats
# HTTP/1.1 through the relay, between real clients and real servers.

load ../lab/lab
load ../lab/warm
load ../e2e/sockets
load nginx

SECURE=https://allowed.test:$NGINX_HTTP1
PLAIN=http://allowed.test:$NGINX_HTTP
EVERYTHING=(--allow "$SECURE/**" --allow "$PLAIN/**")

# The most memory that this lab's relay has ever held, in kB.
relay_peak() {
    awk '$1 == "VmHWM:" { print $2 }' \
        "/proc/$(pgrep --parent "$(daemon_pid)" --full '(^|/)egressctl-relay')/status"
}

@test "large bodies arrive whole, to a slow reader too, and the relay does not grow" {
    local before

    start_nginx
    head -c 64M /dev/urandom >upload
    cp upload "$NGINX_ROOT/large"
    truncate -s 300M "$NGINX_ROOT/large"
    cksum <"$NGINX_ROOT/large" >sum
    cat >client <<END
set -eo pipefail
curl -sSf $SECURE/
: >paused
until [ -e resumed ]; do sleep 0.05; done
curl -sSf $SECURE/large | { sleep 1; cksum; } | cmp - sum
curl -sSf -T upload $SECURE/by-length
curl -sSf -T - $PLAIN/by-chunks <upload
: >finished
until [ -e measured ]; do sleep 0.05; done
END
    start_paused egressctl run --user "$LAB_USER" "${EVERYTHING[@]}" -- bash client
    before=$(relay_peak)
    : >resumed
    TIMEOUT=$((TIMEOUT * 4)) wait_until test -e finished
    echo "peak: $before kB, then $(relay_peak) kB"
    (($(relay_peak) < before + 2048))
    : >measured
    resume 0

    cmp upload "$NGINX_ROOT/by-length"
    cmp upload "$NGINX_ROOT/by-chunks"
    assert_event ".url == \"$SECURE/large\" and .received_bytes == 300 * 1024 * 1024"
}

@test "git pushes in chunks, and clones it back" {
    git init -q --bare -b main "$LAB/www/git/app"
    cat >client <<'END'
set -e
git init -q -b main app
head -c 5M /dev/urandom >app/blob
git -C app add blob
git -C app -c user.name=a -c user.email=a@allowed.test commit -qm blob
GIT_TRACE_CURL=$PWD/trace GIT_TRACE_CURL_NO_DATA=1 git -C app push -q https://allowed.test/git/app main
git clone -q https://allowed.test/git/app again
END
    sandboxed 0 --allow 'https://allowed.test/git/app/**' -- sh client
    grep -i 'Send header: Transfer-Encoding: chunked' trace
    cmp app/blob again/blob
    assert_event '.method == "POST" and .sent_bytes > 5 * 1024 * 1024'
}

@test "heads pass both ways as they were written" {
    local origin direct

    start_nginx
    echo text >"$NGINX_ROOT/file"
    cat >client <<'END'
tag=$(curl -sSI "$1/file" | sed -n 's/^ETag: \(.*\)\r/\1/p')
curl -sSi -H 'x-b: 1' -H 'X-A: 2' -H 'X-B: 3' "$1/headers" \
    --next -sSI "$1/file" \
    --next -sSi -H "If-None-Match: $tag" "$1/file" \
    --next -sSi -H 'Expect: 100-continue' -T client "$1/copy" \
    --next -sSi -X DELETE "$1/copy" \
    --next -sSi --http1.0 "$1/headers" | grep -v ^Date:
END
    for origin in "$SECURE" "$PLAIN"; do
        run_command sh client "$origin"
        direct=$output
        assert_equal "$(grep -o '^HTTP/1.1 ...' <<<"$output" | cut -c 10- | xargs)" \
            '200 200 304 100 201 204 200'
        sandboxed 0 "${EVERYTHING[@]}" -- sh client "$origin"
        assert_output "$direct"
        assert_event ".url == \"$origin/file\" and .status == 304"
    done

    run_command curl -sS --http2 "$PLAIN/headers"
    assert_output --partial 'Upgrade: h2c'
    sandboxed 0 "${EVERYTHING[@]}" -- curl -sS --http2 "$PLAIN/headers"
    assert_output --partial 'GET /headers HTTP/1.1'
    refute_output --regexp 'Upgrade|HTTP2-Settings'
}

@test "a refusal reaches a client that is still uploading" {
    start_nginx
    truncate -s 64M upload
    cat >client <<END
curl -sS -o /dev/null -w '%{http_code}\n' -H Expect: -T upload $SECURE/curl
python3 -c '
import http.client
connection = http.client.HTTPSConnection("allowed.test", $NGINX_HTTP1)
connection.request("PUT", "/python", open("upload", "rb").read())
print(connection.getresponse().status)'
node -e '
const body = require("fs").readFileSync("upload");
fetch("$SECURE/node", {method: "PUT", body}).then(reply => console.log(reply.status))'
END
    run_command sh client
    assert_output $'201\n201\n201'
    rm "$NGINX_ROOT"/*
    nginx_forget

    sandboxed 0 --allow "read $SECURE" -- sh client
    assert_output $'403\n403\n403'
    not nginx_requests
}

@test "a WebSocket carries messages both ways, where a rule allows more than reading" {
    spawn in_far python3 "$BATS_TEST_DIRNAME/websocket_echo.py" 127.0.0.1 9090
    # shellcheck disable=SC2016  # nginx's variable.
    start_nginx 'location /socket {
        proxy_pass http://127.0.0.1:9090;
        proxy_http_version 1.1;
        proxy_set_header Upgrade $http_upgrade;
        proxy_set_header Connection upgrade;
    }'
    wait_for_port tcp 9090 in_far
    cat >client.py <<'END'
import os, sys, websocket
for origin in sys.argv[1:]:
    connection = websocket.create_connection(origin.replace("http", "ws") + "/socket")
    for message in (b"GET / HTTP/1.1\r\n\r\n", os.urandom(200_000), b"last"):
        connection.send_binary(message)
        assert connection.recv() == message
    connection.close()
END
    sandboxed 0 "${EVERYTHING[@]}" -- python3 client.py "$SECURE" "$PLAIN"
    assert_event ".url == \"$SECURE/socket\" and .status == 101 and .received_bytes > 200000"
    wait_until _has_upgrades 2
    nginx_forget

    sandboxed 1 --allow "read $SECURE" -- python3 client.py "$SECURE"
    assert_stderr --partial 403
    not nginx_requests
}

_has_upgrades() {
    (($(nginx_requests status=101 | wc -l) == $1))
}
