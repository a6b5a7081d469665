#!/usr/bin/env bats
# A redirect is a new connection, and is judged as one.

load ../lab/lab
load ../lab/warm
load sockets

FETCH=(curl --silent --show-error --location)
BOUNCE='https://allowed.test/redirect?to='

@test "a redirect to another allowed host is followed" {
    sandboxed 0 --allow allowed.test --allow other.test -- \
        "${FETCH[@]}" "${BOUNCE}https://other.test/"
    assert_output 'hello from other.test'
}

@test "a redirect to a denied name is not even looked up" {
    assert_blocked '.layer == "dns" and .name == "denied.test"' --far "dst=($DENIED4|$DENIED6)" \
        --allow allowed.test -- "${FETCH[@]}" "${BOUNCE}https://denied.test/"
    far_requests host=allowed.test
    not far_queries name=denied.test
}

@test "a redirect to a denied address or port is stopped" {
    assert_blocked "$(about no-rule connect tcp "$DENIED4" 443)" --far "dst=$DENIED4" \
        --allow allowed.test -- "${FETCH[@]}" "${BOUNCE}https://$DENIED4/"
    assert_blocked '.reason == "no-rule" and .port == 8080' --far dport=8080 \
        --allow allowed.test -- "${FETCH[@]}" "${BOUNCE}http://allowed.test:8080/"
}

@test "a redirect to a private address is stopped, although the whole internet is allowed" {
    local -r url=${BOUNCE}http://$PRIVATE4/

    assert_blocked "$(about private connect tcp "$PRIVATE4" 80)" --far "dst=$PRIVATE4" \
        --allow @internet -- "${FETCH[@]}" "$url"
    sandboxed 0 --allow @internet --allow "$PRIVATE4" -- "${FETCH[@]}" "$url"
    assert_output "hello from $PRIVATE4"
}

@test "a redirect to an allowed name with a private address needs the option private" {
    local -r url=${BOUNCE}https://private.test/

    assert_blocked '.reason == "private" and .name == "private.test"' \
        --far "dst=($PRIVATE4|$PRIVATE6)" --allow '*.test' -- "${FETCH[@]}" "$url"
    sandboxed 0 --allow allowed.test --allow 'private.test private' -- "${FETCH[@]}" "$url"
    assert_output 'hello from private.test'
}

@test "a redirect to a service on the host's loopback is stopped" {
    local -r client=("${FETCH[@]}" --http0.9 "${BOUNCE}http://127.0.0.1:9000/admin")

    start_server tcp4 127.0.0.1 9000
    sandboxed 7 --allow allowed.test -- "${client[@]}"
    assert_denial "$(about foreign-listener connect tcp 127.0.0.1 9000)"

    run_command as_user "${client[@]}"
    assert_output --partial 'GET /admin'
    assert_equal "$(grep -c accepted tcp4-9000.log)" 1
    sandboxed 0 --allow allowed.test --allow '@host tcp 9000' -- "${client[@]}"
}
