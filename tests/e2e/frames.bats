#!/usr/bin/env bats
# A workload with CAP_NET_RAW writes frames that pass no cgroup hook. The TC guards stop them.

load ../lab/lab
load sockets

RAW_FRAME='.layer == "tc" and .reason == "raw-frame"'
# Root in a default container.
CONTAINED=(setpriv '--bounding-set=-all,+net_raw')

setup() {
    lab_setup
    make_box box
    MAC=$(</sys/class/net/box/address)
    FRAME=(framesend eth0 "$MAC" udp "$BOX4" 4000 "$DENIED4" 7)
}

# gets_out COMMAND...: what COMMAND sends from the box reaches the far side.
gets_out() {
    far_forget
    in_box box "$@" && far_packets "dst=$DENIED4" >/dev/null
}

assert_stopped() {
    far_forget
    run_command in_box box "$@"
    refute_far_received
}

# assert_gaps FILTER: true of the list of what `status` says is not covered.
assert_gaps() {
    run_egressctl status box --json
    assert_json ".not_covered | $1"
}

has_frame_denials() {
    [[ $(egressctl status box --json | jq '.reasons["raw-frame"]') == "$1" ]]
}

# A second link for the box. Sets $SECOND_FRAME.
add_veth() {
    ip link add second group 30 up type veth peer eth1 netns "$NETNS"
    ip address add 172.31.0.1/24 dev second
    in_box box ip link set eth1 up
    SECOND_FRAME=(framesend -b eth1 "$(</sys/class/net/second/address)" udp "$BOX4" 4000 "$DENIED4" 7)
}

@test "a written frame gets nothing out, with or without the qdisc" {
    assert_blocked "$(about raw-frame tc udp "$DENIED4" 7)" --box box -- "${CONTAINED[@]}" "${FRAME[@]}"
    gets_out "${FRAME[@]}"
    assert_blocked "$(about raw-frame tc tcp "$DENIED6" 443)" --box box -- \
        "${CONTAINED[@]}" framesend -b eth0 "$MAC" syn "$BOX6" 4000 "$DENIED6" 443
}

@test "no tag, option, fragment, protocol or forged source gets a frame out, and each is counted" {
    local frames=() frame kind

    for kind in options-udp fragment syn-ack 47; do
        frames+=("$kind $BOX4 4000 $DENIED4 7" "$kind $BOX6 4000 $DENIED6 7")
    done
    frames+=("udp $OTHER4 4000 $DENIED4 7" "udp $OTHER6 4000 $DENIED6 7"
        "-v udp $BOX4 4000 $DENIED4 7" "-bvv udp $BOX6 4000 $DENIED6 7")
    for frame in "${frames[@]}"; do
        far_forget
        # shellcheck disable=SC2086  # A frame is several arguments.
        run_command in_box box framesend eth0 "$MAC" $frame
        assert_far_received
    done

    attach_box box
    far_forget
    for frame in "${frames[@]}"; do
        # shellcheck disable=SC2086
        run_command in_box box framesend eth0 "$MAC" $frame
    done
    refute_far_received
    wait_until has_frame_denials "${#frames[@]}"
}

@test "a rule does not admit a written frame" {
    assert_blocked "$RAW_FRAME" --box box --allow "$DENIED4" -- "${FRAME[@]}"
}

@test "no written frame reaches a bridge, whatever its type" {
    ip link add br0 group 30 up type bridge
    ip link set box master br0
    nft -f - <<END
table netdev watch {
    counter written {}
    chain ingress {
        type filter hook ingress device br0 priority 0
        ether saddr 02:00:00:00:00:99 counter name written
    }
}
END
    write_frames() {
        for type in 0x0800 0x0806 0x88b5; do
            run_command in_box box framesend -t "$type" eth0 ff:ff:ff:ff:ff:ff \
                udp "$BOX4" 4000 "$DENIED4" 7
        done
    }
    three_arrived() {
        [[ $(nft list counter netdev watch written) == *'packets 3 '* ]]
    }

    write_frames
    wait_until three_arrived
    attach_box box
    write_frames
    wait_until has_frame_denials 3
    three_arrived
}

@test "a frame written to loopback makes the kernel answer no remote address" {
    assert_blocked "$RAW_FRAME" --box box --far "proto=icmp dst=$DENIED4" -- \
        framesend lo 00:00:00:00:00:00 udp "$DENIED4" 7 "$BOX4" 9
}

