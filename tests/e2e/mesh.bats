#!/usr/bin/env bats
# A service mesh in a box: rules like those of Istio and Linkerd, and a proxy that they lead to.

load ../lab/lab
load ../lab/warm
load sockets

AS_SIDECAR=(setpriv --reuid 1337 --regid 1337 --clear-groups)

setup() {
    lab_setup
    make_box box
    dns_record allowed.test A "$ALLOWED4"
    in_box box ip address add ::6/128 dev lo
}

box() {
    run_command "$1" in_box box "${@:2}"
}

# add_rules: for both families, from standard input. LOCAL and INBOUND stand for two addresses.
add_rules() {
    local -r rules=$(cat)

    sed 's/LOCAL/127.0.0.1/; s/INBOUND/127.0.0.6/' <<<"$rules" | in_box box iptables-restore --noflush
    sed 's/LOCAL/::1/; s/INBOUND/::6/' <<<"$rules" | in_box box ip6tables-restore --noflush
}

redirect_like_istio() {
    add_rules <<END
*nat
-A PREROUTING -p tcp -j REDIRECT --to-ports 15006
-A OUTPUT -o lo -s INBOUND -j RETURN
-A OUTPUT -p tcp -o lo ! -d LOCAL -m owner --uid-owner 1337 -j REDIRECT --to-ports 15006
-A OUTPUT -p tcp -o lo ! --dport 53 -m owner ! --uid-owner 1337 -j RETURN
-A OUTPUT -m owner --uid-owner 1337 -j RETURN
-A OUTPUT -p udp --dport 53 -j REDIRECT --to-ports 15053
-A OUTPUT -p tcp --dport 53 -j REDIRECT --to-ports 15053
-A OUTPUT -d LOCAL -j RETURN
-A OUTPUT -p tcp -j REDIRECT --to-ports 15001
COMMIT
END
}

# start_proxy PORT [ARGUMENT...]: behind $PROXY_PLACE. It logs each destination to PORT.log.
start_proxy() {
    spawn "${PROXY_PLACE[@]}" "$(command -v sidecar_musl)" "$@" >"$1.log"
    wait_until is_proxy_up "$1"
}

is_proxy_up() {
    [[ $(in_box box ss -4Htln "sport = :$1") ]]
}

start_sidecar() {
    local -r PROXY_PLACE=(in_box box "${AS_SIDECAR[@]}")

    start_proxy 15001
    start_proxy 15006 inbound
}

# attach_mesh [OPTION...]: in a pod's order.
attach_mesh() {
    attach_box box "$@"
    redirect_like_istio
    start_sidecar
}

# Replies to a marked connection go back over loopback, whatever their address.
route_mark_to_loopback() {
    for family in -4 -6; do
        in_box box ip "$family" rule add fwmark "$1" lookup 100
        in_box box ip "$family" route add local default dev lo table 100
    done
}

assert_proxied() {
    assert_equal "$(<15001.log)" "$(printf '%s\n' "$@")"
}

# shows_traffic FILTER: true of the sandbox's destinations.
shows_traffic() {
    api 200 GET sandboxes/box/traffic
    jq -e "$1" <<<"$output"
}

@test "allowed traffic goes out through a sidecar, and is counted once" {
    attach_mesh --allow allowed.test --allow "$OTHER4" --allow "$OTHER6" --allow 'other.test tcp 7'
    box 0 curl -4sS https://allowed.test/
    assert_output 'hello from allowed.test'
    box 0 sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}" open tcp6 connect "$OTHER6" 7 "${ECHO[@]}"
    assert_proxied "$ALLOWED4 443" "$OTHER4 7" "$OTHER6 7"
    wait_until shows_traffic \
        'map(select(.port == 7) | [.connections, .sent_bytes, .received_bytes]) == [[1, 6, 6], [1, 6, 6]]'

    # The mesh's capture of port 53 sees no lookup, so nothing need listen behind it.
    box 0 dig +short +tcp allowed.test
    assert_output "$ALLOWED4"
    refute_event '.reason == "inbound"'
    refute_denials
}

@test "HAProxy works behind rules like Linkerd's, from before the attach and with no inbound peers" {
    add_rules <<END
*nat
-A OUTPUT -m owner --uid-owner 1337 -j RETURN
-A OUTPUT -o lo -j RETURN
-A OUTPUT -p tcp -j REDIRECT --to-ports 4140
COMMIT
END
    cat >haproxy.cfg <<END
listen outbound
    mode tcp
    timeout connect 1h
    timeout client 1h
    timeout server 1h
    bind 127.0.0.1:4140
    server original 0.0.0.0
END
    spawn in_box box "${AS_SIDECAR[@]}" haproxy -db -n 16 -f haproxy.cfg
    wait_for_port tcp 4140 in_box box
    start_paused in_box box sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}" "${PAUSE[@]}" send after recv

    printf '%s\n' 'allow allowed.test tcp 80,443' "allow $OTHER4" 'inbound none' >box.policy
    attach_box box --policy box.policy
    resume 0
    assert_line 'got after'
    box 0 curl -4sS https://allowed.test/ http://allowed.test/
    assert_output $'hello from allowed.test\nhello from allowed.test'
    refute_denials
}

