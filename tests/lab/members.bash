# shellcheck shell=bash disable=SC2034  # Shares variables with the tests.
# Loaded after `lab`, this gives each test the usual instance, the programs as a package installs
# them, the members alice and bob, and carol, who is none. None of the three may use sudo.
#
#   as_member NAME CMD...    a program: runs CMD as that user
#   $EGRESSCTL_DIR           is not exported. It has links to the usual instance's files, so that
#                            the other helpers work. The settings are /etc/egressctl/daemon.conf.
#
# A file with its own setup or teardown calls members_setup or members_teardown. The pins last from
# one test to the next, so `warm` is not needed.

ALICE_UID=61001 BOB_UID=61002 CAROL_UID=61003 MEMBERS_GID=61000
MEMBERS_PREFIX=/run/members
LAUNCHER=$MEMBERS_PREFIX/libexec/egressctl/egressctl-launch
PATH=$MEMBERS_PREFIX/bin:$PATH

setup() {
    members_setup
}

teardown() {
    members_teardown
}

_install_for_members() {
    local name uid

    sed -i '/^egressctl:/d' /etc/group
    echo "egressctl:x:$MEMBERS_GID:alice,bob" >>/etc/group
    for name in alice bob carol; do
        uid=${name^^}_UID
        echo "$name:x:${!uid}:${!uid}::/tmp/$name:/bin/bash" >>/etc/passwd
        echo "$name:*:19000::::::" >>/etc/shadow
        echo "$name:x:${!uid}:" >>/etc/group
    done
    install -D -t "$MEMBERS_PREFIX/bin" "$BUILD/egressctl"
    install -D -t "${LAUNCHER%/*}" "$BUILD"/egressctl-{dns,export,relay,docker,podman,kube,webhook,watch}
    install -g "$MEMBERS_GID" -m 4750 "$BUILD/launch/egressctl-launch" "$LAUNCHER"
}

members_setup() {
    local name

    [[ -d $MEMBERS_PREFIX ]] || _install_for_members
    unset _KEPT_PINS
    lab_setup
    export -n EGRESSCTL_DIR
    mkdir -p "$EGRESSCTL_DIR" /etc/egressctl
    ln -s -t "$EGRESSCTL_DIR" /run/egressctl/{api.sock,daemon.pid,state} \
        /var/log/egressctl/{events.jsonl,daemon.log} /etc/egressctl/daemon.conf
    for name in alice bob carol; do
        install -d -m 700 -o "$name" -g "$name" "/tmp/$name"
    done
}

members_teardown() {
    local result=0

    lab_teardown || result=$?
    # The launcher clears ASAN_OPTIONS, so a daemon that a member has started reports to its log.
    ! grep -sE -A 40 'ERROR: [A-Za-z]+Sanitizer|runtime error:' /var/log/egressctl/daemon.log || result=1
    rm -rf /run/egressctl /var/log/egressctl /etc/egressctl /tmp/{alice,bob,carol}
    return "$result"
}
