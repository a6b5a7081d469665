#!/usr/bin/env bats
# Who may speak to a company's proxy, and for what. The far side's web server stands in for one.

load relay

@test "a tunnel to an allowed address does not make the proxy fetch the name in its Host" {
    http_proxy=http://$OTHER4:8080 sandboxed 0 --allow "$ALLOWED4" --allow http://allowed.test -- sh -c "
        curl -sS http://allowed.test/control
        curl -sS --proxytunnel -H 'Host: denied.test' http://$ALLOWED4/tunnelled"
    far_requests 'path=http://allowed.test/control'
    not far_requests 'path=http://denied.test'
    far_requests 'path=/tunnelled'
}

@test "a workload that listens at the proxy's address is not told the password" {
    make_box box
    run_egressctl attach --name job --cgroup "$CGROUP" --netns "$NETNS" --allow http://allowed.test \
        --proxy http://me:made-up@127.0.0.1:3128
    spawn in_box box python3 -c "
import socket
listener = socket.create_server(('127.0.0.1', 3128))
open('heard', 'wb').write(listener.accept()[0].recv(4096))"
    wait_for_port tcp 3128 in_box box
    run_command '!' in_box box curl -sSf http://allowed.test/
    not grep -s Basic heard
    assert_event '.reason == "foreign-listener" and .port == 3128'
}

@test "the proxy stays closed to an address rule when a new daemon cannot look it up" {
    local -r fetch=(curl -s --proxy "http://$OTHER4:8080" http://denied.test/)

    dns_record proxy.test A "$OTHER4"
    attach_policy "allow $OTHER4" -- --proxy http://proxy.test:8080
    run_command "${fetch[@]}"
    far_requests path=http://denied.test/
    dns_mode proxy.test servfail
    restart_daemon
    far_forget
    job 0 "${fetch[@]}"
    not far_requests
}

@test "a silent name server does not hold up the controls of a sandbox behind a proxy" {
    dns_mode proxy.test servfail
    attach_policy 'allow http://allowed.test' -- --proxy http://proxy.test:8080
    echo 'options timeout:30 attempts:5' >>/etc/resolv.conf
    dns_mode proxy.test silent
    far_forget
    wait_until far_queries proxy.test
    run_egressctl grant job other.test
    dns_mode proxy.test normal
    restart_daemon
}

@test "a relay's lost events wait until a new daemon has every sandbox's policy" {
    attach_policy 'allow http://allowed.test'
    spawn in_cgroup job curl -sN -o held http://allowed.test/play/hold
    wait_until grep -qs begun held
    make_cgroup slow
    dns_record proxy.test A "$OTHER4"
    attach_cgroup slow --allow http://allowed.test --allow other.test --proxy http://proxy.test:8080

    local -r pid=$(relay_pid)
    kill_daemon
    kill -KILL "$pid"
    run_command '!' in_cgroup slow curl -s "http://$DENIED4/[1-3]"
    echo 'options timeout:1 attempts:1' >>/etc/resolv.conf
    dns_mode proxy.test silent
    run_egressctl list
    assert_event '.type == "lost" and .sandbox == "job" and .count == 1'
    not grep 'is started again' "$EGRESSCTL_DIR/daemon.log"
}