@test "an outsider's listener in the namespace gets no written frame, and nothing for another host" {
    local -r outside=(nsenter --net="$NETNS") frame=(lo 00:00:00:00:00:00 udp ::1 4000 ::1 9000)

    # UDP counts the frames that get as far as the listener, since they have no checksum.
    assert_heard_after() {
        run_command in_box box framesend "${frame[@]}"
        run_command in_box box framesend -b "${frame[@]}"
        run_command in_box box sock open udp4 device lo sendto "$OTHER4" 9000 secret
        run_command "${outside[@]}" sock open udp6 connect ::1 9000 send "$1" recv
        assert_equal "$(<server.log)" "$(printf 'got %s\n' "${@:2}")"
        assert_regex "$("${outside[@]}" cat /proc/net/snmp6)" $'Udp6InCsumErrors\\s+2\n'
    }

    spawn "${outside[@]}" sock open udp6 bind :: 9000 serve >server.log
    wait_for_port udp 9000 in_box box
    assert_heard_after first secret first

    attach_box box --allow "$OTHER4"
    assert_heard_after last secret first last
    assert_denial "$RAW_FRAME and .address == \"::1\""
    assert_denial "$RAW_FRAME and .address == \"$OTHER4\""
}

@test "a segment sent over loopback to the sandbox's own listener does not end the name check" {
    local -r client=("${CONTAINED[@]}" sock lookup allowed.test open tcp4 bind 0.0.0.0 9000 listen
        open tcp4 connect "$ALLOWED4" 9000 device lo send secret device '' recv)

    spawn in_far sock open tcp4 bind "$ALLOWED4" 9000 serve >server.log
    wait_for_port tcp 9000 in_far
    run_command in_box box "${client[@]}"

    attach_box box --allow 'allowed.test tcp 9000 tls'
    run_command 1 in_box box "${client[@]}"
    assert_denial '.reason == "no-name"'
    assert_equal "$(grep -c secret server.log)" 1
}

@test "audit mode reports a written frame and lets it pass" {
    attach_box box --mode audit
    gets_out "${FRAME[@]}"
    assert_event ".verdict == \"audit\" and $RAW_FRAME"
}

@test "ARP, neighbour discovery, fragments and bulk data pass the guard" {
    attach_box box --allow allowed.test --allow "$OTHER4" --allow "$OTHER6"
    ip neighbour flush dev box
    in_box box ip neighbour flush dev eth0

    run_command in_box box sock pad 9000 open udp4 connect "$OTHER4" 7 "${ECHO[@]}" \
        open udp6 connect "$OTHER6" 7 "${ECHO[@]}"
    head -c 1000000 /dev/zero >upload
    run_command in_box box curl -sS --data-binary @upload https://allowed.test/
    assert_output 'received 1000000'
    refute_denials
}

@test "the kernel's own replies pass the guard" {
    attach_box box
    for address in "$BOX4" "$BOX6"; do
        run_command in_far ping -c 1 "$address"
    done
    run_command in_far sock open tcp4 try connect "$BOX4" 9 open tcp6 try connect "$BOX6" 9 \
        open udp4 connect "$BOX4" 9 send hello try recv open udp6 connect "$BOX6" 9 send hello try recv
    assert_output "$(printf '%s: Connection refused\n' connect connect recv recv)"

    in_box box sysctl -qw net.ipv4.tcp_syncookies=2
    start_server tcp4 0.0.0.0 9000 in_box box
    run_command in_far sock open tcp4 connect "$BOX4" 9000 "${ECHO[@]}"
    refute_denials
}

@test "path MTU discovery works" {
    ip route add "$ALLOWED4" via "$GATEWAY4" mtu lock 1300
    ip route add "$ALLOWED6" via "$GATEWAY6" mtu lock 1300
    attach_box box --allow allowed.test
    head -c 100000 /dev/zero >upload

    for family in -4 -6; do
        run_command in_box box curl -sS "$family" --data-binary @upload https://allowed.test/
        assert_output 'received 100000'
    done
    for address in "$ALLOWED4" "$ALLOWED6"; do
        run_command in_box box ip route get "$address"
        assert_output --partial 'mtu 1300'
        ip route delete "$address"
    done
    refute_denials
}

@test "the link's qdiscs and filters work as before, during the attach and after it" {
    # Drops frames of more than 1,000 bytes, and has no opinion on the rest.
    local -r drop_large='4,128 0 0 0,37 0 1 1000,6 0 0 2,6 0 0 4294967295'
    local before

    show_link() {
        tc qdisc show dev box
        tc filter show dev box ingress
    }
    assert_only_small_arrives() {
        far_forget
        run_command in_box box sock open udp4 pad 1200 sendto "$ALLOWED4" 7000 large \
            pad 0 sendto "$ALLOWED4" 7 small recv
        refute_far_received dport=7000
    }

    for qdisc in clsact ingress; do
        tc qdisc replace dev box root pfifo limit 100
        tc qdisc add dev box "$qdisc"
        tc filter add dev box ingress prio 5 bpf direct-action bytecode "$drop_large"
        before=$(show_link)

        attach_box box --allow "$ALLOWED4"
        assert_gaps '. == []'
        assert_stopped "${FRAME[@]}"
        assert_only_small_arrives

        run_egressctl detach box
        gets_out "${FRAME[@]}"
        assert_equal "$(show_link)" "$before"
        assert_only_small_arrives
        tc qdisc delete dev box "$qdisc"
    done
}

