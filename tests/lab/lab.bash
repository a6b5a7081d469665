# shellcheck shell=bash
# What an end-to-end test loads. A file with its own setup or teardown calls lab_setup or
# lab_teardown from it.

if [[ ! -p /run/lab/far/request ]]; then
    echo "This file needs a lab: sudo tests/run $BATS_TEST_FILENAME" >&2
    exit 1
fi

# shellcheck source=tests/lab/addresses.bash
source "$REPO/tests/lab/addresses.bash"
# shellcheck source=tests/lab/common.bash
source "$REPO/tests/lab/common.bash"
# shellcheck source=tests/lab/places.bash
source "$REPO/tests/lab/places.bash"
# shellcheck source=tests/lab/far.bash
source "$REPO/tests/lab/far.bash"
# shellcheck source=tests/lab/events.bash
source "$REPO/tests/lab/events.bash"
# shellcheck source=tests/lab/api.bash
source "$REPO/tests/lab/api.bash"

setup() {
    lab_setup
}

teardown() {
    lab_teardown
}

teardown_file() {
    lab_teardown_file
}

# Checks all the events and replies of the file's tests at once, since starting Python for each would
# be slow.
lab_teardown_file() {
    [[ ! -s $LAB/logged ]] || check_events <"$LAB/logged" || return
    [[ ! -s $LAB/replies ]] || check_replies
}

# Saves the events so far for that check.
lab_keep_events() {
    gzip -cdf "$EGRESSCTL_DIR"/events.jsonl* >>"$LAB/logged" 2>/dev/null || true
}

lab_setup() {
    export EGRESSCTL_DIR=/run/egressctl-$BASHPID
    WORK=/tmp/work-$BASHPID
    mkdir -m 777 "$WORK"
    cd "$WORK" || return
    echo "nameserver $DNS4" >/etc/resolv.conf
    printf '127.0.0.1 localhost lab\n::1 localhost\n' >/etc/hosts
    : >"$LAB/far/zone"
    far_forget
    [[ ! -v _KEPT_PINS ]] || _lend_pins
    _residents=" $(</sys/fs/cgroup/lab/cgroup.procs) "
}

_lend_pins() {
    [[ -d $_KEPT_PINS ]] || mount -n --mkdir -t bpf -o mode=700 lab "$_KEPT_PINS"
    mount -n --mkdir=755 --bind "$_KEPT_PINS" "$EGRESSCTL_DIR/pins"
}

daemon_pid() {
    cat "$EGRESSCTL_DIR/daemon.pid"
}

# Fails if the daemon has none, as in the foreground.
supervisor_pid() {
    local -r parent=$(ps -o ppid= -p "$(daemon_pid)")

    [[ $(ps -o args= -p $((parent))) == 'egressctl supervisor' ]] && echo $((parent))
}

# Afterwards a killed daemon stays dead.
kill_supervisor() {
    local pid

    pid=$(supervisor_pid) || return 0
    kill -KILL "$pid"
}

# Fails the test if it left a process, a cgroup or a sanitizer report, and removes them anyway.
lab_teardown() {
    local result=0

    # bats records a stack trace before every command, which would be most of the time here.
    trap - DEBUG
    cd /
    _end_spawned
    if [[ -e $EGRESSCTL_DIR/daemon.pid || -e $EGRESSCTL_DIR/state ]]; then
        timeout "$TIMEOUT" egressctl detach --all >/dev/null 3>&- || result=1
        timeout "$TIMEOUT" egressctl daemon --stop >/dev/null 3>&- || result=1
    fi
    _remove_cgroup /sys/fs/cgroup/test
    if ! TIMEOUT=$((TIMEOUT / 4)) wait_until _nothing_is_left; then
        result=1
        _remove_leftovers
    fi
    _show_logs || result=1
    lab_keep_events
    _reset_host
    if [[ -v _KEPT_PINS && (-z ${BATS_TEST_COMPLETED:-} || $result != 0) ]]; then
        umount --lazy "$_KEPT_PINS" && rmdir "$_KEPT_PINS"
    fi
    return "$result"
}

_end_spawned() {
    local pid

    for pid in "${_spawned[@]}"; do
        # It may have ended so long ago that a process outside this lab has its id.
        ! grep -qs '^0::/\.\.' "/proc/$pid/cgroup" || continue
        kill -TERM -- "-$pid" 2>/dev/null || kill -TERM "$pid" 2>/dev/null || continue
        kill -CONT -- "-$pid" 2>/dev/null || true
        TIMEOUT=$((TIMEOUT / 4)) wait_until not is_running "$pid" || true
        kill -KILL -- "-$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null || true
    done
    _spawned=()
}

# One kill can miss a child that is being forked.
_kill_cgroup() {
    echo 1 >"$1/cgroup.kill" && grep -q 'populated 0' "$1/cgroup.events"
}

_remove_cgroup() {
    [[ -d $1 ]] || return 0
    wait_until _kill_cgroup "$1"
    # A daemon may be removing the same directories.
    find "$1" -depth -type d -delete 2>/dev/null || [[ ! -d $1 ]]
}

# Starts no process, since it would count it. egressctl's own empty parent cgroup may stay.
_nothing_is_left() {
    local path pid

    _left_cgroups=() _left_pids=()
    for path in /sys/fs/cgroup/{,*/}*/; do
        case $path in
        /sys/fs/cgroup/lab/ | /sys/fs/cgroup/egressctl/ | /sys/fs/cgroup/egressctl.slice/)
            while read -r pid; do
                [[ " $BASHPID$_residents" == *[[:space:]]${pid}[[:space:]]* ]] || _left_pids+=("$pid")
            done <"$path/cgroup.procs"
            ;;
        *) [[ ! -d $path ]] || _left_cgroups+=("$path") ;;
        esac
    done
    while read -r pid; do
        _left_pids+=("$pid")
    done </sys/fs/cgroup/cgroup.procs
    ((${#_left_cgroups[@]} + ${#_left_pids[@]} == 0))
}

_remove_leftovers() {
    local path pid

    for pid in "${_left_pids[@]}"; do
        echo "left behind: process $(ps -o pid=,args= -p "$pid")"
        kill -KILL "$pid" || true
    done
    for path in "${_left_cgroups[@]}"; do
        echo "left behind: cgroup $path"
        _remove_cgroup "$path"
    done
}

# bats shows this only for a test that failed. Fails if a sanitizer wrote a report.
_show_logs() {
    local path reports=("$LAB"/sanitizer/*)

    if [[ -z ${BATS_TEST_COMPLETED:-} ]]; then
        for path in "$EGRESSCTL_DIR"/{daemon.log,events.jsonl} "$LAB/far/errors"; do
            [[ ! -s $path ]] || tail --verbose --lines=15 "$path"
        done
    fi
    [[ -e ${reports[0]} ]] || return 0
    tail --verbose --lines=+1 "${reports[@]}"
    rm "${reports[@]}"
    return 1
}

_reset_host() {
    local mounts

    ((_boxes == 0)) || ip link delete group "$_BOX_GROUP" 2>/dev/null || true
    mapfile -t mounts < <(grep -oP "^\S+ \K($EGRESSCTL_DIR\b|$WORK/|$LAB/netns/box-)\S*" \
        /proc/self/mounts | tac)
    ((${#mounts[@]} == 0)) || umount --lazy "${mounts[@]}"
    rm -rf "$EGRESSCTL_DIR" "$WORK" "$LAB"/netns/box-* "$LAB"/www/*
    nft flush ruleset
}
