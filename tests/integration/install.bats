#!/usr/bin/env bats
# The package and `make install`, in a throwaway root: the lab's overlays on /etc, /usr and /var.
# The two builds are the checkout's and, as the next version, that of a clone of its last commit.

load ../lab/lab
load ../lab/shells

CLONE=/tmp/clone
PACKAGES=/tmp/packages
NEXT=99.0

setup_file() {
    local directory scratch

    unset EGRESSCTL_DIR
    mkdir "$PACKAGES"
    git config --global safe.directory '*'
    git clone --quiet "file://$REPO" "$CLONE"
    make --silent -C "$REPO" deb "BUILD=$BUILD" DEB_STAGE=/tmp/stage "DEBDIR=$PACKAGES"
    make --silent -C "$CLONE" --jobs="$(nproc)" deb BUILD=build "VERSION=$NEXT" "DEBDIR=$PACKAGES"
    for directory in /usr /var/lib /var/cache; do
        scratch=$(mktemp -d)
        mkdir "$scratch"/{upper,work}
        mount -n -t overlay -o "lowerdir=$directory,upperdir=$scratch/upper,workdir=$scratch/work" \
            throwaway "$directory"
    done
    rm "$LAB"/bin/egressctl{,-*}
}

setup() {
    lab_setup
    # The usual places, which are the lab's own.
    export -n EGRESSCTL_DIR
    PATH=$LAB/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
    FIRST=$PACKAGES/egressctl_$("$BUILD/egressctl" --version | cut -d ' ' -f 2)_$(dpkg --print-architecture).deb
}

teardown() {
    if command -v egressctl >/dev/null && [[ -e /run/egressctl ]]; then
        egressctl detach --all >/dev/null 3>&-
        egressctl daemon --stop
    fi
    lab_teardown
}

# The triggers would rebuild the index of every manual page.
run_dpkg() {
    run_command "$1" dpkg --no-triggers --force-unsafe-io "${@:2}"
}

# assert_main_job PROGRAM: as an ordinary user, with no checkout, compiler or kernel header in sight.
assert_main_job() {
    local -r hide='for path in "$REPO" "$BUILD" /tmp/clone /usr/include /usr/lib/{gcc,llvm-*}; do
        [[ ! -d $path ]] || mount -n -t tmpfs hidden "$path"; done; exec "$@"'

    run_command curl -sS https://github.com/
    far_forget
    run_command 6 unshare --mount bash -c "$hide" bash as_user "$1" run --policy pypi -- \
        sh -c 'curl -sS https://pypi.org/ && curl -sS https://github.com/'
    assert_output 'hello from pypi.org'
    assert_stderr --partial 'denied: lookup of github.com'
    not far_queries github
    grep '"verdict":"deny".*"name":"github.com"' /var/log/egressctl/events.jsonl
    # It has that view of the files too.
    run_command "$1" daemon --stop
}

# assert_serves_member PREFIX: the group starts empty, and whoever joins it needs no sudo.
assert_serves_member() {
    local -r member=(setpriv --reuid=nobody --regid=nogroup --groups=egressctl)

    assert_equal "$(getent group egressctl | cut -d : -f 4)" ''
    assert_equal "$(stat -c '%U:%G %a' "$1/libexec/egressctl/egressctl-launch")" 'root:egressctl 4750'
    run_command "${member[@]}" "$1/bin/egressctl" run --policy pypi -- curl -sS https://pypi.org/
    assert_output 'hello from pypi.org'
}

start_job() {
    make_box job
    run_egressctl attach --cgroup "$CGROUP" --netns "$NETNS" --name job --allow 'allowed.test tcp 7'
    run_command in_box job sock lookup allowed.test
}

assert_enforced() {
    run_command in_box job sock open tcp4 connect allowed.test 7
    run_command 1 in_box job sock open tcp4 connect "$DENIED4" 7
    assert_output --partial 'Operation not permitted'
}

@test "the package passes lintian, and its program is hardened" {
    run_command lintian --allow-root --fail-on error,warning "$FIRST"
    dpkg-deb --extract "$FIRST" root
    run_command readelf --wide --program-headers --dynamic --dyn-syms root/usr/bin/egressctl
    assert_line --regexp 'Flags: NOW PIE'
    assert_line --regexp GNU_RELRO
    assert_line --regexp 'GNU_STACK.* RW '
    assert_line --partial __stack_chk_fail
    assert_line --partial printf_chk
}

