#!/usr/bin/env bats
# HTTP/1 through the relay, with and without TLS. tests/unit/http1_test.c has every spelling.

load ../lab/lab
load ../lab/warm
load sockets

# exchange ORIGIN CASE...: runs those cases of relay_http1.py, in the sandbox that OPTIONS make.
exchange() {
    install -m 644 "$BATS_TEST_DIRNAME/relay_http1.py" .
    sandboxed 0 "${OPTIONS[@]}" -- python3 relay_http1.py "$@"
}

@test "inside TLS, replies keep their shape and their timing" {
    local -r OPTIONS=(--allow 'https://allowed.test/**')

    exchange https://allowed.test shapes events uploads resets idle_close
    assert_event '.layer == "http" and .url == "https://allowed.test/play/hints" and .status == 204'
    assert_event '.method == "POST" and .sent_bytes >= 6 and .received_bytes == 11'
}

@test "under a name rule, plain HTTP keeps its shape and its timing" {
    local -r OPTIONS=(--allow 'allowed.test tcp 80')

    exchange http://allowed.test shapes events uploads resets idle_close half_close loose_requests
}

@test "every request on a plain connection must name an allowed host" {
    local requests=(curl) port host

    dns_record second.test A "$ALLOWED4"
    for port in 80 8080; do
        for host in allowed denied second allowed; do
            requests+=(-4 -sS -w '%{http_code}:%{num_connects} ' -o "$host" -H "Host: $host.test"
                "http://allowed.test:$port/" --next)
        done
    done
    unset 'requests[-1]'

    run_command as_user "${requests[@]}"
    assert_output '200:1 200:0 200:0 200:0 200:1 200:0 200:0 200:0 '
    far_requests host=denied.test
    far_forget

    sandboxed 0 --allow={allowed,second}'.test tcp '{80,'8080 tls http'} -- \
        sh -c 'getent ahostsv4 second.test >/dev/null && "$@"' sh "${requests[@]}"
    assert_output '200:1 403:0 200:0 200:0 200:1 403:0 200:0 200:0 '
    assert_equal "$(<second)" 'hello from second.test'
    not far_requests host=denied.test
    assert_denial '.layer == "http" and .name == "denied.test" and .method == "GET"'
}

@test "a request that is ambiguous, for another host, or overridden never reaches the server" {
    local -r OPTIONS=(--allow 'read https://allowed.test' --allow other.test)

    install -m 644 "$BATS_TEST_DIRNAME/relay_http1.py" .
    run_command python3 relay_http1.py https://allowed.test tricks
    assert_equal "$(far_requests path=/trick | wc -l)" 6
    far_forget

    exchange https://allowed.test tricks
    assert_output - <<END
other host: 200 403 wrong-name
other port: 200 403 wrong-name
override: 200 403 no-rule
body: 200 403 no-rule
two lengths: 200 400 malformed
two hosts: 200 400 malformed
END
    assert_equal "$(far_requests path=/ | wc -l)" 6
    not far_requests path=/trick
    assert_denial '.layer == "http" and .reason == "wrong-name" and .status == 403'
    assert_denial '.layer == "http" and .reason == "malformed" and .status == 400'
}
