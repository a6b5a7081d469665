#!/usr/bin/env bats
# A real Linux guest under QEMU, behind a tap.

load ../lab/lab
load ../e2e/sockets

TAP_HOST4=172.31.0.1 TAP_GUEST4=172.31.0.2

setup() {
    lab_setup
    ip -batch - <<END
tuntap add name tap0 mode tap
link set tap0 up
address add $TAP_HOST4/24 dev tap0
END
    mkdir tree
    cat >tree/start <<END
#!/bin/sh
ip link set eth0 up
ip address add $TAP_GUEST4/24 dev eth0
ip route add default via $TAP_HOST4
echo 'nameserver $DNS4' >/etc/resolv.conf
wget -qO- http://allowed.test/
wget -qO- http://allowed.test/bytes/2000000 | wc -c
wget -qO- http://denied.test/
wget -qO- http://$DENIED4/
wget -qO- --header 'Host: other.test' http://$ALLOWED4/
ping -c 1 -W 1 $DENIED4 >/dev/null || echo 'no ping'
poweroff -f
END
    KERNEL_DIRECTORY=$("$REPO/tests/vm/kernel" 6.1)
    "$REPO/tests/vm/initramfs" "$KERNEL_DIRECTORY" tree virtio_pci virtio_net >initramfs
}

teardown() {
    ip link delete tap0
    lab_teardown
}

# boot_guest [DEVICE OPTIONS]
boot_guest() {
    far_forget
    TIMEOUT=$((6 * TIMEOUT)) run_command qemu-system-x86_64 -accel tcg -smp 1 -m 256M -nodefaults \
        -display none -no-reboot -serial stdio -kernel "$KERNEL_DIRECTORY/vmlinuz" \
        -initrd initramfs -append 'console=ttyS0 quiet panic=-1 mitigations=off' \
        -netdev tap,id=link,ifname=tap0,script=no,downscript=no \
        -device "virtio-net-pci,netdev=link,romfile=${1:+,$1}" </dev/null
    output=${output//$'\r'/}
}

@test "a guest reaches its allowed name and nothing else, with and without checksum offload" {
    local options

    boot_guest
    assert_output --partial 'hello from denied.test'
    assert_output --partial 'hello from other.test'
    assert_far_received "dst=$DENIED4"

    run_egressctl attach --interface tap0 --dns-listen "$TAP_HOST4" --name vm \
        --allow 'allowed.test tcp 80'
    for options in csum=on csum=off,guest_csum=off; do
        boot_guest "$options"
        assert_output --partial $'hello from allowed.test\n2000000\n'
        assert_output --partial "bad address 'denied.test'"
        assert_output --partial "($DENIED4): Connection refused"
        assert_output --partial 'Connection reset by peer'
        assert_output --partial 'no ping'
        refute_far_received "dst=$DENIED4"
        not far_requests other.test
        not far_queries denied.test
    done
    assert_denial '.layer == "dns" and .name == "denied.test"'
    assert_denial "$(about no-rule tc tcp "$DENIED4" 80)"
    assert_denial "$(about no-rule tc icmp "$DENIED4")"
    assert_denial "$(about wrong-name tc tcp "$ALLOWED4" 80) and .name == \"other.test\""
    refute_event ".layer == \"tc\" and .verdict == \"deny\" and
        .address != \"$DENIED4\" and .address != \"$ALLOWED4\""
}
