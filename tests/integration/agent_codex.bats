#!/usr/bin/env bats
# shellcheck disable=SC2034  # agents.bash reads the variables.

load ../lab/lab
load ../lab/warm
load agents/agents

PRESET=codex
FULL_SCREEN=(codex --sandbox danger-full-access)
HEADLESS=(codex exec --sandbox danger-full-access)
READY='for shortcuts'
KEY=sk-proj-made-up-for-the-lab-alone KEY_SHAPE='sk-proj-[[:alnum:]-]{25}'

configure() {
    export OPENAI_API_KEY=$KEY
    printf '[projects."%s"]\ntrust_level = "trusted"\n' "$WORK" | write_home .codex/config.toml
    "${AS_USER[@]}" codex login --with-api-key <<<"$KEY"
    install -D -m 644 "$SETTINGS/codex.json" /etc/codex/hooks.json
}

# The background server, with its pid, lock and socket files.
server_state() {
    local -r files=("$AGENT_HOME"/.codex/app-server-*/*.{pid,lock,sock} "/tmp/codex-daemon-$LAB_UID"/*)

    ps -o pid=,lstart= -p "$(jq .pid "$AGENT_HOME/.codex/app-server-daemon/daemon.pid")" &&
        stat -c '%n %i %y' "${files[@]}"
}

@test "Codex is confined when headless, with every name inspected and its key outside" {
    check_headless
}

@test "Codex trips --fail-on-deny only by a denied tool call, with CODEX_API_KEY" {
    export CODEX_API_KEY=sk-another-made-up-key
    check_fail_on_deny
    assert_model_got "$CODEX_API_KEY"
}

@test "Codex's hook tells the model of a denial, with a stored key alone" {
    unset OPENAI_API_KEY
    check_hook
    assert_model_got "$KEY"
}

@test "Codex is confined when full-screen, and the user's own session is unharmed" {
    check_full_screen
}

@test "Codex keeps to each policy in two sandboxes, and to none beside them" {
    check_two_sandboxes
}

@test "Codex's own sandbox works inside run" {
    printf '[sandbox_workspace_write]\nnetwork_access = true\n' >>"$AGENT_HOME/.codex/config.toml"
    HEADLESS=(codex exec --sandbox workspace-write)
    check_own_sandbox
}

# queue THREAD [PREFIX...]: leaves the task in a database, which the thread's server polls.
queue() {
    run_command "${AS_USER[@]}" "${@:2}" codex queue --thread "$1" --message "$PROMPT"
}

@test "the user's own server does not take a task that Codex queues in a sandbox" {
    local thread queued

    open_agent own
    new_task
    perform own
    thread=$(jq -r 'select(.type == "session_meta").payload.id' "$AGENT_HOME"/.codex/sessions/*/*/*/*)

    new_task 'curl -sS https://other.test/'
    queued=$TASK
    sandbox agent
    queue "$thread" "${RUN[@]}"

    # A queue is served in order, so this is the control and also ends the wait.
    new_task
    queue "$thread"
    assert_unconfined
    TASK=$queued not tool_call .command
    not far_queries name=other.test
}
