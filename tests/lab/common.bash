# shellcheck shell=bash disable=SC2154  # bats' `run` sets status, output and stderr.
# Helpers that need no root and no lab.

bats_require_minimum_version 1.8.0

# The libraries' own loaders start a process for each file, which is most of a short test's time.
for _library in /usr/lib/bats/bats-{support,assert}/src/*.bash; do
    # shellcheck source=/dev/null
    source "$_library"
done

: "${REPO:=$(realpath "${BASH_SOURCE[0]%/*}/../..")}"
: "${BUILD:=$REPO/build}"
[[ $BUILD == /* ]] || BUILD=$REPO/$BUILD
PATH=$PATH:$BUILD
[[ -x /run/lab/bin/egressctl ]] || PATH=$BUILD:$PATH

# Seconds that one command or one wait may take.
TIMEOUT=$((20 * ${LAB_SLOWDOWN:-1}))

# run_command [STATUS | '!' | '?'] COMMAND...
# Like bats' `run`, with a time-out, $stderr apart from $output, and an expected status: 0 unless
# given, '!' for any failure, '?' for anything. COMMAND is a program, not a function.
run_command() {
    local expected=0 -

    # bats records a stack trace before every command, which inside `run` costs more than most do.
    set +T
    if [[ $1 =~ ^([0-9]+|[!?])$ ]]; then
        expected=$1
        shift
    fi
    run --separate-stderr timeout --foreground --kill-after=5 "$TIMEOUT" "$@" 3>&-
    printf '$ %s\n%s[status %d]\n' "$*" "${output:+$output$'\n'}${stderr:+$stderr$'\n'}" "$status"

    if ((status == 124)) && [[ $expected != 124 ]]; then
        fail "timed out after $TIMEOUT s"
    elif [[ $expected == '!' ]]; then
        ((status != 0)) || fail "expected a failure"
    elif [[ $expected != '?' ]]; then
        ((status == expected)) || fail "expected status $expected, got $status"
    fi
}

# run_egressctl [STATUS | '!' | '?'] ARGUMENT...
run_egressctl() {
    if [[ ${1:-} =~ ^([0-9]+|[!?])$ ]]; then
        run_command "$1" egressctl "${@:2}" || return
        shift
    else
        run_command egressctl "$@" || return
    fi
    ! declare -F keep_json_output >/dev/null || keep_json_output "$@"
}

# assert_stderr and refute_stderr take the options of assert_output.
assert_stderr() {
    output=$stderr assert_output "$@"
}

refute_stderr() {
    output=$stderr refute_output "$@"
}

# assert_json FILTER: the jq FILTER is true of $output.
assert_json() {
    if [[ -z $output ]] || ! jq -e "$1" <<<"$output" >/dev/null; then
        fail "not true of the output: $1"
    fi
}

# wait_until COMMAND...: repeats COMMAND, which may be a function, until it succeeds.
wait_until() {
    local -r deadline=$((SECONDS + TIMEOUT))
    until "$@"; do
        if ((SECONDS > deadline)); then
            fail "still false after $TIMEOUT s: $*"
            return
        fi
        sleep 0.01
    done
}

# not COMMAND...: unlike `!`, fails a test, and works after wait_until.
not() {
    ! "$@"
}

is_running() {
    local stat
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null && [[ ${stat##*) } != Z* ]]
}
