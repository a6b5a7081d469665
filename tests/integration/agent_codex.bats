#!/usr/bin/env bats
# shellcheck disable=SC2034  # agents.bash reads the variables.

load ../lab/lab
load ../lab/warm
load agents/agents

PRESET=codex
FULL_SCREEN=(codex --sandbox danger-full-access)
HEADLESS=(codex exec --sandbox danger-full-access)
READY='for shortcuts'

configure() {
    printf '[projects."%s"]\ntrust_level = "trusted"\n' "$WORK" | write_home .codex/config.toml
    "${AS_USER[@]}" codex login --with-api-key <<<sk-made-up-for-the-lab-alone
    install -D -m 644 "$SETTINGS/codex.json" /etc/codex/hooks.json
}

# The background server, with its pid, lock and socket files.
server_state() {
    local -r files=("$AGENT_HOME"/.codex/app-server-*/*.{pid,lock,sock} "/tmp/codex-daemon-$LAB_UID"/*)

    ps -o pid=,lstart= -p "$(jq .pid "$AGENT_HOME/.codex/app-server-daemon/daemon.pid")" &&
        stat -c '%n %i %y' "${files[@]}"
}

@test "Codex is confined when headless" {
    check_headless
}

@test "Codex trips --fail-on-deny only by a denied tool call" {
    check_fail_on_deny
}

@test "Codex's hook tells the model of a denial" {
    check_hook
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
    new_nested_task
    headless
    assert_unconfined

    new_nested_task
    sandbox agent --allow allowed.test
    headless "${RUN[@]}"
    assert_nested agent
}
