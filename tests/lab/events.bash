# shellcheck shell=bash
# Assertions on the audit trail. A FILTER is a jq condition on one event.

# events [FILTER]: prints the matching events, and fails if there are none.
events() {
    local found

    [[ -e $EGRESSCTL_DIR/events.jsonl ]] || return
    # An event without the filter's fields, or a last line half written, hides no match.
    found=$(jq -c "select((${1:-true})?)" "$EGRESSCTL_DIR/events.jsonl") || true
    [[ $found ]] && echo "$found"
}

# assert_event FILTER: waits for such an event.
assert_event() {
    wait_until events "$1"
}

# refute_event FILTER: none so far. First wait for an event that would come after it.
refute_event() {
    jq -n "if false then ($1) else empty end" || return
    not events "$1" || fail "unexpected event: $1"
}

# check_events: fails unless each line of standard input fits the published schema.
check_events() {
    /usr/bin/python3 "$REPO/tests/lab/check_events.py" "$REPO/docs/events.schema.json"
}

# assert_blocked FILTER [--far PATTERN] [--box NAME | --cgroup NAME] [OPTION...] -- COMMAND...
# 1. With no sandbox, COMMAND succeeds, and the far side receives packets like PATTERN.
# 2. In a sandbox with those OPTIONs, the far side receives none.
# 3. That sandbox has a denial that matches FILTER.
# The sandbox is `run`, as the test user; or `attach`, as root, to an existing box or cgroup.
# Leaves the second run's $status, $output and $stderr.
assert_blocked() {
    local -r filter=$1 name=blocked-$((++_blocked))
    local pattern='' options=(--name "$name") target=() place=(as_user)

    shift
    while [[ $1 != -- ]]; do
        case $1 in
        --far) pattern=$2 && shift ;;
        --cgroup) place=(in_cgroup "$2") target=(--cgroup "/sys/fs/cgroup/test/$2") && shift ;;
        --box)
            place=(in_box "$2")
            target=(--cgroup "/sys/fs/cgroup/test/$2" --netns "$LAB/netns/box-$2")
            shift
            ;;
        *) options+=("$1") ;;
        esac
        shift || return
    done
    shift

    far_forget
    run_command "${place[@]}" "$@"
    assert_far_received "$pattern"

    if ((${#target[@]})); then
        run_egressctl attach "${target[@]}" "${options[@]}"
        far_forget
        run_command '?' "${place[@]}" "$@"
    else
        far_forget
        run_egressctl '?' run --user "$LAB_USER" "${options[@]}" -- "$@"
    fi
    refute_far_received "$pattern"
    assert_event ".sandbox == \"$name\" and .verdict == \"deny\" and ($filter)"
    ((${#target[@]} == 0)) || timeout "$TIMEOUT" egressctl detach "$name" 3>&-
}

_blocked=0
