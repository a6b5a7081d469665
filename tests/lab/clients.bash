# shellcheck shell=bash
# For tests of real clients, which the test user runs with nothing configured for egressctl.

# run_allowed OPTION... -- COMMAND...: it succeeds in the sandbox, and nothing is denied.
run_allowed() {
    run_egressctl run --user "$LAB_USER" --fail-on-deny "$@"
}

# assert_host_denied OPTION... -- COMMAND...: COMMAND needs denied.test, and fails for want of it.
assert_host_denied() {
    assert_blocked '.layer == "dns" and .name == "denied.test"' "$@"
    assert_failure
}

# make_repository DIRECTORY: a bare repository with one commit, fit for a static web server.
make_repository() {
    git init -q --initial-branch=main source
    echo 'read me' >source/README
    git -C source add README
    git -C source -c user.name=tester -c user.email=tester@lab.test commit -qm 'Add a README'
    git clone -q --bare source "$1"
    git -C "$1" update-server-info
}

# publish_wheel HOST: `requests` in HOST's index, with its file on PyPI's file host.
publish_wheel() {
    local -r info=requests-2.0.dist-info wheel=requests-2.0-py3-none-any.whl

    mkdir -p "$info"
    printf 'Metadata-Version: 2.1\nName: requests\nVersion: 2.0\n' >"$info/METADATA"
    printf 'Wheel-Version: 1.0\nTag: py3-none-any\n' >"$info/WHEEL"
    : >"$info/RECORD"
    python3 -m zipfile --create built.zip "$info"
    serve_file "files.pythonhosted.org/$wheel" <built.zip
    serve_file "$1/simple/requests/index.html" \
        <<<"<!DOCTYPE html><a href=\"https://files.pythonhosted.org/$wheel\">$wheel</a>"
}

# use_apt_mirror HOST: one package on HOST, and a private apt state that knows no other source.
use_apt_mirror() {
    mkdir -p package/DEBIAN
    printf '%s\n' 'Package: hello' 'Version: 1' 'Architecture: all' 'Maintainer: tester' \
        'Description: hello' >package/DEBIAN/control
    dpkg-deb --build package built.deb >/dev/null
    serve_file "$1/hello.deb" <built.deb
    serve_file "$1/Packages" <<END
$(<package/DEBIAN/control)
Filename: hello.deb
Size: $(stat -c %s built.deb)
SHA256: $(sha256sum built.deb | cut -d ' ' -f 1)
END
    as_user mkdir -p apt/{etc/apt/{apt.conf,preferences}.d,var/{lib/apt/lists,cache/apt/archives}/partial}
    echo "deb [trusted=yes] http://$1/ ./" >apt/etc/apt/sources.list
    echo "Dir \"$WORK/apt\"; Acquire::Retries 0; APT::Update::Error-Mode any;" >apt/apt.conf
    export APT_CONFIG=$WORK/apt/apt.conf
}

# learn_from COMMAND...: runs it in audit mode, and writes learned.policy.
learn_from() {
    run_egressctl run --user "$LAB_USER" --mode audit --events learned.jsonl -- "$@"
    run_command as_user egressctl learn learned.jsonl
    # shellcheck disable=SC2154  # bats' `run` sets it.
    echo "$output" >learned.policy
}

# assert_learned RULE...: those are the statements of learned.policy.
assert_learned() {
    assert_equal "$(sed 's/ *#.*//; /^$/d' learned.policy)" "$(printf '%s\n' "$@")"
}
