#!/usr/bin/env bats

# bats file_tags=idle
# HTTP/2 through the relay: real clients and servers, and then frame by frame.

load ../lab/lab
load ../lab/warm
load ../e2e/sockets
load nginx

SITE=https://allowed.test:$NGINX_HTTPS
SCRIPTS=$REPO/tests/integration/http2

# inspect_box RULE...: a sandbox named box, whose authority is in sandbox-ca.pem.
inspect_box() {
    make_box box
    attach_box box "${@/#/--allow=}" --deny "$SITE/open/secret"
    egressctl ca box >sandbox-ca.pem
}

boxed() {
    run_command in_box box env {CURL_CA_BUNDLE,NODE_EXTRA_CA_CERTS}="$WORK/sandbox-ca.pem" "$@"
}

relay_pid() {
    pgrep --parent "$(daemon_pid)" --full '(^|/)egressctl-relay'
}

make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=allowed.test \
        -CA "$LAB/tls/ca.pem" -CAkey "$LAB/tls/ca.key" -addext subjectAltName=DNS:allowed.test \
        -keyout - >site.pem 2>openssl.log
}

# frames CLASS...: those tests of frames.py.
frames() {
    make_certificate
    inspect_box "read $SITE" "$SITE/open/**"
    run_command '?' in_box box curl -s "$SITE/" # starts the relay
    RELAY_PID=$(relay_pid) /usr/bin/python3 "$SCRIPTS/frames.py" "$LAB/netns/far" "$NETNS" "$CGROUP" \
        "$ALLOWED4" site.pem "$@"
}

@test "curl, nghttp, h2load and Node have each request on a connection judged" {
    start_nginx "location = /moved { return 302 /there; } location = /none { return 204; }
        location = /trailer { add_trailer x-sum 7; return 200 body; }"
    head -c 1000 /dev/zero >"$NGINX_ROOT/file"
    inspect_box "read $SITE" "$SITE/open/**" "read https://allowed.test:$NGINX_HTTP1"

    local -r show=(-sS -o /dev/null -w '%{http_code} %{num_connects} %header{egressctl-reason}\n')
    boxed curl "${show[@]}" "$SITE/moved" \
        --next "${show[@]}" -X PUT -d secret "$SITE/refused" \
        --next "${show[@]}" -H "Host: other.test:$NGINX_HTTPS" "$SITE/refused" \
        --next "${show[@]}" -X PUT -d data "$SITE/open/put" \
        --next "${show[@]}" "$SITE/none"
    assert_output "$(printf '%s\n' '302 1 ' '403 0 no-rule' '403 0 wrong-name' '201 0 ' '204 0 ')"
    assert_event '.layer == "http" and .status == 302 and (.location | endswith("/there"))'
    assert_event '.method == "PUT" and .status == 403 and .reason == "no-rule"'

    boxed curl -sSI "$SITE/file"
    assert_output --regexp $'^HTTP/2 200.*content-length: 1000\r'
    boxed curl -sS --http2 "https://allowed.test:$NGINX_HTTP1/"
    assert_output 'hello from allowed.test over HTTP/1.1'

    boxed nghttp --verbose "$SITE/trailer" "$SITE/open/secret"
    assert_output --regexp 'stream_id=13\) x-sum: 7'
    assert_output --regexp 'stream_id=15\) egressctl-reason: deny-rule'

    boxed h2load -n 900 -c 3 -m 50 "$SITE/file" "$SITE/open/secret"
    assert_output --partial '450 2xx, 0 3xx, 450 4xx'

    boxed node "$SCRIPTS/client.js" "$SITE"
    assert_output '200 403 200'
    not nginx_requests 'path=/(refused|open/secret)'
}

@test "curl goes on when nginx retires its connection" {
    start_nginx 'keepalive_requests 3;'
    inspect_box "read $SITE"

    boxed curl -sSf "$SITE/?[1-10]"
    assert_equal "$(grep -c 'over HTTP/2' <<<"$output")" 10
}

@test "curl gets the reply to an upload that nginx stops early" {
    start_nginx 'client_max_body_size 1k;'
    head -c 3M /dev/zero >large
    inspect_box "$SITE/open/**"

    for _ in {1..5}; do
        boxed curl -sS -o /dev/null -w '%{http_code}' --data-binary @large "$SITE/open/large"
        assert_output 413
    done
}

