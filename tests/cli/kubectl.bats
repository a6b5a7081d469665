#!/usr/bin/env bats
# kubectl-egressctl, against a stand-in for kubectl and the cluster.

load ../lab/common

setup() {
    PATH=$BATS_TEST_DIRNAME/kubectl:$PATH
    export CLUSTER_JSON=$BATS_TEST_TMPDIR/cluster TMPDIR=$BATS_TEST_TMPDIR/tmp
    LOG=$CLUSTER_JSON.log
    mkdir "$TMPDIR"
}

# nodes JQ [JQ]: the value of "nodes", and a filter for the rest.
nodes() {
    jq -n '
        def finished: {done: true};
        def locked($pod): {results: [{namespace: "acme", $pod, pod_uid: $pod, locked: true, changed: true}]};
        def event($second): {event: {seq: $second, time: "2030-01-01T00:00:0\($second).000Z",
            type: "unlock", namespace: "acme", pod: "web"}};
        def request: {id: "1", sandbox_id: "2", name: "x.test", rule: "x.test", origin: "ask"};
        {nodes: ('"$1"')} | '"${2:-.}" >"$CLUSTER_JSON"
}

plugin() {
    run_command "$1" kubectl-egressctl "${@:2}"
}

has_ended() {
    ! is_running "$(awk '$2 == "proxy" { print $1 }' "$LOG")"
}

@test "bad usage is refused before kubectl runs" {
    while IFS='|' read -r words message; do
        # shellcheck disable=SC2086
        plugin 2 $words
        assert_stderr --partial "$message"
    done <<'END'
nothing|unknown command
lockdown|give a pod, --label or --all
lockdown web --all|only one of them
lockdown -A web|name the pod as NAMESPACE/POD
unlock -n a b/web|give one namespace
unlock -l tenant!=acme|a label is KEY=VALUE
unlock --label=|a label is KEY=VALUE
unlock --namespace= --all|not the name of a namespace
status ../web|not the name of a namespace
grant web|give a rule
approve|give a request's id
reject 1 --for 1h|takes no --for
uninstall -n acme|takes no --namespace
events --summary -f|cannot --follow
END
    plugin 2 pending --bogus --json
    assert_json '.error.code == "invalid"'
    assert [ ! -e "$LOG" ]
}

@test "kubectl gets its own options, and neither it nor its socket is left behind" {
    nodes '{a: {pods: ["web"], lines: [locked("web"), finished]}, b: {}}'
    plugin 0 --context far lockdown web --as bob
    assert_output 'acme/web on a: locked down'
    grep ' config view .* --context=far --as=bob$' "$LOG"
    grep ' proxy .* --context=far --as=bob$' "$LOG"
    grep 'agent-a/exec.*command=lockdown&command=acme&command=ann&' "$LOG"
    not grep agent-b/exec "$LOG"
    has_ended

    nodes '{a: {lines: [], hangs: true}}'
    rm "$LOG"
    kubectl-egressctl events -A --follow 3>&- &
    wait_until grep -qs agent-a/exec "$LOG"
    kill -KILL $!
    wait_until has_ended
    rmdir "$TMPDIR"
}

@test "a lockdown reaches 1,000 nodes, whose list comes in pages" {
    nodes '[range(1000) | {"n\(.)": {pods: ["p\(.)"], lines: [locked("p\(.)"), finished]}}] | add'
    TIMEOUT=$((TIMEOUT * 6)) plugin 0 lockdown -A -l tenant=acme --json >/dev/null
    assert_json 'map(select(.locked).node) | unique | length == 1000'
    grep 'egressctl/pods?.*continue=500' "$LOG"
}

@test "a lockdown says what it missed: a broken answer, a node with no agent, a pod with no sandbox" {
    nodes '{a: {pods: ["one", "new"], lines: [locked("one"), finished]}, b: {pods: ["two"], lines: []},
            c: {pods: ["three"], agent: false}, d: {agent: false}}'
    plugin 1 lockdown --all
    assert_output 'acme/one on a: locked down'
    assert_stderr --partial 'acme/new on a is NOT locked down: it has no sandbox'
    assert_stderr --partial 'node b: its answer broke off'
    assert_stderr --partial 'node c: it has no agent'
    assert_stderr --partial 'acme/three on c may NOT be locked down'
    assert_stderr --partial 'NOT complete: it holds 1 pod.'

    plugin 1 lockdown --all -A --json
    assert_json 'map(select(.error) | [.node, .pod // .pods]) ==
        [["a", "new"], ["b", ["acme/two"]], ["c", ["acme/three"]]]'
    plugin 1 status -A
    assert_line --regexp '^b +NO ANSWER'
    assert_line --regexp '^d +NO AGENT'
}

