#!/usr/bin/env bats
# A secret's value over HTTP/2, with nginx in front of the far side's server, and on a WebSocket.

load ../e2e/brokering
load nginx

SITE=https://allowed.test:$NGINX_HTTPS

@test "over HTTP/2 the value goes in, never comes back, and is the only credential" {
    # shellcheck disable=SC2016  # These are nginx's variables.
    start_nginx 'location /echo/ { proxy_pass http://127.0.0.1; proxy_http_version 1.1; proxy_buffering off; }
        location = /fields { add_header x-head $http_authorization; add_trailer x-tail $http_authorization;
            if ($http_authorization != "Bearer '"$VALUE"'") { return 401; } echo body; }'
    attach_brokered "allow allowed.test tcp $NGINX_HTTPS tls" 'allow other.test'

    fetch -H "$BEARER" "$SITE/fields"
    assert_output --regexp "^HTTP/2 200.*x-head: Bearer $MINE.*x-tail: Bearer $MINE"
    check_exchanges
    check_echoes
    check_stream
    check_foreign_credentials
    not nginx_requests protocol=HTTP/1.1
}

@test "a WebSocket's handshake gets the value, and its messages lose it" {
    attach_brokered

    job 0 /usr/bin/python3 -c '
import sys, websocket
connection = websocket.create_connection(
    "wss://allowed.test/echo/websocket",
    header=[sys.argv[1], "Sec-WebSocket-Extensions: permessage-deflate"],
    sslopt={"ca_certs": "ca.pem"},
)
print(connection.recv(), end="")
connection.send("ends in " + sys.argv[2])
print(connection.recv())' "$BEARER" "${VALUE:0:10}"
    assert_output "Bearer $MINE"$'\n'"ends in ${VALUE:0:10}"
    assert_sent "Bearer $VALUE|"
    not grep -q deflate "$LAB/far/echoed"
}
