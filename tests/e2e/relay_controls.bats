#!/usr/bin/env bats
# Request rules on a running sandbox: grants, reloads, halts, caps, zones, ceilings and audit mode.

load relay

@test "read passes a GET, and a POST gets a 403 that names the rule" {
    run_command curl -sSf -d secret https://allowed.test/gists
    far_forget

    sandboxed 0 --allow 'read https://allowed.test' -- \
        curl -sS https://allowed.test/ --next -sSi -d secret https://allowed.test/gists
    assert_line 'hello from allowed.test'
    assert_line --partial 'HTTP/1.1 403'
    assert_line --partial 'Egressctl-Reason: no-rule'
    assert_line --partial 'allow POST https://allowed.test/gists'
    not far_requests method=POST
    assert_event '.verdict == "deny" and .layer == "http" and .comm == "curl" and .status == 403'
}

@test "a grant opens a request, and its revocation or a reload cuts the open one" {
    attach_inspected 'allow GET https://allowed.test/'
    answers 403 https://allowed.test/play/hold

    run_egressctl grant job 'GET https://allowed.test/play/*'
    hold https://allowed.test
    run_egressctl revoke job 'GET https://allowed.test/play/*'
    wait_until not is_running "$SPAWNED"
    assert_event '.verdict == "allow" and .url == "https://allowed.test/play/hold" and .rule == "grant:1"'

    run_egressctl reload job --allow 'read https://allowed.test'
    hold https://allowed.test
    run_egressctl reload job --allow 'read https://allowed.test' --deny 'GET https://allowed.test/play/**'
    wait_until not is_running "$SPAWNED"
    assert_event '.reason == "deny-rule" and .url == "https://allowed.test/play/hold"'
    answers 200 https://allowed.test/
}

@test "a lockdown and the end of a lease cut a relayed connection" {
    attach_inspected 'allow read https://allowed.test' -- --for 1h
    hold https://allowed.test
    run_egressctl lockdown job
    wait_until not is_running "$SPAWNED"
    assert_event '.reason == "lockdown" and .comm == "curl" and .name == "allowed.test"'
    far_forget
    not is_served --resolve "allowed.test:443:$ALLOWED4" https://allowed.test/
    refute_far_received "dst=$ALLOWED4 dport=443 syn"
    run_egressctl unlock job
    answers 200 https://allowed.test/

    run_egressctl detach job
    attach_inspected 'allow read https://allowed.test' -- --for "$((4 * ${LAB_SLOWDOWN:-1}))s"
    hold https://allowed.test
    wait_until not is_running "$SPAWNED"
    assert_event '.reason == "lease-ended"'
}

@test "with no daemon, a revocation still reaches the relay" {
    attach_inspected 'allow GET https://allowed.test/'
    run_egressctl grant job 'https://allowed.test/**'
    answers 200 -d data https://allowed.test/upload
    hold https://allowed.test

    kill_daemon
    # Then no other can start.
    rm "$EGRESSCTL_DIR/api.sock"
    mkdir "$EGRESSCTL_DIR/api.sock"
    run_egressctl revoke job 'https://allowed.test/**'
    far_forget
    answers 503 --resolve "allowed.test:443:$ALLOWED4" -d data https://allowed.test/upload
    not far_requests
    wait_until not is_running "$SPAWNED"

    rmdir "$EGRESSCTL_DIR/api.sock"
    run_egressctl list
    wait_until is_served https://allowed.test/
    answers 403 -d data https://allowed.test/upload
}

@test "a rule's cap binds its own requests, and outlasts the relay" {
    attach_inspected 'allow read https://allowed.test' 'allow POST https://allowed.test/up upload 100K'
    head -c 60000 /dev/zero >part
    answers 200 --data-binary @part https://allowed.test/up
    assert_equal "$(<body)" 'received 60000'

    local -r first=$(relay_pid)
    kill -KILL "$first"
    wait_until is_served https://allowed.test/
    far_forget
    answers 403 --data-binary @part https://allowed.test/up
    not far_requests body=60000
    assert_event '.reason == "upload-cap" and .url == "https://allowed.test/up"'
    answers 200 https://allowed.test/
    run_egressctl status job --json
    assert_json '.uploads[0].sent > 60000 and .uploads[0].sent <= 102400'
}

