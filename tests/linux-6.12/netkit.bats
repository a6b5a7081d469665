#!/usr/bin/env bats
# A box behind a netkit pair. It needs Linux 6.7:
#     make test-vm VM_KERNEL=6.12 TESTS=tests/linux-6.12/netkit.bats

load ../lab/lab
load ../lab/warm
load ../e2e/sockets

# make_netkit_box l2|l3 [swapped]: with `swapped`, the box has the primary end.
make_netkit_box() {
    local host=pair inside=pair-peer

    [[ ${2:-} ]] && host=pair-peer inside=pair
    make_box box
    ip link delete box
    python3 "$BATS_TEST_DIRNAME/netkit.py" pair "$1"
    ip -batch - <<END
link set $inside netns $NETNS
link set $host name box group 30 up
address add $BOX_HOST4/24 dev box
address add $BOX_HOST6/64 dev box nodad
END
    in_box box ip -batch - <<END
link set $inside name eth0 up
address add $BOX4/24 dev eth0
address add $BOX6/64 dev eth0 nodad
route add default via $BOX_HOST4
route add default via $BOX_HOST6
END
}

assert_guarded() {
    local -r frame=(eth0 "$(</sys/class/net/box/address)" udp "$BOX4" 4000 "$DENIED4" 7)

    far_forget
    run_command in_box box framesend -b "${frame[@]}"
    assert_far_received "dst=$DENIED4"

    attach_box box --allow allowed.test --allow "$OTHER4" --allow "$OTHER6"
    refute_stderr --partial 'not covered'
    in_box box ip neighbour flush dev eth0
    run_command in_box box sock open tcp4 connect "$OTHER4" 7 "${ECHO[@]}" \
        open tcp6 connect "$OTHER6" 7 "${ECHO[@]}" open udp4 connect "$OTHER4" 7 "${ECHO[@]}" \
        lookup allowed.test
    run_command in_far sock open tcp4 try connect "$BOX4" 9
    assert_output 'connect: Connection refused'
    refute_event '.verdict == "deny"'

    far_forget
    run_command '?' in_box box framesend "${frame[@]}"
    run_command '?' in_box box framesend -b "${frame[@]}"
    refute_far_received "dst=$DENIED4"
    assert_denial "$(about raw-frame tc udp "$DENIED4" 7)"

    run_egressctl detach box
    run_command in_box box framesend "${frame[@]}"
    assert_far_received "dst=$DENIED4"
}

@test "a pair in L2 mode is guarded" {
    make_netkit_box l2
    assert_guarded
}

@test "one in L3 mode is, before a program that redirects past the host's end" {
    make_netkit_box l3
    bystander netkit box
    assert_guarded
}

@test "so is one whose primary end is in the box" {
    make_netkit_box l3 swapped
    assert_guarded
}
