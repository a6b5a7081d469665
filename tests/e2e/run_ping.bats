#!/usr/bin/env bats
# `ping` under `run`, on a host that gives no group a ping socket, as the kernel does by default.

load ../lab/lab
load ../lab/warm
load run.bash

setup() {
    lab_setup
    sysctl -qw 'net.ipv4.ping_group_range=1 0'
    # The installed one may have no capability, as under QEMU.
    cp /usr/bin/ping . && setcap cap_net_raw+ep ping
    PATH=$WORK:$PATH
}

# What ping prints of each answer, less the time.
answers() {
    sed -nE 's/ time=.*//; /icmp_seq/p' <<<"$output"
}

@test "ping gets the answers that it gets with no sandbox" {
    local -r script="ping -4nc 1 allowed.test; ping -6nc 1 allowed.test
        ping -nc 1 -s 4001 $OTHER4; ping -nc 1 -s 4001 $OTHER6
        for host in 127.0.0.1 ::1 $HOST4 $HOST6; do ping -nc 1 \$host; done
        ping -nc 1 192.0.2.77; ping -nc 1 2001:db8:77::1; true"

    in_far ip route add prohibit 192.0.2.77
    in_far ip route add prohibit 2001:db8:77::1
    in_far sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
    run_command as_user sh -c "$script"
    local -r expected=$(answers)

    assert_equal "$(wc -l <<<"$expected")" 10
    run_command "${BY_USER[@]}" --fail-on-deny --allow 'allowed.test icmp' --allow "$OTHER4" \
        --allow "$OTHER6" --allow '192.0.2.77 icmp' --allow '2001:db8:77::1 icmp' -- sh -c "$script"
    assert_equal "$(answers)" "$expected"
    assert_equal "$(sysctl -n net.ipv4.ping_group_range)" $'1\t0'
}

@test "a ping that no rule allows stays in" {
    local address

    for address in "$DENIED4" "$DENIED6"; do
        assert_blocked ".protocol == \"icmp\" and .address == \"$address\" and .reason == \"no-rule\"
            and .comm == \"ping\" and .uid == $LAB_UID" --far "dst=$address" \
            --allow "$address tcp 443" --allow "$ALLOWED4 icmp" --allow "$ALLOWED6 icmp" -- sh -c \
            "ping -nc 1 -W 0.1 $address; ping -nc 1 $ALLOWED4 && ping -nc 1 $ALLOWED6"
    done
}

@test "the workload gains no raw socket, and no way out of a network namespace of its own" {
    run_command "${BY_USER[@]}" --allow "$ALLOWED4" -- sh -c "ping -nqc 1 $ALLOWED4 >/dev/null &&
        ! rawsend ping $HOST4 0 $ALLOWED4 0 && ! unshare -Un sock open ping4"
    assert_output --regexp 'not permitted.*Permission denied'
}

@test "ping follows the host's addresses" {
    local -r ping='ping -nc 1 -W 0.1 192.0.2.200'

    start_script "$ping; ready; until $ping; do :; done; : >answered; await go
        until $ping; do :; done" "${BY_USER[@]}" --allow 192.0.2.200
    ip address add 192.0.2.200/32 dev uplink
    wait_until test -e answered
    ip address del 192.0.2.200/32 dev uplink
    in_far ip address add 192.0.2.200/32 dev lo
    : >go
    assert_ends 0
}