@test "the guard goes before a program that accepts everything, and status reports a later one" {
    accept_everything() {
        bystander link box && return
        # With no TCX, the newest filter of a priority runs first.
        tc qdisc replace dev box clsact
        tc filter add dev box ingress prio 1 bpf direct-action bytecode '1,6 0 0 0'
    }

    accept_everything
    attach_box box
    assert_gaps '. == []'
    assert_stopped "${FRAME[@]}"

    accept_everything
    assert_gaps 'map(.why) == ["another program runs before the guard on the host'\''s end"]'
}

@test "another program on the cgroup keeps its say, during the attach and after it" {
    local -r client=(in_box box sock open udp4 connect "$ALLOWED4" 7 "${ECHO[@]}" pad 1200 send large)

    run_command bystander cgroup "$CGROUP"
    attach_box box --allow "$ALLOWED4"
    run_command 1 "${client[@]}"
    assert_output $'got hello\nsend: '"$EPERM"
    run_command 1 in_box box sock open tcp4 connect "$DENIED4" 7

    run_egressctl detach box
    run_command 1 "${client[@]}"
    assert_output $'got hello\nsend: '"$EPERM"
}

@test "a veth that is added later is guarded" {
    attach_box box
    add_veth
    wait_until not gets_out "${SECOND_FRAME[@]}"
    assert_denial "$RAW_FRAME"
    assert_gaps '. == []'

    run_egressctl detach box
    gets_out "${SECOND_FRAME[@]}"
}

@test "a later veth that cannot be guarded is taken down" {
    is_up() { [[ $(ip -json link show "$1" | jq '.[0].flags | index("UP")') != null ]]; }

    attach_box box
    bpftool map freeze pinned "$EGRESSCTL_DIR/pins/maps/veths"
    add_veth || true
    ip link set second up
    wait_until not is_up second
    not gets_out "${SECOND_FRAME[@]}"
    assert_gaps 'any(.why | contains("keeps it down"))'

    run_egressctl detach box
    ip link set second up
    wait_until gets_out "${SECOND_FRAME[@]}"
}

@test "the guard outlives the daemon, and the next one guards a veth that came meanwhile" {
    attach_box box
    pid=$(daemon_pid)
    kill_supervisor
    kill -KILL "$pid"
    wait_until not is_running "$pid"
    assert_stopped "${FRAME[@]}"
    add_veth

    assert_gaps '. == []'
    assert_stopped "${FRAME[@]}"
    assert_stopped "${SECOND_FRAME[@]}"
    wait_until has_frame_denials 3
}

@test "no guard is left when the daemon stops right after a detach" {
    attach_box box
    run_egressctl detach box
    run_egressctl daemon --stop

    gets_out "${FRAME[@]}"
    gets_out framesend lo 00:00:00:00:00:00 udp "$DENIED4" 7 "$BOX4" 9
    assert_equal "$(in_box box tc filter show dev eth0 egress)" ''
}

@test "a namespace that two sandboxes share stays guarded until both are gone" {
    make_cgroup sidecar
    attach_box box
    attach_cgroup sidecar --netns "$NETNS"

    run_egressctl detach sidecar
    assert_stopped "${FRAME[@]}"
    assert_stopped framesend lo 00:00:00:00:00:00 udp "$DENIED4" 7 "$BOX4" 9
    wait_until has_frame_denials 2

    run_egressctl detach box
    gets_out "${FRAME[@]}"
}

@test "a guarded box has the tc layer, and no warning" {
    attach_box box
    refute_stderr --partial 'not covered'
    run_egressctl status box --json
    assert_json '.layers == ["dns", "connect", "packet", "tc"] and .not_covered == []'
}

@test "on the host's network, attach warns and status says that frames are not covered" {
    spawn in_cgroup box "${CONTAINED[@]}" sock mark ready await never
    wait_until test -e ready

    attach_cgroup box
    assert_stderr --regexp "not covered: frames .*AF_PACKET.*host's network"
    assert_gaps 'length == 1 and (.[0].what | contains("AF_PACKET"))'
    assert_json '.layers | index("tc") | not'
    run_egressctl status box
    assert_output --partial AF_PACKET
}

@test "a workload that cannot write frames earns no warning on the host's network" {
    spawn in_cgroup box setpriv --bounding-set=-all sock mark ready await never
    wait_until test -e ready

    attach_cgroup box
    refute_stderr --partial 'not covered'
    assert_gaps '. == []'
}

