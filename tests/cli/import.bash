# Helpers for the tests of `import`.

setup() {
    # shellcheck disable=SC2034
    SAMPLES=$REPO/tests/fixtures/import
    cd "$BATS_TEST_TMPDIR" || return
}

# imports OPTION... -- RULE...: standard input becomes exactly those rules.
imports() {
    local options=()
    while [[ $1 != -- ]]; do
        options+=("$1")
        shift
    done
    run_egressctl import "${options[@]}"
    echo "$output" >imported.policy
    assert_equal "$(sed '/^#/d; /^$/d' imported.policy)" "$(printf '%s\n' "${@:2}")"
}

# manifest API KIND NAME SPEC
manifest() {
    printf -- '---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}\n' "$@"
}

kubernetes() {
    manifest networking.k8s.io/v1 NetworkPolicy "$@"
}

cilium() {
    manifest cilium.io/v2 CiliumNetworkPolicy "$@"
}

# refused MESSAGE OPTION...
refused() {
    run_egressctl 2 import "${@:2}"
    assert_output ''
    assert_stderr --partial "$1"
}

# The last import allows, or denies, each of these destinations.
allows() {
    local destination
    for destination; do
        run_egressctl explain imported.policy "$destination"
    done
}

denies() {
    local destination
    for destination; do
        run_egressctl 1 explain imported.policy "$destination"
    done
}