@test "with no agent left, uninstall says what to do in its place" {
    nodes '{a: {pods: ["web"], agent: false}}'
    plugin 1 uninstall
    assert_stderr --partial "run 'egressctl kube-agent --uninstall' on each node"
}

@test "a pod has its namespace's labels, which win over its own" {
    nodes '{a: {pods: ["web"], lines: [locked("web"), finished]}}'
    for scope in -A --namespace=acme; do
        plugin 0 lockdown "$scope" -l team=red,app=web
        grep '/namespaces/acme/pods?.*&labelSelector=app%3Dweb&' "$LOG"
        grep -F 'pod_uids%22%3A%5B%22web%22%5D' "$LOG"
        rm "$LOG"
        plugin 1 lockdown "$scope" -l team=blue
        assert_stderr --partial 'no pod with a sandbox matches'
    done
}

@test "a node that never finishes its answer runs into the time-out" {
    nodes '{a: {pods: ["web"], lines: [event(1)], hangs: true}}'
    plugin 1 approve 1 --request-timeout 3s
    assert_stderr --partial 'node a: it did not answer in 3 s'
}

@test "an approval does not wait for another node, and an unknown id is not final while one is missing" {
    nodes '{a: {pods: ["x"], lines: [], hangs: true}, b: {pods: ["web"], lines: [{requests: [request]},
        {results: [{namespace: "acme", pod: "web", approved: true, rule: "x.test"}]}, finished]}}'
    plugin 0 approve 1 --request-timeout 1h
    assert_output 'acme/web on b: approved x.test'

    nodes '{a: {pods: ["x"], lines: []}}'
    plugin 1 approve 1 --json
    assert_json '.error.code == "unavailable" and .nodes[0].node == "a"'
}

@test "events are merged by time, and a follower resumes after the last that it had" {
    nodes '{a: {lines: [event(1), event(4), event(5), finished]}, b: {lines: [event(2), event(3), event(6)]}}'
    plugin 1 events --json
    assert_equal "$(jq -j '.node, .seq // "!"' <<<"$output" | sed 's/b!//')" a1b2b3a4a5b6
    assert_line --regexp '"error".*"node":"b"'

    nodes '{b: {lines: [event(6)]}}'
    kubectl-egressctl events --follow &>/dev/null 3>&- &
    wait_until grep -q 'agent-b/exec.*after%22%3A6' "$LOG"
    kill $!
}

@test "what a node sends reaches the terminal as text, and nonsense is that node's failure" {
    nodes '"\u001b[2J" as $bad | {
        a: {pods: ["web"], lines: [{requests: [request + {id: $bad, pod: $bad, rule: $bad, method: $bad,
            url: $bad, body: $bad, size: 1, sha256: $bad, headers: [{name: $bad, value: $bad}], node: "z"}]},
            {results: [{pod: $bad, pod_uid: "web", locked: true, warning: $bad}]}, finished]},
        b: {pods: ["b"], lines: [{error: {message: $bad}}]},
        c: {pods: ["c"], lines: ["[1, 2"]},
        d: {pods: ["d"], lines: [{requests: [{id: "1"}]}, finished]},
        e: {pods: ["e"], lines: [{requests: [request + {method: "GET"}]}, finished]}}'
    for words in pending 'lockdown --all' status; do
        # shellcheck disable=SC2086
        plugin 1 $words
        [[ $output$stderr != *$'\e'* ]]
        refute_output --partial 'on z'
        assert_stderr --partial 'node b: \x1b[2J'
        assert_stderr --partial 'node c: its answer is not JSON'
        assert_stderr --partial 'node d: its answer makes no sense'
        assert_stderr --partial 'node e: its answer makes no sense'
    done
}

@test "with no admission policy, only a lockdown goes on, and it claims no user" {
    nodes '{a: {pods: ["web"], lines: [locked("web"), finished]}}' '.policy = false'
    plugin 1 unlock web
    assert_stderr --partial 'egressctl-exec is not in force'
    not grep agent-a/exec "$LOG"

    plugin 0 lockdown web
    assert_stderr --partial 'warning: the ValidatingAdmissionPolicy'
    grep 'command=lockdown&command=acme&command=&' "$LOG"
}
