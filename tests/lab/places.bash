# shellcheck shell=bash
# Where a test's commands run: cgroups, boxes, the background. The programs in bin/ enter them.

# make_cgroup NAME: sets $CGROUP to its path. Teardown removes it, with all that it holds.
make_cgroup() {
    CGROUP=/sys/fs/cgroup/test/$1
    mkdir -p "$CGROUP"
}

# make_box NAME: a cgroup and a network namespace, routed through the host's interface NAME.
# Sets $CGROUP, $NETNS, its addresses $BOX4 and $BOX6, and the host's $BOX_HOST4 and $BOX_HOST6.
make_box() {
    local -r name=$1 number=$((++_boxes))

    make_cgroup "$name"
    NETNS=$LAB/netns/box-$name
    BOX4=172.30.$number.2 BOX6=fd00:30:$number::2
    BOX_HOST4=172.30.$number.1 BOX_HOST6=fd00:30:$number::1
    : >"$NETNS"
    unshare --net="$NETNS" sysctl -qw net.ipv6.conf.default.accept_dad=0 \
        net.ipv4.tcp_fastopen=3 'net.ipv4.ping_group_range=0 2147483647'
    ip -batch - <<END
link add name $name group $_BOX_GROUP up type veth peer eth0 netns $NETNS
address add $BOX_HOST4/24 dev $name
address add $BOX_HOST6/64 dev $name nodad
END
    nsenter --net="$NETNS" ip -batch - <<END
link set lo up
link set eth0 up
address add $BOX4/24 dev eth0
address add $BOX6/64 dev eth0 nodad
route add default via $BOX_HOST4
route add default via $BOX_HOST6
END
    wait_until _box_is_up "$name"
}

# IPv6 starts on a link a moment after its carrier does, and loses packets until then.
_box_is_up() {
    [[ $(ip -6 route show table local dev "$1") == *multicast* &&
        $(nsenter --net="$NETNS" ip -6 route show table local dev eth0) == *multicast* ]]
}

# spawn COMMAND...: starts a program in the background and sets $SPAWNED to its pid. Teardown ends
# it and its descendants.
spawn() {
    setsid "$@" <&0 3>&- &
    SPAWNED=$!
    _spawned+=("$SPAWNED")
}

# wait_for_port tcp|udp PORT [PREFIX...]: PREFIX is like `in_box NAME`.
wait_for_port() {
    wait_until _is_listening "$@"
}

_is_listening() {
    [[ $("${@:3}" ss --no-header --numeric --listening "--$1" "sport = :$2") ]]
}

_boxes=0
_spawned=()
_BOX_GROUP=30
