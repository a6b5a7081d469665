#!/usr/bin/env bats
# shellcheck disable=SC2016  # Expanded by the shells inside.
# Real git and git-lfs under `fetch` and `push`, against `git http-backend`.

load ../lab/lab
load ../lab/warm
load github
load nginx

OWN_BRANCHES=(--allow "fetch,push $APP branch agent/*" --secret 'GITHUB_TOKEN for github.com')
PERMIT='The user can permit it with this rule: allow'

# A commit that git sends in chunks, after a probe, on the branch `large`.
commit_large() {
    as_user sh -ec 'cd app && git config core.compression 0 && git checkout -qb large
        head -c 12M /dev/urandom >blob && git add blob && git commit -qm large && git checkout -q main'
}

# add_branches REPOSITORY COUNT: each with a commit of its own.
add_branches() {
    seq "$2" | sed "s|.*|commit refs/heads/b&\ncommitter a <a@allowed.test> & +0000\ndata $((${#1} + 1))\n$1\n|" |
        git -C "$1" fast-import --quiet
}

@test "read lets git clone and fetch in each protocol, and send nothing else" {
    start_github
    as_user git init -q --object-format=sha256 new
    as_user git -C new commit -q --allow-empty -m 1
    publish new acme/new
    add_branches "$LAB/www/github/acme/app.git" 40
    add_branches app 100
    chown -R "$LAB_USER" app

    GITHUB_TOKEN=$TOKEN start_sandbox --allow 'read https://github.com/acme/**' \
        --deny 'POST https://github.com/acme/new.git/git-upload-pack' --secret 'GITHUB_TOKEN for github.com'
    for version in 0 1 2; do
        git="git -c protocol.version=$version"
        inside 0 "GIT_TRACE_CURL=$WORK/trace$version $git clone -q $APP.git full$version"
        grep -qi 'Send header: Content-Encoding: gzip' "trace$version"
        inside 0 "$git clone -q --depth 1 --filter=blob:none $APP part$version && cat part$version/file"
        assert_output 3
        inside 0 "$git -C part$version fetch -q --deepen 1 && git -C part$version rev-list --count HEAD"
        assert_output 2
        inside 0 "cp -r app many$version && $git -C many$version fetch -q"
    done
    inside 0 'git clone -q https://github.com/acme/new sha256'

    is_refused 128 'git clone https://github.com/else/library' 'Cause: no rule allows it' \
        "$PERMIT fetch https://github.com/else/library"
    for version in 0 2; do
        is_refused 128 "git -c protocol.version=$version clone https://github.com/acme/new.git denied" \
            'remote error: egressctl' 'deny POST https://github.com/acme/new.git/git-upload-pack'
    done
    is_refused 1 'git -C app push origin main:agent/x' "$PERMIT push $APP branch agent/x"
    is_refused 22 "curl -sSf -H 'Content-Type: application/x-git-upload-pack-request' -d data $APP/git-upload-pack" 400
}

