#!/usr/bin/env bats
# A box stands in for a guest: only its link is attached, and no cgroup.

load ../lab/lab
load ../lab/warm
load sockets

setup() {
    lab_setup
    make_box vm
}

attach_vm() {
    run_egressctl attach --interface vm --dns-listen "$BOX_HOST4" --dns-listen "$BOX_HOST6" \
        --name vm "$@"
}

# assert_stopped FILTER PATTERN RULE COMMAND...: COMMAND reaches the far side until the attach.
assert_stopped() {
    run_egressctl detach --all
    far_forget
    run_command '?' in_box vm "${@:4}"
    assert_far_received "$2"
    attach_vm --allow "$3"
    far_forget
    run_command '?' in_box vm "${@:4}"
    refute_far_received "$2"
    assert_denial "$1"
}

@test "allowed names and addresses work over both families, with no denial" {
    attach_vm --allow 'allowed.test tcp 80,443' --allow "$OTHER4" --allow "$OTHER6"
    run_command in_box vm curl -sS -4 https://allowed.test/ http://allowed.test/
    assert_output $'hello from allowed.test\nhello from allowed.test'
    run_command in_box vm curl -sS -6 -o /dev/null -w '%{size_download}' \
        https://allowed.test/bytes/3000000
    assert_output 3000000
    run_command in_box vm sock open udp4 pad 4000 connect "$OTHER4" 7 "${ECHO[@]}" \
        open udp6 connect "$OTHER6" 7 "${ECHO[@]}" open ping4 ping "$OTHER4" open ping6 ping "$OTHER6"
    run_egressctl status vm --json
    assert_json '.kind == "interface" and .layers == ["dns", "tc"] and .not_covered == []'
    assert_event '.verdict == "allow" and .layer == "tc" and .name == "allowed.test"'
    refute_denials
}

@test "a denied connection is reset at once, and nothing leaves" {
    assert_stopped "$(about no-rule tc tcp "$DENIED4" 7)" "dst=$DENIED4" allowed.test \
        sock open tcp4 connect "$DENIED4" 7
    assert_output 'connect: Connection refused'
    assert_stopped "$(about no-rule tc tcp "$DENIED6" 7)" "dst=$DENIED6" allowed.test \
        sock open tcp6 connect "$DENIED6" 7
    assert_output 'connect: Connection refused'
}

@test "datagrams, their fragments, pings and other protocols need a rule" {
    assert_stopped "$(about no-rule tc udp "$DENIED4" 7)" "dst=$DENIED4" "$DENIED4 tcp 7" \
        sock open udp4 pad 4000 sendto "$DENIED4" 7 hello
    assert_stopped "$(about no-rule tc udp "$DENIED6" 7)" "dst=$DENIED6" "$DENIED6 tcp 7" \
        sock open udp6 pad 4000 sendto "$DENIED6" 7 hello
    assert_stopped "$(about no-rule tc icmp "$DENIED4")" "dst=$DENIED4" "$DENIED4 tcp 7" \
        sock open ping4 send-ping "$DENIED4"
    assert_stopped "$(about no-rule tc 47 "$DENIED4")" "dst=$DENIED4" "$DENIED4 tcp 7" \
        rawsend 47 "$BOX4" 0 "$DENIED4" 0
}

@test "a forged source and a forged reply get nothing out" {
    assert_stopped '.reason == "forged-source"' "dst=$ALLOWED4" "$ALLOWED4" \
        rawsend udp "$DENIED4" 5000 "$ALLOWED4" 7
    assert_stopped "$(about no-rule tc udp "$DENIED4" 7000)" "dst=$DENIED4" "$ALLOWED4" \
        rawsend udp "$BOX4" 80 "$DENIED4" 7000
    far_forget
    run_command in_box vm rawsend syn-ack "$BOX4" 80 "$DENIED4" 7000
    refute_far_received "dst=$DENIED4"
}