@test "the installed package does the main job, and a purge leaves nothing" {
    run_dpkg 0 --install "$FIRST"
    assert [ ! -e /run/egressctl ]
    assert_main_job /usr/bin/egressctl
    run_egressctl doctor
    assert_line --regexp '^ok +settings +/etc/egressctl/daemon.conf is valid'
    run_egressctl check /usr/share/doc/egressctl/examples/coding-agent.policy
    diff -r "$REPO/packaging/agents" /usr/share/egressctl/agents

    assert_serves_member /usr
    run_dpkg 0 --purge egressctl
    not dpkg-statoverride --list '*egressctl*'
    for path in /usr/bin /etc /var/log /sys/fs/bpf /usr/share{,/doc}; do
        assert [ ! -e "$path/egressctl" ]
    done
}

@test "an upgrade under traffic opens nothing and breaks nothing, and removal waits for detach" {
    run_dpkg 0 --install "$FIRST"
    start_job
    local -r programs=$(echo /sys/fs/bpf/egressctl/programs-*)

    far_forget
    spawn in_box job traffic 1 stop "$ALLOWED4" "$DENIED4" >traffic.log
    wait_until test -s traffic.log
    run_dpkg 0 --install "$PACKAGES/egressctl_${NEXT}_"*.deb
    : >stop
    wait "$SPAWNED" || fail "$(<traffic.log)"
    refute_far_received "dst=$DENIED4"
    run_command "/proc/$(</run/egressctl/daemon.pid)/exe" --version
    assert_output "egressctl $NEXT"
    assert [ ! -e "$programs" ]
    assert [ -u /usr/libexec/egressctl/egressctl-launch ]
    assert_enforced

    for shell in bash zsh fish; do
        assert_completes "$shell" 'egressctl status j' job
    done
    run_command as_user /usr/bin/egressctl complete events --sandbox ''
    assert_output job

    run_egressctl daemon --stop
    run_dpkg 1 --remove egressctl
    assert_stderr --regexp 'job .*is not removed.*detach --all'
    assert_enforced
    run_egressctl detach --all
    mkdir /etc/systemd/system/agent.service.d
    echo 'ExecCondition=+/usr/bin/egressctl' >/etc/systemd/system/agent.service.d/00-egressctl.conf
    run_dpkg 1 --remove egressctl
    assert_stderr --partial 'a service could no longer start'
    rm -r /etc/systemd/system/agent.service.d
    run_dpkg 0 --purge egressctl
}

@test "make install from a clone does the main job, and uninstall waits for detach" {
    run_command make -C "$CLONE" install BUILD=build
    assert_main_job /usr/local/bin/egressctl
    assert_serves_member /usr/local
    grep -x 'ExecStart=/usr/local/bin/egressctl daemon' /usr/local/lib/systemd/system/egressctl.service
    diff -r "$CLONE/packaging/agents" /usr/local/share/egressctl/agents
    start_job
    run_command 2 make -C "$CLONE" uninstall
    assert_enforced

    run_egressctl detach job
    run_command make -C "$CLONE" uninstall
    hash -r
    run find /usr/local /etc -name '*egressctl*'
    assert_output ''
}

@test "PREFIX and DESTDIR place every file, and edited settings are kept" {
    local -r make=(make -C "$CLONE" BUILD=build PREFIX=/opt/x "DESTDIR=$WORK/a root")
    local -r settings='a root/etc/egressctl/daemon.conf'

    run_command "${make[@]}" install
    assert_equal "$(find 'a root' -type f -not -path 'a root/opt/x/*')" "$settings"
    assert [ -s 'a root/opt/x/share/man/man8/egressctl.8' ]
    'a root/opt/x/bin/kubectl-egressctl' --version
    assert_equal "$(find 'a root' -perm /6000)" ''
    echo 'journal = yes' >"$settings"
    run_command "${make[@]}" install
    run_command "${make[@]}" uninstall
    assert_equal "$(find 'a root' -type f)" "$settings"
    assert_equal "$(<"$settings")" 'journal = yes'
}
