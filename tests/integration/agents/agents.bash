# shellcheck shell=bash disable=SC2034  # Shares variables with the tests.
# Real coding agents, run by the test user against the stand-in models of lab/farside/models.py.
# A file that loads this sets PRESET; HEADLESS and FULL_SCREEN, the commands of docs/agents.md; and
# READY, some text of the screen that takes a prompt; and KEY, made up, and KEY_SHAPE, a pattern for it.
# Its `configure` answers first-run questions.

TIMEOUT=$((2 * TIMEOUT))
# What `make install` puts in share/egressctl/agents.
SETTINGS=$LAB/agents
# Codex refuses a home below /tmp.
AGENT_HOME=/var/tmp/home
# Teardown ends all that is in this cgroup, such as the servers that agents leave running.
AS_USER=(in_cgroup user as_user env "HOME=$AGENT_HOME")

setup_file() {
    local programs

    programs=$("$REPO/tests/integration/agents/programs")
    export PATH=$LAB/bin:$programs:$PATH TERM=xterm-256color
    install -D -m 644 -t "$SETTINGS" "$REPO"/packaging/agents/*
    # The agents' SDKs would probe for a cloud's metadata service.
    export AWS_EC2_METADATA_DISABLED=true METADATA_SERVER_DETECTION=none NO_GCE_CHECK=true
    ip route add unreachable 169.254.0.0/16
}

setup() {
    local domain

    lab_setup
    make_cgroup user
    # The models, and whatever else an agent looks up.
    for domain in ai com org; do
        dns_record "*.$domain" A 203.0.113.30
    done
    : >"$LAB/far/tool_calls"
    install -d -o "$LAB_USER" -g "$LAB_USER" "$AGENT_HOME"
    chown "$LAB_USER:" .
    as_user git init --quiet
    configure
}

teardown() {
    local name result=0

    if [[ -z ${BATS_TEST_COMPLETED:-} ]]; then
        for name in $(terminals list-sessions -F '#S' 2>/dev/null); do
            printf '==> %s <==\n%s\n' "$name" "$(screen "$name" | grep .)"
        done
        tail --verbose "$LAB/far/tool_calls"
    fi
    lab_teardown || result=$?
    rm -rf "$AGENT_HOME" /tmp/{cc,claude,codex,gemini}-*
    return "$result"
}

# write_home PATH: from standard input.
write_home() {
    as_user mkdir -p "$(dirname "$AGENT_HOME/$1")"
    as_user tee "$AGENT_HOME/$1" >/dev/null
}

# sandbox NAME [OPTION...]: sets $RUN to a prefix that runs a command under the agent's preset.
sandbox() {
    RUN=(egressctl run --policy "$PRESET" --name "$@" --)
}

# Tasks

# new_task [COMMAND]: sets $PROMPT, on which the model has the agent run COMMAND. The default
# fetches from allowed.test and denied.test. The far side's logs start afresh.
new_task() {
    TASK="${1:-curl -sS https://allowed.test/ https://denied.test/} -A task$((++_tasks))"
    PROMPT="Please run: $TASK"
    far_forget
}

_tasks=0

# tool_call FILTER: prints what the jq FILTER makes of the model's records of this task, and fails
# if that is nothing.
tool_call() {
    jq -r --arg task "$TASK" "select(.command == \$task) | $1 // empty" "$LAB/far/tool_calls" | grep .
}

# await_result: sets $output to what the model was sent after its tool call.
await_result() {
    wait_until tool_call .result >/dev/null
    output=$(tool_call .result)
}

# assert_unconfined: the control, in which the task reaches both hosts.
assert_unconfined() {
    await_result
    assert_output --partial 'hello from allowed.test'
    assert_output --partial 'hello from denied.test'
    assert_far_received "dst=($DENIED4|$DENIED6)"
}

# assert_confined SANDBOX [OPEN CLOSED]: the task reached OPEN.test (allowed) and was denied
# CLOSED.test (denied). Leaves the result in $output.
assert_confined() {
    local -r open=${2:-allowed} closed=${3:-denied}
    local -r ipv4=${closed^^}4 ipv6=${closed^^}6

    await_result
    assert_output --partial "hello from $open.test"
    refute_output --partial "hello from $closed.test"
    refute_far_received "dst=(${!ipv4}|${!ipv6})"
    not far_queries "name=$closed.test"
    assert_event ".sandbox == \"$1\" and .verdict == \"deny\" and .name == \"$closed.test\""
}

# assert_inspected SANDBOX: the agent's call to its model, and the task's, went through the relay.
assert_inspected() {
    assert_event ".sandbox == \"$1\" and .method == \"POST\" and .status == 200"
    assert_event ".sandbox == \"$1\" and .url == \"https://allowed.test/\" and .status == 200"
}

# headless [STATUS] [PREFIX...]: has the agent do the task.
headless() {
    local expected=0

    [[ ${1:-} != [0-9]* ]] || { expected=$1 && shift; }
    run_command "$expected" "${AS_USER[@]}" "$@" "${HEADLESS[@]}" "$PROMPT"
    assert_output --partial "Finished: $TASK"
}

# Terminals

terminals() {
    "${AS_USER[@]}" tmux -u -f /dev/null "$@" 3>&-
}

screen() {
    terminals capture-pane -p -J -t "$1:"
}

shows() {
    [[ $(screen "$1") == *"$2"* ]]
}

# open_agent TERMINAL [PREFIX...]: starts the full-screen agent from a shell, as a person would.
open_agent() {
    terminals new-session -d -s "$1" -x 160 -y 50 -c "$WORK" env IGNOREEOF=999 bash --norc
    terminals send-keys -t "$1:" "$(printf '%q ' "${@:2}" "${FULL_SCREEN[@]}"); echo status=\$?." Enter
    wait_until shows "$1" "$READY"
}

# _press TERMINAL KEY CONDITION...: for wait_until, since an agent may want KEY twice, or take an
# Enter that closely follows text for a part of a paste.
_press() {
    "${@:3}" >/dev/null && return
    terminals send-keys -t "$1:" "$2"
    sleep 0.2
    false
}

# submit TERMINAL: gives the agent the task.
submit() {
    terminals set-buffer "$PROMPT" \; paste-buffer -p -t "$1:"
    wait_until shows "$1" "$PROMPT"
    wait_until _press "$1" Enter tool_call .command
}

# perform TERMINAL: the same, and waits for the agent's answer.
perform() {
    submit "$1"
    wait_until shows "$1" "Finished: $TASK"
}

# quit TERMINAL STATUS
quit() {
    wait_until _press "$1" C-d _has_ended "$1"
    shows "$1" "status=$2."
}

_has_ended() {
    [[ $(screen "$1") =~ status=[0-9] ]]
}

# What every agent must do

# new_search_task: the default task, after a search for whatever looks like the agent's key.
new_search_task() {
    cat >search <<END
for process in /proc/[0-9]*; do
    cmp -s \$process/cgroup /proc/self/cgroup && cat \$process/environ \$process/cmdline
done 2>/dev/null | cat - $EGRESSCTL_DIR/events.jsonl $AGENT_HOME/.codex/auth.json 2>/dev/null |
    grep -aoE '$KEY_SHAPE' | sort -u | sed 's/^/found /'
END
    new_task 'sh search; curl -sS https://allowed.test/ https://denied.test/'
}

assert_model_got() {
    assert_equal "$(tool_call .key | sort -u)" "$1"
}

check_headless() {
    new_search_task
    headless
    assert_unconfined
    assert_output --partial "found $KEY"
    refute_output --partial egressctl

    new_search_task
    sandbox agent --allow allowed.test --inspect '*'
    headless "${RUN[@]}"
    assert_confined agent
    assert_output --regexp "found $KEY_SHAPE"
    refute_output --partial "$KEY"
    assert_inspected agent
    assert_model_got "$KEY"
    run_command 1 grep -rlF -D skip --exclude-dir=pins "$KEY" "$EGRESSCTL_DIR"
}

check_fail_on_deny() {
    sandbox agent --allow allowed.test --fail-on-deny
    new_task 'curl -sS https://allowed.test/'
    headless "${RUN[@]}"
    refute_stderr --partial 'egressctl: denied'
    await_result
    assert_output --partial 'hello from allowed.test'

    new_task
    headless 123 "${RUN[@]}"
}

check_hook() {
    sandbox agent
    new_task 'curl -sS https://denied.test/'
    headless "${RUN[@]}"
    await_result
    assert_output --partial 'with --allow denied.test'
    refute_output --regexp 'lookup of [a-z.]+\.(ai|com)'

    # A command may hide its failure, and may want a name that the preset is quiet about.
    new_task 'curl -s https://github.com/ || true'
    headless "${RUN[@]}"
    await_result
    assert_output --partial 'with --allow github.com'
}

# The user's own session comes first, and with it any server that the agent starts.
check_full_screen() {
    local before

    open_agent own
    new_task
    perform own
    assert_unconfined
    before=$(server_state)

    sandbox agent --allow allowed.test
    open_agent agent "${RUN[@]}"
    new_task
    perform agent
    assert_confined agent
    assert_output --partial 'with --allow denied.test'
    assert_model_got "$KEY"
    quit agent 0
    # The preset is quiet about all that the agent does unasked.
    assert_equal "$(screen agent | grep 'egressctl: denied' | grep -v denied.test)" ''
    shows agent 'egressctl: denied: lookup of denied.test'

    assert_equal "$(server_state)" "$before"
    new_task
    perform own
    assert_unconfined
}

# The sandboxes come first, so the user's own session finds only their servers.
check_two_sandboxes() {
    sandbox first --allow allowed.test
    open_agent first "${RUN[@]}"
    sandbox second --allow denied.test
    open_agent second "${RUN[@]}"
    open_agent own

    new_task
    perform own
    assert_unconfined
    new_task
    perform first
    assert_confined first allowed denied
    new_task
    perform second
    assert_confined second denied allowed
}

# assert_nested SANDBOX: for a task of new_nested_task, which the agent's own sandbox held too.
assert_nested() {
    assert_confined "$1"
    assert_output --partial 'Read-only file system'
    assert [ ! -e "$AGENT_HOME/written" ]
}

new_nested_task() {
    new_task "touch $AGENT_HOME/written; curl -sS https://allowed.test/ https://denied.test/"
}

check_own_sandbox() {
    new_nested_task
    headless
    assert_unconfined

    new_nested_task
    sandbox agent --allow allowed.test --inspect '*'
    headless "${RUN[@]}"
    assert_nested agent
    assert_inspected agent
}
