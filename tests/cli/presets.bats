#!/usr/bin/env bats
# The presets and the example policies.

load ../lab/common

@test "every preset is listed, printed as written, valid and in the manual" {
    run_egressctl presets
    local -r list=$output

    for file in "$REPO"/policies/*.policy; do
        name=$(basename "$file" .policy)
        assert grep -qE "^$name +[A-Z].*\.$" <<<"$list"
        egressctl presets "$name" | cmp - "$file"
        run_egressctl check --strict "$name"
        assert grep -q "^| .*\`$name\`.* | " "$REPO/docs/policy.md"
    done
}

@test "presets has JSON, and prints nothing when one name is wrong" {
    run_egressctl presets --json
    assert_json 'any(.name == "go" and (.summary | test("^Go")) and (.text | test("\nallow sum")))'
    run_egressctl 2 presets github pipy
    assert_output ''
    assert_stderr --partial "there is no preset 'pipy'"
}

@test "presets leave out the hosts where anyone can rent space" {
    run_egressctl explain gemini europe-west4-aiplatform.googleapis.com
    run_egressctl 1 explain gemini go storage.googleapis.com
    run_egressctl 1 explain gemini x-aiplatform.storage.googleapis.com
    run_egressctl explain huggingface cas-bridge.xethub.hf.co
    run_egressctl 1 explain huggingface someone.hf.space
}

@test "the examples do what their comments say" {
    cd "$REPO/policies/examples"
    for example in air-gap coding-agent ci-job; do
        run_egressctl check --strict "$example.policy"
        run_egressctl 1 explain "$example.policy" example.com
    done
    run_egressctl explain coding-agent.policy github.com:22
    run_egressctl explain ci-job.policy artifacts.corp.example --address 10.1.2.3
    run_egressctl 1 explain ci-job.policy api.github.com
    run_egressctl explain browser-agent.policy http://example.com
    run_egressctl 1 explain browser-agent.policy example.com --address 10.1.2.3
    run_egressctl 1 explain browser-agent.policy 203.0.113.9
    run_egressctl 1 explain browser-agent.policy dns.google
}

@test "an agent's preset opens its API, and what it keeps quiet stays denied until it is allowed" {
    local preset api unasked

    while read -r preset api unasked; do
        run_egressctl explain "$preset" "$api"
        run_egressctl 1 explain --json "$preset" "$unasked"
        assert_json "(.quiet | startswith(\"preset:$preset:\")) and .suggestion"
        run_egressctl check --strict "$preset" github --allow "$unasked"
        run_egressctl explain --json "$preset" --allow "$unasked" "$unasked"
        assert_json 'has("quiet") | not'
    done <<END
claude-code api.anthropic.com github.com
codex api.openai.com ab.chatgpt.com
gemini-cli generativelanguage.googleapis.com play.googleapis.com
END
}

@test "a tool whose hosts depend on the mirror points to import" {
    for tool in apt npm conda; do
        run_egressctl 2 check "$tool"
        assert_stderr --partial "'egressctl import --from $tool'"
    done
}
