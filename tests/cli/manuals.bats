#!/usr/bin/env bats
# Help, the manual pages and the three shells' completions agree.

load ../lab/common
load ../lab/shells

setup() {
    export EGRESSCTL_DIR=$BATS_TEST_TMPDIR/instance
    mkdir -p "$EGRESSCTL_DIR/policies"
    cd "$BATS_TEST_TMPDIR" || return
}

commands() {
    egressctl --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p'
}

# render PAGE: fails on any warning of groff's.
render() {
    "$REPO/packaging/manual" "$BUILD/egressctl" "$1" >page
    run_command groff -man -t -Kutf8 -Tutf8 -P-cbou -rLL=500n -wmac -wsyntax page
    assert_stderr ''
}

@test "each command and option of the help is in egressctl(8), and is completed" {
    render egressctl.8
    assert_equal "$(egressctl complete '')" "$(commands)"
    for command in $(commands); do
        options=$(egressctl "$command" --help | grep -oP '^  (-., )?\K--[a-z-]+' | grep -vxe --help || true)
        section=$(sed -n "/^   $command\$/,/^ \{0,3\}[^ ]/p" <<<"$output")
        [[ $section == *"egressctl $command"* ]] || fail "the manual lacks $command"
        for option in $options; do
            grep -qE -- "^ +(-., )?$option( |$)" <<<"$section" || fail "the manual lacks $command $option"
        done
        assert_equal "$(egressctl complete "$command" -)" "${options:+$options$'\n'}--help"
    done
}

@test "egressctl-policy(5) has the policy's page, with no Markdown left" {
    render egressctl-policy.5
    assert_line --regexp '^ +allow db.corp.example tcp 5432 private$'
    assert_line --regexp '^ +deny DESTINATION \[PORTS\]$'
    refute_output --regexp '`|\]\(|\|---'
}

@test "each shell completes commands, options, modes, presets, installed policies and files" {
    touch "$EGRESSCTL_DIR/policies/pyramid.policy" python.policy
    for shell in bash zsh fish; do
        assert_completes "$shell" 'egressctl doc' doctor
        assert_completes "$shell" 'egressctl run --fa' --fail-on-deny
        assert_completes "$shell" 'egressctl attach --mode ' audit enforce
        assert_completes "$shell" 'egressctl run --quiet --policy py' pypi pyramid python.policy
        assert_completes "$shell" 'egressctl presets py' pypi
    done
    assert_equal "$(ls "$EGRESSCTL_DIR")" policies
}
