#!/usr/bin/env bats
# shellcheck disable=SC2034  # agents.bash reads the variables.

load ../lab/lab
load ../lab/warm
load agents/agents

PRESET=gemini-cli
FULL_SCREEN=(gemini --yolo)
HEADLESS=(gemini --yolo -p)
READY='Type your message'
KEY=AIza-made-up-for-the-lab-alone KEY_SHAPE='AIza[[:alnum:]-]{26}'

configure() {
    export GEMINI_API_KEY=$KEY
    export GEMINI_CLI_SYSTEM_DEFAULTS_PATH=$SETTINGS/gemini-cli.json
    # With no model named, it would first ask one to choose.
    write_home .gemini/settings.json \
        <<<'{"security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "gemini-2.5-pro"}}'
    write_home .gemini/trustedFolders.json <<<"{\"$WORK\": \"TRUST_FOLDER\"}"
}

# It has no server, so these are the session's own processes.
server_state() {
    pgrep --cgroup /test/user --full bin/gemini
}

@test "Gemini CLI is confined when headless, with every name inspected and its key outside" {
    check_headless
}

@test "Gemini CLI trips --fail-on-deny only by a denied tool call" {
    check_fail_on_deny
}

@test "Gemini CLI's hook tells the model of a denial" {
    check_hook
}

@test "Gemini CLI is confined when full-screen, and the user's own session is unharmed" {
    check_full_screen
}

@test "Gemini CLI keeps to each policy in two sandboxes, and to none beside them" {
    check_two_sandboxes
}
