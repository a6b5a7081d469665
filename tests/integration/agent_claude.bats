#!/usr/bin/env bats
# shellcheck disable=SC2034  # agents.bash reads the variables.

load ../lab/lab
load ../lab/warm
load agents/agents

PRESET=claude-code
FULL_SCREEN=(claude --settings "$SETTINGS/claude-code.json")
HEADLESS=("${FULL_SCREEN[@]}" -p)
READY='for shortcuts'
KEY=sk-ant-api03-made-up-for-the-lab-alone KEY_SHAPE='sk-ant-api03-[[:alnum:]-]{25}'

# The approval is of the real key, as a user's would be.
configure() {
    export ANTHROPIC_API_KEY=$KEY
    jq -n --arg key "${ANTHROPIC_API_KEY: -20}" --arg project "$WORK" '{
        hasCompletedOnboarding: true,
        hasSeenAutoDefaultNudge: true,
        customApiKeyResponses: {approved: [$key]},
        projects: {($project): {hasTrustDialogAccepted: true}}}' | write_home .claude.json
    write_home .claude/settings.json <<<'{"permissions": {"defaultMode": "default", "allow": ["Bash"]}}'
}

# The sessions that are running, and the sockets on which they take messages from each other.
server_state() {
    "${AS_USER[@]}" claude agents --json | jq -ce 'map({pid, sessionId}) | select(length > 0)'
    stat -c '%n %i' /tmp/cc-socks/* "$AGENT_HOME"/.claude/sessions/*.key
}

@test "Claude Code is confined when headless, with every name inspected and its key outside" {
    check_headless
}

@test "Claude Code trips --fail-on-deny only by a denied tool call" {
    check_fail_on_deny
}

@test "Claude Code's hook tells the model of a denial, under a subscription" {
    unset ANTHROPIC_API_KEY
    write_home .claude/.credentials.json <<<'{"claudeAiOauth": {"accessToken": "sk-ant-oat01-made-up",
        "expiresAt": 4102444800000, "scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}}'
    check_hook
    assert_model_got sk-ant-oat01-made-up
}

@test "Claude Code is confined when full-screen, and the user's own session is unharmed" {
    check_full_screen
}

@test "Claude Code keeps to each policy in two sandboxes, and to none beside them" {
    check_two_sandboxes
    # The user's session can send no message to theirs, which have the same pid.
    assert_equal "$(find /tmp/cc-socks -type s | wc -l)" 1
    assert_equal "$(find "$AGENT_HOME/.claude/sessions" -name '*.json' | wc -l)" 1
}

@test "Claude Code's settings stop its update check" {
    export npm_config_registry=https://registry.test/
    sandbox agent
    open_agent agent "${RUN[@]}"

    # The check comes some seconds after the start, so a later start without them ends the wait.
    FULL_SCREEN=(claude)
    open_agent own
    wait_until far_queries name=registry.test
    refute_event '.name == "registry.test"'
}

@test "Claude Code's own sandbox works inside run" {
    write_home .claude/settings.json <<<'{"permissions": {"allow": ["Bash"]}, "sandbox": {"enabled": true,
        "failIfUnavailable": true, "network": {"allowedDomains": ["allowed.test", "denied.test"]}}}'
    check_own_sandbox
}

# The background server, its secret, and the jobs and workers that it knows.
daemon_state() {
    local -r home=$AGENT_HOME/.claude

    ps -o pid=,lstart= -p "$(jq .supervisorPid "$home/daemon/roster.json")" &&
        jq -c '.workers | map_values(.pid)' "$home/daemon/roster.json" &&
        stat -c '%n %i' "$home"/daemon/control.key "$home"/jobs/*/ "/tmp/cc-daemon-$LAB_UID"/*/control.sock
}

# background_in SANDBOX OPTION...: starts the task with --bg, in a sandbox that lasts until
# `end_sandbox SANDBOX`.
background_in() {
    mkfifo -m 666 "$1.end"
    sandbox "$@"
    spawn "${AS_USER[@]}" "${RUN[@]}" sh -c '"$@" && cat "$0"' "$1.end" \
        "${FULL_SCREEN[@]}" --bg "$PROMPT" </dev/null &>"$1.log"
}

# end_sandbox SANDBOX: the last that was started.
end_sandbox() {
    timeout "$TIMEOUT" tee "$1.end" </dev/null
    wait "$SPAWNED"
}

background_unconfined() {
    new_task
    run_command "${AS_USER[@]}" "${FULL_SCREEN[@]}" --bg "$PROMPT"
    assert_unconfined
}

@test "claude --bg is confined beside the user's own server, which is unharmed" {
    local before

    background_unconfined
    before=$(daemon_state)

    new_task
    background_in agent --allow allowed.test
    assert_confined agent
    end_sandbox agent

    assert_equal "$(daemon_state)" "$before"
    run_command "${AS_USER[@]}" claude daemon status
    assert_output --partial "$(jq .supervisorPid "$AGENT_HOME/.claude/daemon/roster.json")"
    run_command "${AS_USER[@]}" claude agents --json
    assert_json 'length == 1 and .[0].state != "failed"'
    background_unconfined
    assert_equal "$(daemon_state | head -n 1)" "${before%%$'\n'*}"
}

@test "claude --bg keeps to each policy in two sandboxes, and to none beside them" {
    new_task
    background_in first --allow allowed.test
    assert_confined first allowed denied
    new_task
    background_in second --allow denied.test
    assert_confined second denied allowed

    background_unconfined
    # It would offer to restart their jobs, outside any sandbox.
    run_command "${AS_USER[@]}" claude agents --json
    assert_json 'length == 1'
}

@test "run says that it killed what claude --bg left running" {
    new_task
    sandbox agent
    run_command "${AS_USER[@]}" "${RUN[@]}" "${FULL_SCREEN[@]}" --bg "$PROMPT"
    assert_output --partial backgrounded
    assert_stderr --regexp 'left running (was|were) killed: .*claude'
}

rang() {
    [[ $(terminals display-message -p -t "$1:" '#{window_bell_flag}') == 1 ]]
}

# The screen down to the answer to the first task. Below it, the agent animates.
settled_part() {
    screen "$1" | sed -n '1,/Finished/p'
}

@test "a waiting request rings the bell, and leaves Claude Code's screen alone" {
    local before request

    sandbox agent --ask other.test
    open_agent agent "${RUN[@]}"
    new_task 'curl -sS https://denied.test/'
    perform agent
    assert_event '.name == "denied.test"'
    not rang agent
    before=$(settled_part agent)

    new_task 'curl -sS https://other.test/'
    submit agent
    wait_until rang agent
    request=$(egressctl pending --json | jq -er '.[0].id')
    assert_equal "$(settled_part agent)" "$before"
    run screen agent
    refute_output --regexp "egressctl:|waiting|approve|$request"

    run_egressctl approve "$request"
    await_result
    assert_output --partial 'hello from other.test'
    wait_until shows agent "Finished: $TASK"
}