@test "a guest gets a lease by DHCP, and the port is no way out" {
    printf '%s\n' 'interface vm' "start $BOX4" "end $BOX4" 'max_leases 1' "lease_file $PWD/leases" \
        "static_lease $(in_box vm ip -j link show eth0 | jq -r '.[0].address') $BOX4" >udhcpd.conf
    : >leases
    attach_vm
    spawn busybox udhcpd -f -a 1 udhcpd.conf
    run_command in_box vm busybox udhcpc -f -q -n -t 20 -T 1 -i eth0 -s /bin/true
    assert_stderr --partial "lease of $BOX4 obtained"
    refute_denials

    assert_stopped "$(about no-rule tc udp "$DENIED4" 67)" "dst=$DENIED4" allowed.test \
        sock open udp4 sendto "$DENIED4" 67 hello
}

@test "a frame with a VLAN tag gets nothing out, even to an allowed address" {
    local -r frame=(eth0 "$(</sys/class/net/vm/address)" udp "$BOX4" 4000 "$ALLOWED4" 7)

    assert_stopped '.reason == "raw-frame"' "dst=$ALLOWED4" "$ALLOWED4" framesend -v "${frame[@]}"
    run_command in_box vm framesend "${frame[@]}"
    assert_far_received "dst=$ALLOWED4"
}

@test "every lookup goes to the resolver, whichever server it names" {
    local server transport

    attach_vm --allow allowed.test
    for server in "$DNS4" "$DNS6" "$BOX_HOST4" "$DENIED4"; do
        for transport in +notcp +tcp; do
            run_command in_box vm dig +short "$transport" "@$server" allowed.test
            assert_output "$ALLOWED4"
        done
    done
    refute_far_received "src=$BOX4"
    run_command in_box vm dig "@$DNS4" denied.test
    assert_output --partial NXDOMAIN
    not far_queries denied.test
    assert_denial '.layer == "dns" and .name == "denied.test"'
}

@test "another site on an allowed address is reset, and the event names it" {
    attach_vm --allow 'allowed.test tcp 80,443'
    run_command in_box vm curl -sS -4 https://allowed.test/
    far_forget
    run_command 35 in_box vm curl -sS --resolve "other.test:443:$ALLOWED4" https://other.test/
    run_command 56 in_box vm curl -sS --resolve "other.test:80:$ALLOWED4" http://other.test/
    not far_requests
    assert_denial "$(about wrong-name tc tcp "$ALLOWED4" 443) and .name == \"other.test\""
    assert_denial "$(about wrong-name tc tcp "$ALLOWED4" 80) and .name == \"other.test\""
}

@test "a denied name holds beside @internet" {
    local -r fetch=(in_box vm curl -sS --resolve "denied.test:443:$DENIED4" https://denied.test/)

    run_command "${fetch[@]}"
    attach_vm --allow @internet --deny denied.test
    far_forget
    run_command 35 "${fetch[@]}"
    assert not far_requests
    assert_denial "$(about deny-rule tc tcp "$DENIED4" 443) and .name == \"denied.test\""
    run_command in_box vm curl -sS --resolve "other.test:443:$DENIED4" https://other.test/
}

@test "the guest answers what comes in, until the policy narrows it" {
    start_server tcp4 0.0.0.0 9000 in_box vm
    start_server udp6 :: 9000 in_box vm
    attach_vm
    run_command in_far sock open tcp4 connect "$BOX4" 9000 "${ECHO[@]}" \
        open udp6 connect "$BOX6" 9000 "${ECHO[@]}"
    run_command sock open ping4 ping "$BOX4"

    assert_event '.verdict == "allow" and .reason == "inbound" and .layer == "tc"'

    echo "inbound from $BOX_HOST4" >narrow.policy
    run_egressctl reload vm --policy narrow.policy
    run_command sock open tcp4 connect "$BOX4" 9000 send admitted recv
    spawn in_far sock open tcp4 connect "$BOX4" 9000 send stranger
    assert_denial ".reason == \"inbound\" and .layer == \"tc\" and .source_port == 9000"
    not grep stranger tcp4-9000.log
}

@test "a reload ends the connection that lost its rule, and a restart ends none" {
    attach_vm --allow "$ALLOWED4" --allow "$OTHER4"
    start_paused in_box vm sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}" "${PAUSE[@]}" "${ECHO[@]}"
    run_egressctl reload vm --allow "$ALLOWED4"
    assert_output --partial 'cut 1 open connection'
    far_forget
    resume 1
    assert_output --partial 'Connection reset'
    refute_far_received "dst=$OTHER4"

    run_egressctl reload vm --allow 'allowed.test tcp 7'
    start_paused in_box vm sock open tcp4 connect allowed.test 7 "${ECHO[@]}" "${PAUSE[@]}" \
        "${ECHO[@]}" lookup allowed.test
    kill_supervisor
    kill -KILL "$(daemon_pid)"
    run_command 1 in_box vm sock open tcp4 connect "$DENIED4" 7
    run_egressctl list
    resume 0
    refute_far_received "dst=$DENIED4"
    assert_denial "$(about no-rule tc tcp "$DENIED4" 7)"
}

