#!/usr/bin/env bats
# The recipe in docs/controls.md that makes a proxy mandatory.

load ../lab/lab
load ../e2e/sockets

@test "through Squid a URL rule holds, and a client that ignores it gets nowhere" {
    local -r proxied=(--allow '@host tcp 3128' -- env http_proxy=http://127.0.0.1:3128)

    cat "$REPO/packaging/examples/squid.conf" - >squid.conf <<END
pid_filename none
access_log none
cache_log /dev/null
pinger_enable off
shutdown_lifetime 0 seconds
END
    spawn squid -N -f squid.conf
    wait_for_port tcp 3128

    sandboxed 0 "${proxied[@]}" curl -sSf http://allowed.test/
    assert_output 'hello from allowed.test'
    far_forget
    sandboxed 22 "${proxied[@]}" curl -sSf http://allowed.test/bytes/10
    sandboxed 22 "${proxied[@]}" curl -sSf --data secret http://allowed.test/
    not far_requests
    assert_blocked '.name == "allowed.test"' "${proxied[@]}" curl -sS --noproxy '*' http://allowed.test/
    assert_blocked ".address == \"$ALLOWED4\"" "${proxied[@]}" curl -sS --noproxy '*' "http://$ALLOWED4/"
}
