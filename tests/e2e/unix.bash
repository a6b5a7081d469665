# shellcheck shell=bash
# Stand-ins for services outside the sandbox. Each is its own witness.

declare -gA _witnesses=() _types=()

# serve NAME [TYPE [PREFIX...]]: a socket at a path or at @NAME. It is the test user's, but in /run.
serve() {
    local -r log=$BATS_TEST_TMPDIR/witness-$((++_served))
    local owner=as_user

    if [[ ${1%/*} == /run ]]; then
        owner='env'
    elif [[ $1 == /* ]]; then
        install -d -o "$LAB_USER" "${1%/*}"
    fi
    spawn "${@:3}" "$owner" unixpeer serve "${2:-stream}" "$1" >"$log"
    wait_until grep -q ready "$log"
    _witnesses[$1]=$log _types[$1]=${2:-stream}
}

# assert_reached COUNT NAME [WAY]: it has had COUNT visits. One more, by WAY if NAME no longer leads
# there, shows that the witness has seen all that came before.
assert_reached() {
    local -r log=${_witnesses[$2]}

    unixpeer send "${_types[$2]}" "${3:-$2}" >/dev/null
    wait_until _has_visits "$log" $(($1 + 1))
    assert_equal "$2: $(grep -c reached "$log")" "$2: $(($1 + 1))"
}

_has_visits() {
    (($(grep -c reached "$1") >= $2))
}

# assert_refused SOCKET: an event names it.
assert_refused() {
    assert_event ".verdict == \"deny\" and .reason == \"unix-socket\" and .socket == \"$1\""
}

# kernel_is_at_least VERSION
kernel_is_at_least() {
    printf '%s\n' "$1" "$(uname -r)" | sort --check=quiet --version-sort
}

_served=0