@test "a port of a bridge is enforced, and its resolver is closed to the others" {
    local port

    ip -batch - <<END
link add name bridge group 30 up type bridge
address flush dev vm
link set vm master bridge
address add $BOX_HOST4/24 dev bridge
END
    run_egressctl attach --interface vm --dns-listen "$BOX_HOST4" --name vm --allow allowed.test
    assert_stderr --partial 'neighbours on the same bridge'
    run_command in_box vm curl -sS -4 https://allowed.test/
    assert_output 'hello from allowed.test'

    run_egressctl status vm --json
    port=$(jq .resolver.port <<<"$output")
    sandboxed 1 --allow @host -- sock open udp4 sendto "$BOX_HOST4" "$port" hello
    assert_denial "$(about foreign-listener packet udp "$BOX_HOST4" "$port")"
}

@test "audit mode reports and passes, and a removed interface ends its sandbox" {
    attach_vm --mode audit
    run_command in_box vm sock open tcp4 connect "$DENIED4" 7 "${ECHO[@]}"
    assert_event ".verdict == \"audit\" and $(about no-rule tc tcp "$DENIED4" 7)"
    ip link delete vm
    assert_event '.type == "detach" and .totals.audited == 1'
    run bpftool -j map dump pinned "$EGRESSCTL_DIR/pins/maps/interfaces"
    assert_output '[]'
}

@test "a wrong interface or address is refused, and changes nothing" {
    run_egressctl 2 attach --interface vm
    run_egressctl 2 attach --interface vm --dns-listen 127.0.0.1
    run_egressctl 1 attach --interface absent --dns-listen "$BOX_HOST4"
    assert_stderr --partial 'no interface named absent'
    run_egressctl 1 attach --interface uplink --dns-listen "$HOST4"
    assert_stderr --partial "the host's way out"
    run_egressctl 1 attach --interface vm --dns-listen "$BOX4"
    assert_stderr --partial 'is not an address of this host'
    run_command in_box vm sock open tcp4 connect "$DENIED4" 7 "${ECHO[@]}"

    attach_vm --allow "$ALLOWED4"
    run_egressctl 1 attach --interface vm --dns-listen "$BOX_HOST4"
    assert_stderr --partial 'in a sandbox already'
    run_command in_box vm sock open tcp4 connect "$ALLOWED4" 7 "${ECHO[@]}"
}

@test "a guest may send a lost answer again after both ends have closed" {
    attach_vm
    nft -f - <<END
table inet lossy {
    chain in {
        type filter hook input priority 0
        tcp sport 9000 meta length > 500 numgen inc mod 2 == 0 counter drop
    }
}
END
    spawn in_box vm python3 -c '
import socket
with socket.create_server(("", 9000)).accept()[0] as caller:
    caller.recv(1)
    caller.sendall(bytes(1000))'
    wait_for_port tcp 9000 in_box vm
    run_command python3 -c '
import socket, sys
stream = socket.create_connection((sys.argv[1], 9000))
stream.shutdown(socket.SHUT_WR)
print(len(stream.makefile("rb").read()))' "$BOX4"
    assert_output 1000
    run nft list table inet lossy
    assert_output --regexp 'packets [1-9]'
    refute_denials
}