@test "a push moves only the branches of its rule, and git says why not" {
    start_github
    publish app acme/other
    commit_large
    as_user ssh-keygen -q -t ed25519 -N '' -f key
    as_user git -C app commit -q --allow-empty -m 4
    # The user's own helper is neither asked nor told anything.
    as_user git config --global credential.helper "store --file $WORK/stored"
    as_user tee stored <<<'https://tester:their-own@github.com'
    local -r signed="-c gpg.format=ssh -c user.signingKey=$WORK/key push --signed"

    GITHUB_TOKEN=$TOKEN start_sandbox "${OWN_BRANCHES[@]}"
    inside 0 'git -C app push origin main:agent/x main:agent/größe'
    inside 0 "git -C app $signed origin main:agent/signed"
    inside 0 "git clone -q --depth 1 $APP part && git -C part push origin main:agent/shallow"
    assert_event '.refs == ["refs/heads/agent/signed"] and .verdict == "allow"'

    is_refused 1 'git -C app push origin main' "remote: $PERMIT push $APP branch main" \
        '[remote rejected] main -> main (refused by egressctl: no-rule)'
    is_refused 1 'git -C app push origin main:agent/y main:second' "$PERMIT push $APP branch second" \
        '[remote rejected] main -> agent/y'
    is_refused 1 "git -C app $signed origin main" "$PERMIT push $APP branch main"
    is_refused 1 'git -C app push origin main:refs/tags/agent/x' 'Cause: it pushes a tag'
    is_refused 1 'git -C app push origin :agent/x' 'Cause: it deletes a ref'
    is_refused 1 'git -C app push -o merge_request.auto_merge origin main:agent/y' 'Cause: it has push options'
    is_refused 1 "git -C app push origin main:agent/$'\\xe9'" 'a ref that is not valid'
    is_refused 128 'git -C app push https://github.com/acme/other main:agent/x' \
        "remote: $PERMIT push https://github.com/acme/other"
    is_refused 128 'git -C app -c credential.helper= -c "credential.helper=store --file ../stored" push origin main:agent/y' \
        'remote: Cause:' credential
    # The probe, of four bytes, changes nothing.
    UNSEEN='\S+ .* body=([^4]|4[0-9])[0-9]*' is_refused 1 'git -C app push origin large:main' \
        "remote: $PERMIT push $APP branch main"

    # Git never compresses a push, but a server would take one.
    printf '0078%040d %s refs/heads/%s\0 report-status0000' 0 "$(git -C app rev-parse main~)" mainline |
        gzip >push.gz
    is_refused 0 "curl -sS -u x:\$GITHUB_TOKEN -H 'Content-Type: application/x-git-receive-pack-request' -H 'Content-Encoding: gzip' --data-binary @push.gz $APP/git-receive-pack"
    assert_output --partial 'ng refs/heads/mainline egressctl'

    inside 0 'git -C app push origin large:agent/large'
    run server_refs acme/app
    assert_output "$(printf 'refs/heads/%s\n' agent/{größe,large,shallow,signed,x} main)"
    assert_equal "$(git -C "$LAB/www/github/acme/app.git" rev-parse main)" "$(git -C app rev-parse main~)"
    assert_equal "$(<stored)" 'https://tester:their-own@github.com'

    # With no sandbox, the server takes those pushes, and the witness sees them.
    local -r push=(as_user git -C app -c credential.helper= push -q) site=https://x:$TOKEN@github.com
    far_forget
    run_command "${push[@]}" "$site/acme/app" main main:agent/y main:second main:refs/tags/agent/x :refs/heads/agent/x
    run_command "${push[@]}" -o merge_request.auto_merge "$site/acme/app" +large:main
    run_command "${push[@]}" "$site/acme/other" main:agent/x
    far_requests 'method=POST host=\S+ path=/acme/other'
    run server_refs acme/app
    assert_line refs/heads/second
    assert_line refs/tags/agent/x
    refute_line refs/heads/agent/x
}

@test "over HTTP/2, a large push goes or is refused, and a push can wait for a person" {
    local -r url=https://github.com:$NGINX_HTTPS/acme/app

    start_github
    commit_large
    start_nginx 'location /acme/ { proxy_pass http://127.0.0.1; proxy_set_header Host github.com; }'
    GITHUB_TOKEN=$TOKEN start_sandbox --allow "fetch,push $url branch agent/*" \
        --ask "push $url branch release" --secret 'GITHUB_TOKEN for github.com'
    as_user git -C app remote set-url origin "$url"
    as_user git config --global "credential.https://github.com:$NGINX_HTTPS.helper" \
        '!echo username=git; echo "password=$GITHUB_TOKEN"; :'
    UNSEEN='\S+ .* body=([^4]|4[0-9])[0-9]*' is_refused 1 'git -C app push origin large:main' \
        "remote: $PERMIT push $url branch main"
    is_refused 1 'git -C app push origin main:other' "remote: $PERMIT push $url branch other"
    inside 0 "git -C app push origin large:agent/large && git clone -qb agent/large $url again"
    assert_equal "$(git hash-object again/blob)" "$(git -C app rev-parse large:blob)"

    # A push is one question, though git makes several requests.
    far_forget
    begin_inside 'git -C app push origin main:release'
    approve_the_one git-receive-pack
    end_inside 0
    assert_equal "$(server_refs acme/app)" "$(printf 'refs/heads/%s\n' agent/large main release)"
    not nginx_requests 'protocol=HTTP/1.1'
}

@test "git-lfs downloads under fetch, and uploads only under push" {
    start_github
    publish app acme/other
    as_user sh -ec 'git lfs install --skip-repo && cd app && git lfs install && git lfs track "*.bin"
        echo weights >model.bin && git add . && git commit -qm model'

    GITHUB_TOKEN=$TOKEN start_sandbox "${OWN_BRANCHES[@]}" --policy github-read \
        --allow 'PUT https://github-cloud.s3.amazonaws.com'
    for checks_locks in true false; do
        UNSEEN='\S+/lfs/\S+' is_refused 2 \
            "git -C app -c lfs.https://github.com/.locksverify=$checks_locks lfs push https://github.com/acme/other main" \
            "$PERMIT push https://github.com/acme/other"
    done
    assert_stderr --partial objects/batch
    inside 0 'git -C app push origin main:agent/model'
    inside 0 "git clone -qb agent/model $APP again && cat again/model.bin"
    assert_output weights
}