@test "denied traffic reaches neither the sidecar nor the far side, whoever sends it" {
    redirect_like_istio
    start_sidecar
    for address in "$DENIED4" "[$DENIED6]"; do
        box 0 curl -sS "http://$address/"
    done
    assert_proxied "$DENIED4 80" "$DENIED6 80"

    attach_box box --allow allowed.test
    far_forget
    for address in "$DENIED4" "[$DENIED6]"; do
        box 7 curl -sS "http://$address/"
        box 7 "${AS_SIDECAR[@]}" curl -sS "http://$address:8080/"
    done
    assert_denial "$(about no-rule connect tcp "$DENIED4" 80)"
    assert_denial "$(about no-rule connect tcp "$DENIED6" 8080)"
    box '!' curl -sS --proxy 127.0.0.1:15001 "http://$DENIED4/"
    assert_proxied "$DENIED4 80" "$DENIED6 80" '127.0.0.1 15001'
    refute_far_received
}

@test "what NAT turns to the sandbox's own listener is judged as it was addressed" {
    add_rules <<END
*nat
-A OUTPUT -p tcp --dport 443 -j REDIRECT --to-ports 9000
-A OUTPUT -p udp --dport 7 -j REDIRECT --to-ports 9000
COMMIT
END
    start_server tcp4 127.0.0.1 9000 in_box box
    start_server udp4 127.0.0.1 9000 in_box box
    local -r hello=(curl -4sS --connect-to ::allowed.test: https://denied.test/)
    local -r datagram=(sock open udp4 connect "$DENIED4" 7 send denied.test recv)

    box '!' "${hello[@]}"
    box 0 "${datagram[@]}"
    wait_until grep -aq got tcp4-9000.log
    kill "$SPAWNED"
    wait_until not is_running "$SPAWNED"

    attach_box box --allow allowed.test --allow "$OTHER4"
    start_server udp4 127.0.0.1 9000 in_box box
    box '!' "${hello[@]}"
    assert_denial '.reason == "wrong-name" and .name == "denied.test"'
    box 1 "${datagram[@]}"
    assert_denial "$(about no-rule packet udp "$DENIED4" 7)"
    box 0 sock open udp4 connect "$OTHER4" 7 send last recv
    assert_equal "$(<udp4-9000.log)" 'got last'
    assert_equal "$(grep -ac '^got' tcp4-9000.log)" 1
}

@test "a cap is charged once, and a lockdown ends a connection through the sidecar" {
    attach_mesh --allow 'allowed.test tcp 443 upload 100K' --allow "$OTHER4"
    head -c 70000 /dev/zero >upload
    box 0 curl -4sS --data-binary @upload https://allowed.test/
    assert_output 'received 70000'
    box '!' curl -4sS --data-binary @upload https://allowed.test/
    assert_denial '.reason == "upload-cap"'

    start_paused in_box box sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}" "${PAUSE[@]}" send after recv
    run_egressctl lockdown box
    far_forget
    resume 1
    refute_far_received
}

@test "the relay goes past the sidecar, but for plain HTTP to a private address" {
    printf '%s\n' 'allow GET https://allowed.test/' 'allow other.test tcp 80' \
        'allow private.test tcp 80 private' >box.policy
    attach_mesh --policy box.policy
    egressctl ca box >ca.pem 3>&-

    box 0 curl -4sS --cacert ca.pem https://allowed.test/ http://other.test/
    assert_output $'hello from allowed.test\nhello from other.test'
    assert_proxied
    for _ in first second; do
        box 0 curl -4sS http://private.test/
        assert_output 'hello from private.test'
    done
    assert_proxied "$PRIVATE4 80" "$PRIVATE4 80"

    far_forget
    box 22 curl -4fsS --cacert ca.pem -d secret https://allowed.test/
    box 22 "${AS_SIDECAR[@]}" curl -4fsS --cacert ca.pem -d secret https://allowed.test/
    assert_denial '.layer == "http" and .method == "POST" and .uid == 1337'
    not far_requests POST

    run_egressctl detach box
    box 0 nft list tables
    refute_output --partial egressctl
}

@test "a relay that started before the mesh goes past it too" {
    has_bypass() {
        [[ $(in_box box nft list tables) == *egressctl* ]]
    }

    attach_box box --allow 'allowed.test tcp 80' --allow 'other.test tcp 80'
    box 0 curl -4sS http://allowed.test/
    not has_bypass
    redirect_like_istio
    start_sidecar
    box 0 "${AS_SIDECAR[@]}" getent hosts other.test
    wait_until has_bypass
    box 0 curl -4sS http://allowed.test/ --next -6sS http://other.test/
    assert_output $'hello from allowed.test\nhello from other.test'
    refute_event '.verdict == "deny"'

    # A new daemon removes the table that the last one added.
    run_egressctl daemon --stop
    run_egressctl detach box
    not has_bypass
}

