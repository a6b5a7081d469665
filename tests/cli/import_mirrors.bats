#!/usr/bin/env bats
# `import` of the mirrors that clients are set to use. npm's test is with the slow clients.

load ../lab/common

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# mirrors CLIENT VARIABLE=VALUE...: imports with only that in the environment, and keeps the rules.
mirrors() {
    run_command env -i HOME="$PWD" PATH="$PWD:/usr/bin" "${@:2}" "$BUILD/egressctl" import --from "$1"
    refute_output --partial secret
    refute_stderr --partial secret
    output=$(sed '/^#/d; /^$/d' <<<"$output" | sort)
}

@test "apt, from both forms of sources and a list of mirrors" {
    mkdir -p etc/apt/{sources.list,apt.conf,preferences}.d var/lib/apt/lists var/cache/apt
    printf '%s\n' 'deb http://user:secret@one.example/debian stable main' '# deb http://off.example/ ./' \
        'deb file:/srv/packages ./' "deb mirror+file:$PWD/mirrors stable main" >etc/apt/sources.list
    printf '%s\n' 'Types: deb' 'URIs: https://two.example:8443/debian' 'Suites: stable' \
        'Components: main' >etc/apt/sources.list.d/two.sources
    printf '# nearest first\nhttps://three.example/debian/\tpriority:1\n' >mirrors
    echo "Dir \"$PWD\"; Acquire::http::Proxy \"http://user:secret@proxy.example:3142\";" >apt.conf

    mirrors apt APT_CONFIG="$PWD/apt.conf"
    assert_output $'allow one.example tcp 80\nallow three.example tcp 443\nallow two.example tcp 8443'
    assert_stderr --partial 'the proxy proxy.example:3142'
}

@test "apt's list of mirrors is read once, and not without end under other names" {
    { head -c 1000000 /dev/zero | tr '\0' '#' && printf '\nhttps://one.example/\n'; } >mirrors
    printf '#!/bin/sh\ncat sources\n' | install /dev/stdin apt-get
    ln -s /bin/true apt-config

    printf 'mirror+file:mirrors\n%.0s' {1..40} >sources
    mirrors apt
    assert_output 'allow one.example tcp 443'

    mkdir {1..40}
    printf 'mirror+file:%s/../mirrors\n' {1..40} >sources
    run_command 1 env PATH="$PWD:/usr/bin" "$BUILD/egressctl" import --from apt
    assert_stderr --partial 'too many long lists of mirrors'
}

@test "pip, where the environment beats the file" {
    cat >pip.conf <<'END'
[global]
index-url = https://user:secret@one.example/simple
extra-index-url =
    http://[2001:db8::7]:8080/simple?token=secret
    https://secret.example/unescaped@three.example/simple
END
    mirrors pip PIP_CONFIG_FILE=pip.conf
    assert_output $'allow 2001:db8::7 tcp 8080\nallow one.example tcp 443'
    assert_stderr --partial 'unescaped'
    mirrors pip PIP_CONFIG_FILE=pip.conf PIP_INDEX_URL=https://four.example/ PIP_EXTRA_INDEX_URL=/srv
    assert_output 'allow four.example tcp 443'
    mirrors pip PIP_CONFIG_FILE=/dev/null
    assert_output 'use pypi'
}

@test "conda, through a stand-in that answers in its form" {
    install /dev/stdin conda <<'END'
#!/bin/sh
[ "$*" = 'info --json' ] && echo '{"channels": ["https://one.example/team/linux-64",
  "https://one.example/team/noarch", "https://user:secret@two.example:8443/t/secret/x/noarch",
  "file:///srv/noarch", "https://alias.example/nodefaults/noarch"]}'
END
    mirrors conda
    assert_output $'allow one.example tcp 443\nallow two.example tcp 8443'

    sed -i 's/{"channels"/{"offline": true, "channels"/' conda
    mirrors conda
    assert_output ''
    assert_stderr --partial offline
}

@test "a client that is missing or fails is an error" {
    run_command 1 env PATH="$PWD" "$BUILD/egressctl" import --from npm
    assert_stderr --partial 'npm is not on the PATH'
    ln -s /bin/false pip
    run_command 1 env PATH="$PWD" "$BUILD/egressctl" import --from pip
    assert_output ''
}
