#!/usr/bin/env bats

load ../lab/lab

@test "reload keeps --secret, and alone it replaces only its like" {
    make_cgroup job
    echo made-up-value >value
    run_egressctl attach --cgroup "$CGROUP" --name job --allow '*.test' --inspect denied.test \
        --secret 'KEY for allowed.test' --secret-from "KEY=file:$WORK/value"
    run_egressctl reload job --inspect other.test
    refute_output --partial secret
    run_egressctl reload job --secret 'KEY for other.test'
    assert_equal "$(grep '^ *[-+] ' <<<"$output" | xargs)" '- secret KEY for allowed.test + secret KEY for other.test'
}
