#!/usr/bin/env bats
# Help and bad usage, neither of which needs root or a daemon.

load ../lab/common

setup() {
    export EGRESSCTL_DIR=$BATS_TEST_TMPDIR/instance
}

commands() {
    egressctl --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p'
}

# misuse TEXT COMMAND ARGUMENT...
misuse() {
    run_egressctl 2 "${@:2}"
    assert_output ''
    assert_stderr --partial "$1"
    assert_stderr --partial "egressctl $2 --help"
    assert [ ! -e "$EGRESSCTL_DIR" ]
}

@test "the overview lists the commands, and is an error only when none is named" {
    run commands
    for command in run attach reload detach list status check explain events daemon doctor; do
        assert_line "$command"
    done
    run_egressctl 2
    assert_output ''
    assert_stderr --partial 'Usage: egressctl COMMAND'
    run_egressctl 2 atach
    assert_stderr --partial "unknown command 'atach'"
    run_egressctl --version
    assert_output --regexp '^egressctl [0-9]'
    run_command 1 sh -c 'egressctl --help >/dev/full'
}

@test "every command has help with an example, and the manual has each of its options" {
    for command in $(commands); do
        run_egressctl "$command" --help
        assert_stderr ''
        assert_line --index 0 --partial "Usage: egressctl $command"
        assert_output --regexp "Examples?:.*egressctl $command"
        assert_equal "$(egressctl help "$command")" "$output"
        while read -r option; do
            grep -qrE -- "$option([^a-z-]|$)" "$REPO/docs" || fail "docs/ lacks $command $option"
        done < <(grep -oP '^  (-., )?\K--[a-z-]+' <<<"$output")
    done
}

@test "bad usage is status 2, says what is wrong, and starts nothing" {
    for command in attach reload detach list status events daemon doctor; do
        misuse 'unknown option --bogus' "$command" --bogus
    done
    misuse 'name a target' attach
    misuse '--cgroup needs a value' attach --cgroup
    misuse 'cannot be empty' attach --cgroup ''
    misuse 'enforce or audit' attach --cgroup job --mode off
    misuse 'KEY=VALUE' attach --cgroup job --label tenant
    misuse 'given twice' attach --cgroup job --label a=1 --label a=2
    misuse 'starts with a letter or digit' attach --cgroup job --name '../a b'
    misuse 'not UTF-8' attach --cgroup job --label $'a=\xff'
    misuse 'takes an address' attach --cgroup job --resolver dns.test
    misuse 'only http:// proxies' attach --cgroup job --proxy socks5://me:sw0rd@proxy.test
    refute_stderr --partial sw0rd
    misuse 'go together' attach --cgroup job --ca-cert "$0"
    misuse 'has no certificate in PEM' attach --cgroup job --upstream-ca "$BATS_TEST_FILENAME"
    misuse 'name a sandbox' ca
    misuse 'name one sandbox' reload
    misuse 'name one sandbox' detach
    misuse 'name one sandbox' detach job --all
    misuse 'name a sandbox' status
    misuse "unexpected argument 'job'" list job
    misuse 'neither a duration' events --since yesterday
}
