#!/usr/bin/env bats
# A policy file that a workload could have written never widens anything unseen.
# shellcheck disable=SC2016,SC2154  # Quoted scripts are for the sandbox; bats sets $stderr.

load ../lab/lab
load ../lab/warm
load run.bash

FETCH=(curl -sS https://denied.test/)

setup() {
    lab_setup
    install -d -o "$LAB_USER" rules
    as_user sh -c 'cd rules; echo "allow *.test" >wide.policy; echo "deny denied.test" >team.policy
        printf "allow allowed.test\nallow other.test\n" >agent.policy
        printf "include wide.policy\ninclude team.policy\n" >both.policy'
}

# assert_held POLICY LINE: the next run shows LINE and does not start, until it is given --yes.
assert_held() {
    far_forget
    run_command 125 "${BY_USER[@]}" --policy "$1" -- "${FETCH[@]}"
    assert_stderr --partial $'changed while a sandbox could write it, and now allows more:\n'
    assert_stderr --partial "$2"
    assert_stderr --partial 'pass --yes'
    refute_far_received
    run_command "${BY_USER[@]}" --policy "$1" --yes -- "${FETCH[@]}"
    assert_stderr --partial "$2"
    assert_far_received
    run_command "${BY_USER[@]}" --policy "$1" -- "${FETCH[@]}"
    assert_stderr ''
}

@test "reload holds back what the workload added after the operator's edit" {
    start_script 'ready; await edited; echo "allow denied.test" >>rules/agent.policy; : >added
        await go; curl -sS https://denied.test/' "${BY_USER[@]}" --name job --policy rules/agent.policy
    as_user sed -i /other/d rules/agent.policy
    run_egressctl reload job
    assert_output --partial '- allow other.test'
    : >edited
    wait_until test -e added
    run_egressctl 1 reload job
    assert_stderr --partial '+ allow denied.test tcp 443'
    assert_stderr --partial 'job keeps its policy'
    : >go
    assert_ends 6
    refute_far_received "dst=$DENIED4"
    assert_event '.verdict == "deny" and .name == "denied.test"'
}

@test "reload --yes takes it, and undoing the operator's tightening is a widening too" {
    start_script 'ready; await go; curl -sS https://other.test/' "${BY_ROOT[@]}" --name job \
        --policy rules/agent.policy
    cp rules/agent.policy first
    echo 'allow allowed.test' >rules/agent.policy
    run_egressctl reload job
    cat first >rules/agent.policy
    run_egressctl 1 reload job
    run_egressctl reload job --yes
    : >go
    assert_ends 0
}

@test "the next run is held, under any name for the file, and even after the operator's own edit" {
    run_command "${BY_USER[@]}" --policy rules/agent.policy -- sh -c \
        'echo "allow denied.test" >>rules/agent.policy'
    echo '# reviewed' >>rules/agent.policy
    ln -s rules alias
    run_command 125 "${BY_ROOT[@]}" --policy rules/../rules/agent.policy --allow denied.test -- true
    make_cgroup target
    run_egressctl 1 attach --cgroup "$CGROUP" --policy rules/agent.policy
    assert_stderr --partial '+ allow denied.test'
    assert_held alias/agent.policy '+ allow denied.test tcp 443'
}

@test "so is one whose include was emptied, dropped or pointed elsewhere" {
    local script

    for script in ': >team.policy' 'sed -i /team/d both.policy; rm team.policy' \
        'touch none; ln -sf none team.policy' \
        'cd ..; mv rules old; cp -r old rules; : >rules/team.policy'; do
        as_user sh -c 'cd rules; rm -f team.policy; echo "deny denied.test" >team.policy
            printf "include wide.policy\ninclude team.policy\n" >both.policy'
        run_command "${BY_USER[@]}" --quiet --policy rules/both.policy -- sh -ec "cd rules; $script"
        run_command 125 "${BY_USER[@]}" --policy rules/both.policy -- true
        assert_stderr --partial '- deny denied.test'
    done
}

@test "so is one whose directory the workload renamed under the operator's shell" {
    local script

    cd rules
    for script in 'mv rules one; ln -s one rules' 'mv one two; cp -r two one'; do
        as_user sh -c 'echo "allow allowed.test" >agent.policy'
        run_command "${BY_USER[@]}" --policy agent.policy -- sh -ec \
            "(cd ..; $script); echo 'allow denied.test' >>agent.policy"
        assert_held agent.policy '+ allow denied.test tcp 443'
    done
}

@test "a sandbox with another policy, or one that was killed, counts as a writer too" {
    run_command "${BY_USER[@]}" --policy rules/agent.policy -- true
    start_script 'echo "allow denied.test" >>rules/agent.policy; ready; await go' "${BY_ROOT[@]}"
    kill -KILL "$SPAWNED"
    wait_until no_sandbox_is_left
    assert_held rules/agent.policy '+ allow denied.test tcp 443'
}

@test "an edit that no sandbox could have made is not asked about" {
    local -r widen='echo "allow $1" >>rules/agent.policy'

    run_command "${BY_USER[@]}" --policy rules/agent.policy -- true
    run_command "${BY_USER[@]}" -- true
    sh -c "$widen" sh one.test
    run_command "${BY_USER[@]}" -- true
    run_command "${BY_USER[@]}" --policy rules/agent.policy -- true

    # While another user's sandbox runs.
    chmod 755 .
    spawn egressctl run --user 54321 -- sh -c 'echo ready; exec sleep 987' >out
    wait_until grep -q ready out
    sh -c "$widen" sh denied.test
    run_command "${BY_USER[@]}" --policy rules/agent.policy -- "${FETCH[@]}"
    assert_stderr ''
}

@test "git checkout replaces the file inside a sandbox, and the tree stays clean" {
    as_user sh -ec 'cd rules; git init -qb main; git config user.name t; git config user.email t@test
        git add .; git commit -qm first; git checkout -qb narrow; sed -i /other/d agent.policy
        git commit -qam second; git checkout -q main'
    run_command "${BY_USER[@]}" --policy rules/agent.policy -- sh -ec \
        'cd rules; git checkout -q narrow; git status --short; cat agent.policy'
    assert_output 'allow allowed.test'
    assert_stderr ''
    run_command "${BY_USER[@]}" --policy rules/agent.policy -- true
}

@test "a damaged record fails closed, and says what to do" {
    run_command "${BY_USER[@]}" --policy rules/agent.policy -- true
    truncate -s 20 "$EGRESSCTL_DIR/policy-files/index.json"
    run_command 125 "${BY_USER[@]}" --policy rules/agent.policy -- true
    assert_stderr --partial 'index.json is damaged'
}