@test "a reload cuts one open stream, a cap stops an upload, and a dead server is a 502" {
    start_nginx 'location /slow { echo begun; echo_flush; echo_sleep 600; }'
    local -r rules=("read $SITE" "PUT $SITE/open/** upload 100K" 'read https://allowed.test:9')
    inspect_box "${rules[@]}"

    spawn in_box box stdbuf -oL nghttp --verbose "$SITE/slow/cut" "$SITE/slow/kept" >frames
    wait_until grep -q 'DATA frame.*stream_id=13' frames
    wait_until grep -q 'DATA frame.*stream_id=15' frames
    run_egressctl reload box "${rules[@]/#/--allow=}" --deny "$SITE/slow/cut"
    wait_until grep -q 'recv RST_STREAM.*stream_id=13' frames
    is_running "$SPAWNED"

    head -c 1M /dev/zero >upload
    boxed curl -sS -T upload -o /dev/null -w '%header{egressctl-reason}' "$SITE/open/capped"
    assert_output upload-cap
    [[ ! -e $NGINX_ROOT/open/capped ]]
    not grep -q 'RST_STREAM.*stream_id=15' frames

    boxed node "$SCRIPTS/client.js" https://allowed.test:9
    assert_output '502 403 502'
}

@test "large bodies arrive whole in bounded memory, at a slow reader too" {
    start_nginx
    head -c 64M /dev/urandom >upload
    truncate -s 300M "$NGINX_ROOT/large"
    inspect_box "read $SITE" "$SITE/open/**"
    boxed curl -sSf "$SITE/"
    local -r before=$(awk '/^VmHWM/ { print $2 }' "/proc/$(relay_pid)/status")

    boxed curl -sSf -T upload "$SITE/open/sized"
    cmp upload "$NGINX_ROOT/open/sized"
    boxed sh -c "curl -sSf -T - $SITE/open/streamed <upload"
    cmp upload "$NGINX_ROOT/open/streamed"
    boxed sh -c "curl -sSf --limit-rate 100M $SITE/open/sized | cmp - upload"
    boxed sh -c "nghttp $SITE/open/sized | cmp - upload"
    boxed sh -c "curl -sSf $SITE/large | cmp - $NGINX_ROOT/large"
    assert_event "(.url | endswith(\"/large\")) and .received_bytes == $((300 << 20))"
    (($(awk '/^VmHWM/ { print $2 }' "/proc/$(relay_pid)/status") - before < 2048))

    boxed curl -sS -T upload -w '%{http_code}' "$SITE/refused"
    assert_output --regexp '403$'
}

@test "gRPC streams both ways, gets its trailers, and shows a refusal" {
    make_certificate
    spawn in_far /usr/bin/python3 "$SCRIPTS/calls.py" serve site.pem >served
    wait_for_port tcp 9444 in_far

    run_egressctl run --allow 'POST https://allowed.test:9444/lab.Open/**' -- \
        /usr/bin/python3 - call <"$SCRIPTS/calls.py"
    assert_line '/lab.Open/Fail NOT_FOUND no such thing'
    assert_line --regexp '^/lab.Closed/Echo PERMISSION_DENIED .*POST'
    assert_line "/lab.Open/Echo OK {'count': '5'}"
    assert_equal "$(<served)" $'/lab.Open/Fail\n/lab.Open/Echo'
}

@test "two silent minutes cut no stream of events, in either protocol" {
    start_nginx "location = /events { default_type text/event-stream;
        echo 'data: first'; echo_flush; echo_sleep 125; echo 'data: second'; }"

    TIMEOUT=$((TIMEOUT + 125)) run_egressctl run --allow "read $SITE" -- sh -c "
        curl -sS --http1.1 -w '%{http_version} %{exitcode}' $SITE/events >one &
        curl -sS --http2 -w '%{http_version} %{exitcode}' $SITE/events >two; wait"
    assert_equal "$(<one)" $'data: first\ndata: second\n1.1 0'
    assert_equal "$(<two)" $'data: first\ndata: second\n2 0'
    assert_event '.layer == "http" and .status == 200'
}

@test "verdicts, streams and connections hold frame by frame" {
    frames Verdicts Streams Connections
    assert_event '.reason == "malformed" and .status == 431'
    assert_event '.reason == "wrong-name" and .method == "GET"'
}

@test "floods from either side leave the relay small, and serving" {
    frames Floods
}
