#!/usr/bin/env bats
# `import --from urls`.

load ../lab/common
load import

@test "each URL becomes one exact rule, spelled as a client sends it, however the list was saved" {
    cat >seen <<'END'
# seen last week
  https://Example.com/a?b=1#part   # a note
https://example.com:443/a?b=1
https://example.com
http://example.com:8080/my file.pdf
https://bücher.example/straße?q=é
https://example.com/@scope%2fname
"https://example.com/quoted",
<https://example.com/mailed>
https://example.com/a/*
https://example.com/b private
END
    imports --from urls --strict -- 'allow read https://example.com/a?b=1 exact' \
        'allow read https://example.com/ exact' \
        'allow read http://example.com:8080/my%20file.pdf exact' \
        'allow read https://xn--bcher-kva.example/stra%C3%9Fe?q=%C3%A9 exact' \
        'allow read https://example.com/@scope%2Fname exact' \
        'allow read https://example.com/quoted exact' 'allow read https://example.com/mailed exact' \
        'allow read https://example.com/a/* exact' \
        'allow read https://example.com/b%20private exact' <seen

    egressctl import --from urls seen >seen.policy
    grep -q '^# .*: ask \*$' seen.policy
    sed 's/$/\r/' seen | iconv -f UTF-8 -t UTF-16 | egressctl import --from urls | diff - seen.policy
    run_egressctl explain seen.policy 'GET https://example.com/a?b=1'
    run_egressctl explain seen.policy 'GET https://example.com/@scope%2fname'
    for other in 'GET https://example.com/a?b=2' 'GET https://example.com/a/x' \
        'GET https://example.com/x' 'POST https://example.com/a?b=1' \
        'GET https://example.com/quoted/info/refs?service=git-upload-pack'; do
        run_egressctl 1 explain seen.policy "$other"
    done
}

@test "a line that is not one URL of one host is left out, and no password is repeated" {
    cat >seen <<'END'
https://example.com/kept
https://*.example.com/a
https://＊.example.com/a
https://.example.com/a
https://。example.com/a
https://example.com:80,443/a
https://example.com private
https://192.0.2.7/a
https://example.com/a/../b
https://example.com/a https://example.org/
example.com/a
https://me:hunter2@example.com/a
https://me:hunter2/x@example.com/b
END
    imports --from urls -- 'allow read https://example.com/kept exact' <seen
    run_egressctl 1 import --from urls --strict --json seen
    assert_json '.skipped | length == 12'
    refute_output --partial hunter2

    run_egressctl 2 import --from urls <(echo example.com)
    assert_stderr --partial 'a URL starts with https:// or http://'
}
