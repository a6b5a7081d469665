#!/usr/bin/env bats
# A job runs once in audit mode, and then under the policy that `learn` made of it.

load ../lab/lab
load ../lab/warm
load ../lab/clients

@test "pip, whose two hosts are the pypi preset" {
    local -r pip=(pip download --no-cache-dir --disable-pip-version-check requests)
    publish_wheel pypi.org

    learn_from "${pip[@]}"
    assert_line --regexp '^use pypi +# pip$'
    assert_learned 'use pypi'
    rm requests-2.0-py3-none-any.whl
    run_allowed --policy learned.policy -- "${pip[@]}"
    cmp built.zip requests-2.0-py3-none-any.whl
    assert_host_denied --policy learned.policy -- curl -sS https://denied.test/
}

@test "git, which gets one host and port of the github preset" {
    make_repository "$LAB/www/github.com/project.git"
    cp -r "$LAB/www/github.com" "$LAB/www/denied.test"

    learn_from git clone -q https://github.com/project.git first
    assert_learned 'allow github.com tcp 443'
    run_allowed --policy learned.policy -- git clone -q https://github.com/project.git second
    assert_equal "$(<second/README)" 'read me'
    assert_host_denied --policy learned.policy -- git ls-remote https://denied.test/project.git
}

@test "apt, whose SRV target counts as the mirror" {
    use_apt_mirror mirror.test
    dns_record _http._tcp.mirror.test SRV '0 0 80 other.test'

    learn_from apt-get update
    assert_learned 'allow mirror.test tcp 80'
    run_allowed --policy learned.policy -- apt-get download hello
    cmp built.deb hello_1_all.deb
}

@test "names keep their own ports, behind a CNAME, on one address and with search domains" {
    local -r job="curl -sS https://app.test/ http://app.test:8080/ http://blog.test/ &&
        wget -qO- http://$OTHER4/ && ! getent hosts missing.test"
    dns_record app.test CNAME edge.cdn.test
    dns_record edge.cdn.test A "$ALLOWED4"
    dns_record blog.test A "$ALLOWED4"
    printf 'search ns.svc.lab svc.lab\noptions ndots:5\n' >>/etc/resolv.conf

    learn_from sh -c "$job"
    assert_learned "allow $OTHER4 tcp 80" 'allow app.test tcp 443,8080' 'allow blog.test tcp 80'
    assert_line --regexp "^allow $OTHER4 tcp 80 +# wget$"
    assert_line '# allow missing.test tcp 443'
    refute_output --partial svc.lab
    run_egressctl run --user "$LAB_USER" --policy learned.policy -- sh -c "$job"
}

@test "two names that are looked up before either is used both get the port" {
    local -r job="import socket
first, second = (socket.gethostbyname(name) for name in ('one.test', 'two.test'))
socket.create_connection((first, 7)).close()"
    dns_record one.test A "$ALLOWED4"
    dns_record two.test A "$ALLOWED4"

    learn_from python3 -c "$job"
    assert_event '.name == "two.test" and .port == 7 and .other_names == ["one.test"]'
    assert_learned 'allow one.test tcp 7' 'allow two.test tcp 7'
    run_allowed --policy learned.policy -- python3 -c "$job"
}

@test "private destinations wait for a person, and the job's own server needs no rule" {
    local -r job='curl -sS https://private.test/ http://127.0.0.1:8099/'
    spawn python3 -m http.server --bind 127.0.0.1 8099
    wait_for_port tcp 8099

    learn_from sh -c "$job && python3 -c 'import socket as s
own = s.create_server((\"127.0.0.1\", 8098)); s.create_connection(own.getsockname())'"
    assert_stderr --partial 'commented out 2 rules'
    assert_learned
    assert_blocked '.name == "private.test"' --policy learned.policy -- curl -sS https://private.test/
    sed -i 's/^# allow/allow/' learned.policy
    assert_learned 'allow @host tcp 8099' 'allow private.test tcp 443 private'
    run_allowed --policy learned.policy -- sh -c "$job"
}

@test "from the trail, it takes the last audit or the named sandbox" {
    run_egressctl 1 learn
    assert_stderr --partial 'no sandbox has run with --mode audit'
    run_egressctl run --name first --mode audit -- curl -sS https://other.test/
    run_egressctl run --mode audit --allow allowed.test -- curl -sS {http,https}://allowed.test/
    run_egressctl '!' run --name third -- curl -sS https://denied.test/

    run_egressctl learn --json
    assert_json '.rules == [{rule: "allow allowed.test tcp 80,443", programs: ["curl"]}]'
    run_egressctl learn --json --sandbox first
    assert_json '[.rules[].rule] == ["allow other.test tcp 443"]'
    run_egressctl learn --json --sandbox third
    assert_json '[.rules[] | .rule, .doubt] == ["allow denied.test tcp 443", "denied"]'
    run_egressctl 1 learn --sandbox fourth
}

@test "an audited address keeps its name over a restart, and is closed once enforced" {
    local -r fetch=(in_cgroup job curl -sS --resolve "denied.test:443:$DENIED4" https://denied.test/)
    make_cgroup job
    run_egressctl attach --cgroup "$CGROUP" --name job --mode audit
    run_command in_cgroup job getent ahostsv4 denied.test
    run_egressctl daemon --stop
    run_egressctl list

    run_command "${fetch[@]}"
    run_egressctl learn
    assert_line --regexp '^allow denied.test tcp 443 +# curl$'
    run_egressctl reload job --mode enforce
    far_forget
    run_command '!' "${fetch[@]}"
    refute_far_received "dst=$DENIED4"
    assert_event ".verdict == \"deny\" and .reason == \"no-rule\" and .address == \"$DENIED4\""
}
