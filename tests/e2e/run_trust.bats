#!/usr/bin/env bats
# The workload cannot write what root trusts next: the program, the instance and --events.
# shellcheck disable=SC2016,SC2154  # Quoted scripts are for the sandbox; bats sets $stderr.

load ../lab/lab
load run.bash

# Prints each of its arguments that succeeds as a command.
TRY='for command; do sh -ec "$command" 2>/dev/null && echo "$command"; done; true'

make_checkout() {
    install -d -o "$LAB_USER" checkout checkout/build
    install -o "$LAB_USER" "$LAB"/bin/egressctl{,-*} checkout/build/
}

@test "a checkout's program runs, and its workload cannot replace it, even after a rebuild" {
    local -r attacks=('rm checkout/build/egressctl' 'touch new; mv new checkout/build/egressctl'
        'chmod 666 checkout/build/egressctl' 'ln checkout/build/egressctl linked'
        'mv checkout/build checkout/old' 'mv checkout old')
    local attack

    for attack in "${attacks[@]}"; do
        make_checkout
        run_command as_user sh -ec "$attack"
        rm -rf checkout old linked
    done
    make_checkout
    printf '%s\n' "${attacks[@]}" >attacks
    start_script "mapfile -t all <attacks; set -- \"\${all[@]}\"; $TRY; ready; await go; $TRY
        touch checkout/file; ln checkout/file hard; bwrap --ro-bind / / curl -sS https://allowed.test/" \
        as_user checkout/build/egressctl run --allow allowed.test
    rm checkout/build/egressctl
    make_checkout
    : >go
    assert_ends 0
    assert_equal "$(<out)" 'hello from allowed.test'
    assert [ -e hard ]
    cmp checkout/build/egressctl "$LAB/bin/egressctl"
    grep 'checkout/build/egressctl was replaced while the command ran' err
}

@test "in a directory of tools, only the program itself is read-only" {
    make_checkout
    install -o "$LAB_USER" /bin/true checkout/build/tool
    run_command as_user checkout/build/egressctl run -- sh -c "$TRY" sh \
        'rm checkout/build/egressctl' 'rm checkout/build/egressctl-dns' \
        'echo >>checkout/build/egressctl-export' 'cp /bin/false checkout/build/tool'
    assert_output 'cp /bin/false checkout/build/tool'
    assert_stderr ''
}

@test "the workload cannot write, replace or move the file of --events" {
    install -d -o "$LAB_USER" logs
    run_command as_user bash -c '"${@:2}" --events logs/events -- sh -c "$1" sh "echo >>logs/events" \
        "rm logs/events" "mv logs old" "echo >&7" "touch logs/other" 7>>logs/events' \
        bash "$TRY" egressctl run
    assert_output 'touch logs/other'
    run jq -sc 'map(.type)' logs/events
    assert_output '["attach","detach"]'
}

@test "run fails if that file is changed in a way that no mount can stop" {
    start_script 'ready; await go' "${BY_USER[@]}" --events events
    echo '{}' >>events
    : >go
    assert_ends 125
    grep 'something else wrote to the file of --events' err

    start_script 'ready; await go' "${BY_USER[@]}" --events events
    cp events copy && mv copy events
    : >go
    assert_ends 125
    grep 'the file of --events was replaced' err
}

@test "root does not write its events through a workload's link" {
    echo precious >precious
    run_command "${BY_ROOT[@]}" -- ln -s precious events
    run_command 125 "${BY_ROOT[@]}" --events events -- true
    assert_stderr --partial "another user's symbolic link"
    assert_equal "$(<precious)" precious
    run_command "${BY_ROOT[@]}" --events /dev/stdout -- true
    assert_output --partial '"type":"detach"'
}

@test "root obeys no instance directory that another user can replace or write" {
    local directory command

    mount -t tmpfs -o mode=755 --mkdir lab safe
    mkdir -m 777 "/tmp/open-$$"
    install -d -o "$LAB_USER" "/tmp/owned-$$"
    as_user ln -s /run "/tmp/link-$$"
    for directory in "$WORK/safe/instance" /tmp/{open,owned,link}-"$$"{,/instance} /tmp; do
        for command in list daemon 'daemon --stop' 'run -- true'; do
            # shellcheck disable=SC2086  # A command has several words.
            run_command '!' env EGRESSCTL_DIR="$directory" egressctl $command
            assert_stderr --partial "root does not obey $directory, because another user can change"
        done
        assert [ ! -e "$directory/daemon.pid" ]
    done
    run_command 1 env EGRESSCTL_DIR="$WORK/instance" egressctl doctor
    assert_line --regexp '^failed +directories '

    mount -t tmpfs --mkdir lab "$EGRESSCTL_DIR"
    as_user touch "$EGRESSCTL_DIR/daemon.conf"
    run_egressctl 1 list
    rm "$EGRESSCTL_DIR/daemon.conf"
    run_command "${BY_USER[@]}" -- true
    run_command '!' as_user touch "$EGRESSCTL_DIR/daemon.conf"
    run_egressctl daemon --stop
    umount --lazy "$EGRESSCTL_DIR"

    # No one else can move what is root's in a sticky directory.
    EGRESSCTL_DIR=/tmp/instance-$$
    run_command "${BY_USER[@]}" -- sh -c "$TRY" sh "mv $EGRESSCTL_DIR /tmp/moved"
    assert_output ''
}

@test "a command takes no answer from a socket that is not root's" {
    install -d "$EGRESSCTL_DIR"
    spawn as_user unixpeer serve stream impostor >visits
    wait_until grep -q ready visits
    ln -s "$WORK/impostor" "$EGRESSCTL_DIR/api.sock"
    run_egressctl 1 list
    assert_stderr --partial "is served by a process that is not root's"
}

@test "a unit never names a program that another user can replace" {
    local -r drop_in=/etc/systemd/system/job.service.d/00-egressctl.conf
    local -r persist=(attach --unit job.service --persist --allow allowed.test --deny denied.test
        --ask other.test)

    make_checkout
    mkdir stand-ins
    printf '#!/bin/sh\necho LoadState=loaded\necho Id=job.service\n' >stand-ins/systemctl
    printf '#!/bin/sh\necho "$@" >%s/transient; exit 1\n' "$WORK" >stand-ins/systemd-run
    chmod +x stand-ins/*
    PATH=$WORK/stand-ins:$PATH run_command unshare --mount sh -ec 'mount -t tmpfs lab /run
        mkdir -p /run/systemd/system; mount -t tmpfs -o mode=755 lab /var/lib; chmod 755 /run
        checkout/build/egressctl "$@"
        ! env -u EGRESSCTL_DIR checkout/build/egressctl list
        cmp /var/lib/egressctl/egressctl checkout/build/egressctl
        cmp /var/lib/egressctl/egressctl-dns checkout/build/egressctl-dns
        stat -c "%U %a" /var/lib/egressctl/egressctl' sh "${persist[@]}"
    assert_line 'root 755'
    grep ' "/var/lib/egressctl/egressctl" ' "$drop_in"
    grep -E -e '--deny[=" ]+denied.test' "$drop_in"
    grep -E -e '--ask[=" ]+other.test' "$drop_in"
    grep ' /var/lib/egressctl/egressctl daemon$' transient
    assert not grep checkout "$drop_in" transient
}
