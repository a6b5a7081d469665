#!/usr/bin/env bats
# `ask` on one stream of an HTTP/2 connection.

load ../lab/lab
load ../e2e/sockets
load nginx

SITE=https://allowed.test:$NGINX_HTTPS

id_of() {
    ID=$(egressctl pending --json | jq -er --arg url "$SITE$1" '.[] | select(.url == $url) | .id')
}

@test "other streams go on while some wait, and each is answered by itself" {
    start_nginx
    make_cgroup job
    attach_cgroup job --allow "read $SITE" --ask "PUT $SITE"
    egressctl ca job >ca.pem
    head -c 3000000 /dev/urandom >data
    mkfifo go
    spawn in_cgroup job env NODE_EXTRA_CA_CERTS=ca.pem node -e '
        const fs = require("fs"), session = require("http2").connect(process.argv[1]);
        const send = (method, path, body) => {
            const stream = session.request({":method": method, ":path": path});
            stream.on("response", head => console.log(path, head[":status"])).on("error", () => {});
            return stream.resume().end(body);
        };
        const [, , left] = ["/yes", "/no", "/left"].map(path => send("PUT", path, fs.readFileSync("data")));
        fs.readFile("go", () => {
            left.close(8);
            send("GET", "/");
        });' "$SITE" >client.log
    for path in /yes /no /left; do
        wait_until id_of "$path"
    done
    echo >go
    wait_until grep -qx '/ 200' client.log
    assert_event ".type == \"expiry\" and .request_id == \"$ID\" and .why == \"its client has left\""
    not nginx_requests method=PUT

    id_of /no
    run_egressctl reject "$ID"
    wait_until grep -qx '/no 403' client.log
    id_of /yes
    run_egressctl approve "$ID"
    wait_until grep -qx '/yes 201' client.log
    cmp data "$NGINX_ROOT/yes"
    assert_equal "$(nginx_requests method=PUT | wc -l)" 1
    assert_equal "$(nginx_requests protocol=HTTP/2.0 | grep -o 'connection=.*' | sort -u | wc -l)" 1
}