calls_in() {
    run_command in_far sock open tcp4 connect "$BOX4" 9000 "${ECHO[@]}" \
        open tcp6 connect "$BOX6" 9001 "${ECHO[@]}"
}

start_application() {
    start_server tcp4 0.0.0.0 9000 in_box box
    start_server tcp6 :: 9001 in_box box
}

@test "calls come in through a sidecar, by REDIRECT" {
    attach_mesh
    start_application
    calls_in
    assert_equal "$(<15006.log)" "$BOX4 9000"$'\n'"$BOX6 9001"
    refute_denials
}

@test "and by TPROXY, but a sidecar cannot take its client's address" {
    add_rules <<END
*mangle
-A PREROUTING -i lo -m mark --mark 1337 -j CONNMARK --save-mark
-A PREROUTING -i lo -j RETURN
-A PREROUTING -p tcp -m conntrack --ctstate ESTABLISHED -j MARK --set-mark 1337
-A PREROUTING -p tcp --dport 9000:9001 -j TPROXY --tproxy-mark 1337 --on-port 15006
-A PREROUTING -p tcp --dport 9002 -j TPROXY --tproxy-mark 1337 --on-port 15007
-A OUTPUT -m connmark --mark 1337 -j CONNMARK --restore-mark
COMMIT
END
    route_mark_to_loopback 1337
    PROXY_PLACE=(in_box box)
    start_proxy 15006 inbound
    start_application
    attach_box box
    calls_in
    assert_equal "$(<15006.log)" "$BOX4 9000"$'\n'"$BOX6 9001"
    refute_event '.verdict == "deny"'

    start_server tcp4 0.0.0.0 9002 in_box box
    start_proxy 15007 client
    spawn in_far sock open tcp4 connect "$BOX4" 9002 "${ECHO[@]}"
    assert_denial '.reason == "forged-source" and .port == 9002'
    assert_equal "$(<tcp4-9002.log)" ''
}

@test "a node's proxy, with its sockets in the box, carries only what the sandbox may send" {
    add_rules <<END
*mangle
-A PREROUTING -m mark --mark 0x539/0xfff -j CONNMARK --set-xmark 0x111/0xfff
-A OUTPUT -m connmark --mark 0x111/0xfff -j CONNMARK --restore-mark
COMMIT
*nat
-A PREROUTING -p tcp ! -d LOCAL -m mark ! --mark 0x539/0xfff -j REDIRECT --to-ports 15006
-A OUTPUT -p tcp -m mark --mark 0x111/0xfff -j ACCEPT
-A OUTPUT -o lo ! -d LOCAL -j ACCEPT
-A OUTPUT -p tcp ! -d LOCAL -m mark ! --mark 0x539/0xfff -j REDIRECT --to-ports 15001
COMMIT
END
    route_mark_to_loopback 0x111/0xfff
    PROXY_PLACE=(nsenter --net="$NETNS")
    start_proxy 15001 own 0x539
    start_proxy 15006 client 0x539
    box 0 curl -sS "http://$DENIED4/"

    attach_box box --allow allowed.test --allow "$OTHER6"
    start_application
    calls_in
    box 0 curl -4sS https://allowed.test/
    assert_output 'hello from allowed.test'
    box 0 sock open tcp6 connect "$OTHER6" 7 "${ECHO[@]}"
    wait_until shows_traffic 'any(.port == 7 and .sent_bytes == 6)'
    refute_event '.verdict == "deny"'

    far_forget
    box 7 curl -sS "http://$DENIED4/"
    assert_denial "$(about no-rule connect tcp "$DENIED4" 80)"
    box 1 sock open tcp4 connect 127.0.0.1 15001
    assert_denial "$(about foreign-listener connect tcp 127.0.0.1 15001)"
    refute_far_received
    assert_proxied "$DENIED4 80" "$ALLOWED4 443" "$OTHER6 7"
    box '!' curl -4sS --connect-to ::allowed.test: https://denied.test/
    assert_denial '.reason == "wrong-name"'
    not far_requests
}

@test "NAT in the box takes no allowed connection to a denied address" {
    in_box box nft -f - <<END
table inet turn {
    chain output {
        type nat hook output priority -100
        ip daddr $OTHER4 dnat ip to $DENIED4
        ip6 daddr $OTHER6 dnat ip6 to $DENIED6
    }
}
END
    assert_blocked "$(about no-rule packet tcp "$DENIED4" 7)" --box box --allow "$OTHER4" -- \
        sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}"
    assert_blocked "$(about no-rule packet udp "$DENIED6" 7)" --box box --allow "$OTHER6" -- \
        sock open udp6 connect "$OTHER6" 7 "${ECHO[@]}"

    attach_box box --allow "$OTHER4" --allow "$DENIED4"
    box 0 sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}"
}
