# shellcheck shell=bash disable=SC2154  # Shares variables with the lab and the tests.
# For tests of the relay of an attached cgroup, named job.

load ../e2e/controls

# attach_inspected LINE... [-- OPTION...]: ca.pem then has its authority, and the lab's.
attach_inspected() {
    attach_policy "$@"
    trust_job
}

trust_job() {
    timeout "$TIMEOUT" egressctl ca job >ca.pem 3>&-
    cat /etc/ssl/certs/ca-certificates.crt >>ca.pem
}

# answers STATUS CURL-ARGUMENT...: the body is then in the file `body`.
answers() {
    job 0 curl -sS --cacert ca.pem -o body -w '%{http_code}' "${@:2}"
    assert_output "$1"
}

is_served() {
    in_cgroup job curl -sf --cacert ca.pem -o /dev/null "$@"
}

# hold ORIGIN: leaves a reply open, with its client in $SPAWNED.
hold() {
    : >held
    spawn in_cgroup job curl -sN --cacert ca.pem -o held "$1/play/hold"
    wait_until grep -q begun held
}

relay_pid() {
    egressctl status job --json 3>&- | jq -e .relay.pid
}