@test "a name's cap binds what the relay sends" {
    attach_inspected 'allow allowed.test upload 100K' 'inspect allowed.test'
    head -c 60000 /dev/zero >part
    answers 200 --data-binary @part https://allowed.test/up
    far_forget
    not is_served --data-binary @part https://allowed.test/up
    not far_requests body=60000
    assert_event '.reason == "upload-cap" and .comm == "curl"'
}

@test "two paths of one name can be in different zones, and a ceiling binds requests" {
    echo 'allow GET,POST https://allowed.test' >ceiling.policy
    attach_inspected 'allow https://allowed.test/bytes/1 zone web' \
        'allow https://allowed.test/bytes/2 zone corp' -- --ceiling ./ceiling.policy
    answers 403 -X PUT https://allowed.test/bytes/2
    assert_event '.method == "PUT" and .obstacle == "ceiling"'
    answers 200 https://allowed.test/bytes/1
    answers 403 https://allowed.test/bytes/2
    assert_event '.reason == "zone" and .url == "https://allowed.test/bytes/2"'
    not far_requests path=/bytes/2
    far_requests path=/bytes/1
}

@test "audit mode reports a request and lets it pass, also for a name that no rule allows" {
    attach_inspected 'allow read https://allowed.test' 'inspect *' -- --mode audit
    answers 200 -d data https://allowed.test/a
    answers 200 -d data https://other.test/b
    assert_event '.verdict == "audit" and .url == "https://allowed.test/a" and .status == 200'
    assert_event '.verdict == "audit" and .url == "https://other.test/b" and .inspected'
}

@test "a reload that needs an authority fails until there is one, and then cuts direct connections" {
    attach_policy 'allow allowed.test'
    cp /etc/ssl/certs/ca-certificates.crt ca.pem
    hold https://allowed.test
    run_egressctl status job --json
    assert_json '.relay == null'

    run_egressctl 1 reload job --allow 'read https://allowed.test'
    assert_stderr --partial 'egressctl ca job'
    run_egressctl 1 grant job 'POST https://other.test/a'
    assert_stderr --partial 'no certificate authority'
    is_running "$SPAWNED"

    trust_job
    run_egressctl reload job --allow 'read https://allowed.test'
    wait_until not is_running "$SPAWNED"
    assert_event '.reason == "not-relayed" and .name == "allowed.test"'
    answers 200 https://allowed.test/
}

@test "a reload cuts a connection that the relay was passing on, once its name is inspected" {
    dns_record second.test A "$ALLOWED4"
    attach_inspected 'allow read https://allowed.test' 'allow second.test'
    answers 200 https://allowed.test/
    hold https://second.test
    run_egressctl reload job --allow 'read https://allowed.test' --allow 'read https://second.test'
    wait_until not is_running "$SPAWNED"
    assert_event '.reason == "not-relayed" and .name == "second.test"'
}

@test "audit mode reports a name's cap that the relay overruns" {
    attach_policy 'allow http://allowed.test upload 1K' -- --mode audit
    head -c 5000 /dev/zero >part
    job 0 curl -sSf --data-binary @part http://allowed.test/up
    assert_event '.verdict == "audit" and .reason == "upload-cap" and .comm == "curl"'
}

@test "a reload also cuts a passed-on connection whose server is yet to be reached" {
    dns_record second.test A "$ALLOWED4"
    dns_record second.test A "$OTHER4"
    attach_inspected 'allow read https://allowed.test' 'allow second.test'
    job 0 getent ahostsv4 second.test allowed.test
    nft "add table inet slow; add chain inet slow out { type filter hook output priority 0; };
        add rule inet slow out ip daddr $ALLOWED4 tcp dport 443 counter drop"

    # The relay asks for the name's other addresses, and the answer waits for the reload.
    dns_mode second.test silent
    far_forget
    spawn in_cgroup job curl -s --cacert ca.pem --resolve "second.test:443:$ALLOWED4" -d data https://second.test/
    wait_until far_queries second.test
    run_egressctl reload job --allow 'read https://allowed.test' --allow 'read https://second.test'
    dns_mode second.test normal
    wait_until not is_running "$SPAWNED"
    not far_requests method=POST
    assert_event '.reason == "not-relayed" and .name == "second.test"'
}
