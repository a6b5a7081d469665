# shellcheck shell=bash disable=SC2154  # bats' `run` sets status and output.
# The API with no client's own checks. Each file's replies are checked against its description.

# api STATUS METHOD PATH [BODY [PREFIX...]]: sets $output. PATH follows /v1/; BODY may be @FILE.
api() {
    local -r body=${4:-}
    local answer

    run_command "${@:5}" curl -sS --unix-socket "$EGRESSCTL_DIR/api.sock" -X "$2" \
        ${body:+--data-binary "$body"} -w '%{stderr}%{http_code}\t%{content_type}' \
        "http://localhost/v1/$3"
    answer=${stderr%%$'\t'*}
    [[ $answer == "$1" ]] || fail "expected status $1, got $answer" || return
    [[ $answer == 2* ]] || set -- "${@:1:3}"
    _keep_reply "$2" "/v1/$3" "$answer" "${stderr#*$'\t'}" "${4:-}"
}

_keep_reply() {
    printf '%s\t' "${@//$'\n'/ }" >>"$LAB/replies"
    echo "${output//$'\n'/ }" >>"$LAB/replies"
}

# Called by run_egressctl, with its arguments.
keep_json_output() {
    [[ ${1:-} =~ ^(list|status|detach|grant|revoke|renew|lockdown|unlock|pending|approve|reject)$ &&
        " $* " == *' --json '* && " $* " != *' --follow '* ]] || return 0
    _keep_reply command "$1" "$status" '' ''
}

# check_replies [--all]
# shellcheck disable=SC2120
check_replies() {
    /usr/bin/python3 "$REPO/tests/lab/check_api.py" "$REPO/userspace/api/openapi.json" "$@" \
        <"$LAB/replies"
}
