#!/usr/bin/env bats
# Runs in a guest whose first process is systemd, and which has no network but what it makes here.

load ../lab/common

FAR=203.0.113.10
SOCK=/usr/local/bin/sock

setup_file() {
    install -m 755 "$BUILD/egressctl" "$BUILD/tests/clients/sock" /usr/local/bin
    ip netns add far
    ip link add uplink up type veth peer eth0 netns far
    ip address add 203.0.113.1/24 dev uplink
    ip -n far address add "$FAR/24" dev eth0
    ip -n far link set eth0 up
    systemd-run --quiet --unit far --property NetworkNamespacePath=/run/netns/far \
        --property StandardOutput=append:/run/far.log "$SOCK" open udp4 bind "$FAR" 7 serve
    systemd-run --quiet --unit near --property NetworkNamespacePath=/run/netns/far \
        "$SOCK" open udp4 bind "$FAR" 8 serve
    wait_until is_listening 7
    wait_until is_listening 8
}

is_listening() {
    [[ $(ss --net far --no-header --udp --listening --numeric "sport = :$1") ]]
}

egressctl() {
    /usr/local/bin/egressctl "$@"
}

# write_unit NAME LINE...
write_unit() {
    printf '%s\n' '[Unit]' DefaultDependencies=no StartLimitIntervalSec=0 '[Service]' User=nobody \
        "${@:2}" >"/etc/systemd/system/$1"
}

# The server logs in order, so this message proves that none came before it.
refute_heard() {
    "$SOCK" open udp4 connect "$FAR" 7 send last recv
    not grep "got $1" /run/far.log
}

@test "a persisted service is enforced before its first command, at every start" {
    local start

    write_unit agent.service Type=oneshot \
        "ExecStartPre=$SOCK open udp4 try sendto $FAR 7 early" \
        "ExecStart=$SOCK open udp4 try sendto $FAR 7 early connect $FAR 8 send hello recv"
    systemctl start agent
    wait_until grep -q 'got early' /run/far.log
    : >/run/far.log

    echo "allow $FAR udp 8" >'/etc/a "$b" 100%.policy'
    run_command /usr/local/bin/egressctl attach --unit agent --persist \
        --policy '/etc/a "$b" 100%.policy' --label team=red
    for start in 1 2 3; do
        systemctl start agent || fail "start $start failed: $(journalctl -u agent)"
    done
    refute_heard early
    run egressctl events --json --sandbox agent.service
    assert_equal "$(grep -c '"verdict":"deny".*"team":"red".*"port":7' <<<"$output")" 6

    # The daemon that the unit's hook started is in a unit of its own.
    run_command systemctl is-active egressctl
}

@test "a service whose policy is broken fails, and runs nothing" {
    echo 'allow 10.0.0.5/8' >'/etc/a "$b" 100%.policy'
    run_command '!' systemctl start agent
    run_command systemctl is-failed agent
    refute_heard early
}

@test "a running unit is enforced until it stops, and a stopped or unknown one is named" {
    write_unit idle.service \
        "ExecStart=$SOCK await /run/go open udp4 try sendto $FAR 7 late await /run/never"
    run_command 1 /usr/local/bin/egressctl attach --unit idle
    assert_stderr --partial 'idle.service is not running'
    run_command 1 /usr/local/bin/egressctl attach --unit absent
    assert_stderr --partial 'no unit absent.service'

    systemctl start idle
    egressctl attach --unit idle
    : >/run/go
    wait_until grep -q '"verdict":"deny".*"sandbox":"idle.service"' /var/log/egressctl/events.jsonl
    refute_heard late
    systemctl stop idle
    run egressctl list --json
    assert_output '[]'
}
