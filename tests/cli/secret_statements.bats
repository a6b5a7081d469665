#!/usr/bin/env bats
# `secret` and `sign` in the commands that need no root.

load ../lab/common

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

@test "--secret takes the text after the word, and never shows a pasted value" {
    run_egressctl check --strict --allow a.example --secret 'KEY for A.example others'
    assert_output $'allow a.example tcp 443\nsecret KEY for a.example others'
    for text in 'KEY=hunter2 for a.example' $'KEY=hunter2\nfor a.example' 'secret KEY=hunter2'; do
        run_egressctl 2 check --secret "$text" --json
        assert_json '.errors | length == 1'
        refute_output --partial hunter2
    done
}

@test "explain says which secret and signature a request would get" {
    printf '%s\n' 'allow *.example.org tcp 22,80,443' 'sign a.example.org' >job.policy
    local -r explain=(explain job.policy --secret 'KEY for a.example.org header X-Key')

    run_egressctl "${explain[@]}" 'POST https://a.example.org/x'
    assert_line --partial 'the value of KEY for its placeholder, by --secret:1'
    assert_line 'It is signed as Web Bot Auth.'
    run_egressctl "${explain[@]}" --json a.example.org
    assert_json '.signed and .secrets == [{name: "KEY", header: "x-key", others: false, rule: "--secret:1"}]'
    run_egressctl "${explain[@]}" http://a.example.org/x
    assert_line 'It gets no secret, since this is not TLS.'
    run_egressctl "${explain[@]}" a.example.org:22
    assert_line 'It gets no secret, since this port is not inspected.'
    run_egressctl "${explain[@]}" --json b.example.org
    assert_json 'has("secrets") or has("signed") or has("inspected") | not'
}

@test "sign-directory reads keys as people save them, and prints only their public halves" {
    openssl genpkey -algorithm ed25519 -out old.key
    openssl genpkey -algorithm ed25519 -out new.key
    run_egressctl sign-directory old.key new.key
    assert_json '.keys | map(keys) == [range(2) | ["crv", "kid", "kty", "use", "x"]]'
    run_egressctl sign-directory old.key new.key --headers https://bot.example
    assert_line --regexp '^Signature: sig1=:[^:]{88}:, sig2=:[^:]{88}:$'

    sed 's/$/\r/' new.key | iconv -t UTF-16 >windows.key
    run_egressctl sign-directory windows.key
    assert_output "$(egressctl sign-directory new.key)"

    openssl pkey -in new.key -outform der -out binary.key
    openssl pkey -in new.key -pubout -out public.key
    openssl pkey -in new.key -aes128 -passout pass:made-up -out locked.key
    : >empty.key
    for fault in 'binary:-inform der' 'public:not a private key' 'locked:is encrypted' 'empty:is empty' 'no:No such file'; do
        run_egressctl 1 sign-directory "${fault%%:*}.key"
        assert_output ''
        assert_stderr --regexp "${fault%%:*}.key.*${fault#*:}"
    done
}
