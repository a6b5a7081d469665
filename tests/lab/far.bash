# shellcheck shell=bash
# What the far side serves, and what it saw. A PATTERN is for `grep -Ew`.

# dns_record NAME TYPE DATA [TTL]: adds a record. The first one for a name hides its defaults.
dns_record() {
    echo "$1 ${4:-60} $2 $3" >>"$LAB/far/zone"
}

# dns_mode NAME|@SERVER normal|silent|servfail|refused|truncate|twice|rotate|unfollowed
dns_mode() {
    echo "$1 $2" >>"$LAB/far/zone"
}

# dns_remove NAME: drops the test's records and mode for NAME.
dns_remove() {
    awk -v name="$1" '$1 != name' "$LAB/far/zone" >"$LAB/far/zone.new"
    mv "$LAB/far/zone.new" "$LAB/far/zone"
}

# spawn_dns ADDRESS [PORT]: one more server, on the host, with the same records and log.
spawn_dns() {
    spawn python3 "$REPO/tests/lab/farside/nameserver.py" "$LAB/far" "$1" "${2:-53}"
    wait_until _has_listener "$SPAWNED"
}

_has_listener() {
    [[ $(ss --listening --tcp --numeric --processes) == *"pid=$1,"* ]]
}

# serve_file HOST/PATH: the web servers answer that URL with standard input.
serve_file() {
    install -D -m 644 /dev/stdin "$LAB/www/$1"
}

_ask_witness() {
    local -r token=$BASHPID.$EPOCHREALTIME
    local reply=

    echo "$1 $token" >"$LAB/far/request"
    until [[ $reply == "$token" ]]; do
        read -r -t "$TIMEOUT" reply <"$LAB/far/reply" || return
    done
}

# Empties the three logs below.
far_forget() {
    _ask_witness forget
    : >"$LAB/far/queries"
    : >"$LAB/far/requests"
}

# far_packets [PATTERN]: src=A sport=N proto=tcp dst=A dport=N syn length=N
# A capture that missed packets matches every pattern.
far_packets() {
    _ask_witness sync || return 2
    grep -Ew -e "${1:-.+}" -e '^missed' "$LAB/far/packets"
}

# far_queries [PATTERN]: name=N type=T via=udp server=A src=A sport=N hex=MESSAGE
far_queries() {
    grep -Ew -e "${1:-.+}" "$LAB/far/queries"
}

# far_requests [PATTERN]: method=M host=H path=P server=A src=A body=BYTES
far_requests() {
    grep -Ew -e "${1:-.+}" "$LAB/far/requests"
}

assert_far_received() {
    far_packets "$@" >/dev/null || fail "the far side received no packet${1:+ like: $1}"
}

# refute_far_received [PATTERN]: certain for all that was sent before the call.
refute_far_received() {
    local packets result=0

    packets=$(far_packets "$@") || result=$?
    ((result == 1)) || fail "the far side received:"$'\n'"${packets:-(no word from the witness)}"
}