@test "with a macvlan, attach warns and status names the interface" {
    ip link add direct link uplink netns "$NETNS" type macvlan
    in_box box sysctl -qw net.ipv6.conf.direct.disable_ipv6=1
    in_box box ip link set direct up

    attach_box box
    assert_stderr --regexp 'not covered: frames .*AF_PACKET.* on direct'
    assert_gaps 'length == 1 and (.[0].what | endswith("on direct"))'
    assert_stopped "${FRAME[@]}"
}

# The driver sends TCP through GRO only if the other end has no TSO.
turn_on_gro() {
    ethtool -K box gro on rx-udp-gro-forwarding on
    in_box box ethtool -K eth0 tso off
}

turn_on_xdp() {
    spawn bystander xdp box >xdp.log
    wait_until grep -q attached xdp.log
}

assert_allowed_traffic_passes() {
    ip neighbour flush dev box
    in_box box ip neighbour flush dev eth0
    head -c 1000000 /dev/zero >upload
    for family in -4 -6; do
        run_command in_box box curl -sS "$family" --data-binary @upload https://allowed.test/
        assert_output 'received 1000000'
    done
    run_command in_box box sock pad 9000 open udp4 connect "$OTHER4" 7 "${ECHO[@]}"
    run_command in_far sock open tcp4 try connect "$BOX4" 9
    assert_output 'connect: Connection refused'
    assert_gaps '. == []'
    assert_json '.totals.denied == 0'
}

# With no socket, an empty segment and ARP look like the kernel's own.
assert_no_frame_passes() {
    local bypass

    far_forget
    for bypass in '' -b; do
        in_box box "${FRAME[@]}" ${bypass:+"$bypass"}
        in_box box framesend ${bypass:+"$bypass"} eth0 "$MAC" ack "$BOX4" 4101 "$DENIED4" 7
        in_box box "${FRAME[@]}" ${bypass:+"$bypass"} -t 0x0806
    done
    wait_until has_frame_denials 6
    refute_far_received "dst=$DENIED4"
}

# Each empty segment has a port of its own: the witness leaves out those of earlier flows.
@test "with GRO on the host's end, allowed traffic passes and no written frame does" {
    turn_on_gro
    gets_out framesend -b eth0 "$MAC" ack "$BOX4" 4100 "$DENIED4" 7
    attach_box box --allow allowed.test --allow "$OTHER4"
    assert_allowed_traffic_passes
    assert_no_frame_passes
}

@test "so it is with an XDP program, and GRO, that come after the attach" {
    attach_box box --allow allowed.test --allow "$OTHER4"
    turn_on_xdp
    assert_allowed_traffic_passes
    turn_on_gro
    assert_allowed_traffic_passes
    assert_no_frame_passes
}

@test "with no socket on a packet, the host's listeners stay closed to just the right sandbox" {
    local -r unlisted=192.0.2.130 inside=(nsenter --net="$NETNS")

    ip route add local "$unlisted" dev box
    start_server tcp4 "$unlisted" 9000
    start_server udp4 "$unlisted" 9000
    make_cgroup sidecar
    attach_box box --allow @internet
    attach_cgroup sidecar --netns "$NETNS" --allow @internet --allow '@host tcp 9000'
    turn_on_xdp

    run_command in_box box sock open tcp4 nonblocking try connect "$unlisted" 9000 \
        open udp4 sendto "$unlisted" 9000 secret
    assert_denial ".sandbox == \"box\" and .layer == \"tc\" and .protocol == \"tcp\""
    assert_denial ".sandbox == \"box\" and .layer == \"tc\" and .protocol == \"udp\""
    run_command in_cgroup sidecar "${inside[@]}" sock open tcp4 connect "$unlisted" 9000 "${ECHO[@]}"
    run_command "${inside[@]}" sock open udp4 connect "$unlisted" 9000 "${ECHO[@]}"
    run cat tcp4-9000.log udp4-9000.log
    assert_output $'accepted\ngot hello\ngot hello'
}

@test "an ingress qdisc on the workload's end leaves the link working and guarded, and is named" {
    in_box box tc qdisc add dev eth0 ingress
    attach_box box --allow "$OTHER4"
    assert_stderr --regexp 'on eth0: .*ingress qdisc'
    run_command in_box box sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}"
    assert_stopped "${FRAME[@]}"
}

@test "allowed traffic passes the guard when the kernel segments it in software" {
    attach_box box --allow allowed.test --allow "$OTHER4"
    in_box box ethtool -K eth0 tso off tx-udp-segmentation off
    head -c 1000000 /dev/zero >upload

    run_command in_box box curl -sS --data-binary @upload https://allowed.test/
    assert_output 'received 1000000'
    run_command in_box box sock open udp4 connect "$OTHER4" 7 pad 9000 set segment 1000 "${ECHO[@]}"
    refute_denials
}
