#!/usr/bin/env bats
# shellcheck disable=SC2154  # bats' `run` sets stderr.
# Policies as `check` and `explain` read them.

load ../lab/common

setup() {
    fixtures=$REPO/tests/fixtures/policy
    export EGRESSCTL_DIR=$BATS_TEST_TMPDIR/instance
    cd "$BATS_TEST_TMPDIR" || return
    if [[ -n ${EGRESSCTL:-} ]]; then
        mkdir bin
        ln -s "$(cd "$REPO" && realpath "$EGRESSCTL")" bin/egressctl
        PATH=$PWD/bin:$PATH
    fi
}

assert_normal_form() {
    run_egressctl check "$1"
    assert_output "$(<"$fixtures/forms.normal")"
    assert_stderr ''
}

@test "check prints the normal form, which is its own normal form" {
    assert_normal_form "$fixtures/forms.policy"
    assert_normal_form "$fixtures/forms.normal"
}

@test "files as people save them read like clean ones" {
    local -r clean=$fixtures/forms.policy
    local encoding edit

    for encoding in UTF-16LE UTF-16BE; do
        sed '1s/^/\xef\xbb\xbf/; s/$/\r/' "$clean" | iconv -f UTF-8 -t "$encoding" >saved.policy
        assert_normal_form saved.policy
    done
    for encoding in UTF-16LE UTF-16BE UTF-32; do
        iconv -f UTF-8 -t "$encoding" "$clean" >saved.policy
        run_egressctl 2 check saved.policy
        assert_stderr --partial 'UTF-32 or in UTF-16 with no byte order mark; save it as UTF-8'
    done
    for edit in '1s/^/\xef\xbb\xbf/' 's/ /\t/g' 's/ /\xc2\xa0/g' 's/[a-z]/\U&/g' '1s/$/\xe9/'; do
        LC_ALL=C sed "$edit" "$clean" >saved.policy
        assert_normal_form saved.policy
    done
    tr '\n' '\r' <"$clean" >saved.policy
    assert_normal_form saved.policy
    assert_normal_form <(cat "$clean")
}

@test "every bad line is reported with its place, its text and the fix" {
    cd "$fixtures"
    EGRESSCTL_DIR='' run_egressctl 2 check faults.policy
    assert_output ''
    assert_stderr "$(<faults.expected)"
}

@test "check warns of risky and useless rules, and fails for them only with --strict" {
    cd "$fixtures"
    run_egressctl check risky.policy
    assert_stderr "$(<risky.expected)"
    run_egressctl 1 check --strict risky.policy
}

@test "every preset is built in and draws no warning" {
    local file name
    for file in "$REPO"/policies/*.policy; do
        name=${file##*/}
        run_egressctl check --strict "${name%.policy}"
        assert_output "$(egressctl check "$file")"
    done
}

@test "control bytes and stray bytes are escaped, in JSON too" {
    printf 'allow a\033[2J.example\nallow \377.example\n' >p.policy
    run_egressctl 2 check p.policy
    assert_stderr --partial 'allow a\x1b[2J.example'
    refute_stderr --partial $'\033'
    run_egressctl 2 check --json p.policy
    assert_json '.valid == false and [.errors[] | [.line, .column]] == [[1, 8], [2, 7]]'
}

@test "a bare name is a preset or an installed policy, never a file here" {
    echo 'allow planted.example' | tee team team.policy >pypi
    run_egressctl 2 check team
    assert_stderr --partial 'write ./team'
    run_egressctl check pypi
    refute_output --partial planted

    mkdir -p "$EGRESSCTL_DIR/policies"
    echo 'allow installed.example' >"$EGRESSCTL_DIR/policies/team.policy"
    run_egressctl check team <(echo 'use team')
    assert_output 'allow installed.example tcp 443'
}

@test "an include is relative to its file, and may be reached twice" {
    mkdir sub
    printf 'include sub/a.policy\ninclude "sub/my b.policy"\n' >top.policy
    echo 'include my b.policy # shared' >sub/a.policy
    printf '\nallow b.example\n' >'sub/my b.policy'
    run_egressctl explain top.policy b.example
    assert_output --partial 'by sub/my b.policy:2'
}

@test "a cycle and a 17th level of include are refused" {
    local level
    for level in {0..16}; do
        echo "include $((level + 1)).policy" >"$level.policy"
    done
    echo 'allow deep.example' >17.policy
    run_egressctl check 1.policy
    run_egressctl 2 check 0.policy
    assert_stderr --regexp '^16.policy:1:9: .*limit of 16 levels'

    echo 'include ./15.policy' >17.policy
    run_egressctl 2 check 15.policy
    assert_stderr --regexp '^17.policy:1:9: .*cycle'
}

@test "what is not a policy file is refused with the cause" {
    run_egressctl 2 check "$BASH"
    assert_stderr --partial 'binary file'
    run_egressctl 2 check ./
    assert_stderr --partial 'directory'
    run_egressctl 2 check missing.policy
    assert_stderr --partial 'No such file'
    truncate -s 65M large.policy
    run_egressctl 2 check large.policy
    assert_stderr --partial 'limit of 64 MB'
    mkfifo pipe
    echo 'include pipe' >p.policy
    run_egressctl 2 check p.policy
    assert_stderr --partial 'not a regular file'
}

@test "the rule after the millionth is refused" {
    seq -f 'deny h%.0f' 1000002 >many.policy
    run_egressctl 2 check many.policy
    assert_stderr --regexp '^many.policy:1000001:1: .*limit of 1,000,000'
    refute_stderr --partial 1000002
}

@test "a policy whose tables would pass the limit is refused, with the cause and the fix" {
    echo "allow 10.0.0.0/8 tcp $(seq -s, 1001 2 5000)" >wide.policy
    seq 2000 | awk '{ print "deny 10.0." int($1 / 256) "." $1 % 256, "tcp", 999 + 2 * $1 }' >own.policy
    run_egressctl 2 check wide.policy own.policy
    assert_output ''
    assert_stderr --regexp '2,500,000 entries.* 10\.0\.[0-9.]+ alone needs 2000; join ports into ranges'

    sed 's/tcp .*/tcp 1001/' own.policy >alike.policy
    run_egressctl check wide.policy alike.policy
}

@test "one name takes 30,000 port rules, and is refused past its limit" {
    seq -f 'allow db.test tcp %.0f' 5001 2 65000 >many.policy
    run_egressctl check many.policy
    run_egressctl explain many.policy db.test:64999
    assert_output --partial 'many.policy:30000: allow db.test tcp 64999'
    run_egressctl 1 explain many.policy db.test:64998

    run_egressctl 2 check --json many.policy --allow "*.test udp $(seq -s, 1001 2 7000)"
    assert_json '.errors[0].message | test("db.test need 33000 entries.*32,768")'
}

@test "a newer version of the language is refused with one message" {
    printf 'version 2\nsomething new\n' >p.policy
    run_egressctl 2 check --json p.policy
    assert_json '.errors | length == 1 and (.[0].message | contains("upgrade"))'
}

@test "an empty policy is valid, and check says what it means" {
    run_egressctl check /dev/null
    assert_output ''
    assert_stderr --partial 'denies everything'
}

@test "--allow takes one rule without its verb" {
    run_egressctl check --allow 'a.example tcp 22'
    assert_output 'allow a.example tcp 22'
    run_egressctl 2 check --allow 'allow a.example' --allow $'a.example # x\nallow b.example'
    assert_stderr --regexp '--allow:1:1: .*--allow:2:14: '
}

@test "check --json has the rules, their origins and the digest of the normal form" {
    local -r sum=$(egressctl check pypi | sha256sum)
    run_egressctl check --json pypi
    assert_json ".valid and .warnings == [] and .digest == \"sha256:${sum%% *}\""
    assert_json '.rules[1] | .text == "allow pypi.org tcp 443" and (.origin | test("^preset:pypi:[0-9]+$"))'
}

@test "explain names the line that decides" {
    printf 'allow .example.com\ndeny gist.example.com\n' >p.policy
    run_egressctl explain p.policy 'https://WWW.example.com./a/b?c'
    assert_output 'allowed www.example.com:443/tcp by p.policy:1: allow .example.com tcp 443'
    run_egressctl 1 explain --json p.policy gist.example.com:443
    assert_json '.reason == "deny-rule" and .rule == "p.policy:2" and .lookup == false and .suggestion == null'
    run_egressctl 2 explain missing.policy a.example
}

@test "the rule that explain suggests does allow the destination" {
    local destination
    for destination in a.example a.example:123/udp db:5432 10.1.2.3:22 '[2001:db8::7]:80' \
        192.0.2.9/icmp 127.0.0.1:6379 169.254.169.254:80; do
        run_egressctl 1 explain --json pypi "$destination"
        run_egressctl explain --allow "$(jq -r .suggestion <<<"$output")" "$destination"
    done
}

@test "explain knows loopback as the host, and takes a name's address" {
    run_egressctl explain --allow '@host tcp 11434' '[::1]:11434'
    run_egressctl explain --allow '@host tcp 11434' http://localhost:11434
    run_egressctl explain --allow 'localhost tcp 11434' localhost:11434
    run_egressctl 1 explain pypi localhost:11434
    assert_line 'This rule would permit it: allow localhost tcp 11434'
    run_egressctl 1 explain pypi pypi.org --address 10.1.2.3
    assert_line --partial 'allow pypi.org tcp 443 private'
    run_egressctl 1 explain --json pypi pypi.org --address 169.254.169.254
    assert_json '.reason == "metadata" and .suggestion == null'
}

@test "check and explain say that a wildcard below localhost does not cover curl" {
    run_egressctl check --strict --allow app.localhost:3000
    run_egressctl 1 check --strict --allow '*.localhost tcp 3000 private'
    assert_stderr --partial 'spell each name out'
    run_egressctl check --allow '*.localhost tcp 3000'
    refute_stderr --partial private
    run_egressctl explain --allow '*.localhost tcp 3000 private' app.localhost:3000
    assert_output --partial 'a wildcard does not cover it'
}

@test "a denied name holds beside an address rule, and draws no warning" {
    printf 'allow @internet\ndeny a.example tcp 22\ndeny b.example\n' >p.policy
    run_egressctl check --strict p.policy
    run_egressctl 1 explain p.policy a.example:22
    assert_line --index 0 --partial 'by p.policy:2'
    run_egressctl explain p.policy a.example:23
    assert_output --partial 'by p.policy:1'
    run_egressctl 1 explain p.policy b.example:22
}

@test "explain says when no allow rule can help, and gives a rule its zone" {
    echo 'allow .example tcp 22,443' >ceiling.policy
    run_egressctl 1 explain --json --ceiling ceiling.policy pypi ssh://a.example:443
    assert_json '.obstacle == "ceiling" and .suggestion == null'
    run_egressctl 1 explain --ask a.example a.example
    assert_line --partial 'No allow rule can help: approve it'
    run_egressctl 1 explain --allow 'a.example upload 1M zone web' a.example:22
    assert_line 'This rule would permit it: allow a.example tcp 22 upload 1M zone web'
}

@test "a URL's scheme decides the name check, in a rule and in explain" {
    local url normal
    while read -r url normal; do
        run_egressctl check --allow "$url"
        assert_output "allow $normal"
        run_egressctl explain --allow "$url" "$url"
    done < <(printf '%s\n' 'ssh://a.test a.test tcp 22' 'ssh://a.test:443 a.test tcp 443 opaque' \
        'git://a.test:80 a.test tcp 80 opaque' 'http://a.test:443 a.test tcp 443 http' \
        'ws://a.test:8443 a.test tcp 8443 http' 'http://a.test:8080 a.test tcp 8080' \
        'https://a.test:80 a.test tcp 80 tls' 'wss://a.test:9443 a.test tcp 9443 tls' \
        'https://a.test:8443 a.test tcp 8443' 'ssh://192.0.2.7:443 192.0.2.7 tcp 443')

    run_egressctl check --allow 'https://a.test:80 opaque' --deny ssh://b.test:443
    assert_output $'allow a.test tcp 80 opaque\ndeny b.test tcp 443'
    run_egressctl 1 explain --json --allow a.test ssh://a.test:443
    assert_json '.reason == "no-name" and .suggestion == "a.test tcp 443 opaque"'
    run_egressctl 1 explain --json --allow a.test http://a.test:443
    assert_json '.suggestion == "a.test tcp 443 http"'
}

@test "use passes private, a cap and a zone to the rules that they fit, through another use too" {
    mkdir -p "$EGRESSCTL_DIR/policies"
    printf '%s\n' 'use pypi zone web' 'allow 192.0.2.7 upload 1K' 'deny a.test' 'quiet b.test' \
        >"$EGRESSCTL_DIR/policies/team.policy"
    run_egressctl check <(echo 'use team upload 1M private shared')
    assert_output "$(printf '%s\n' 'allow 192.0.2.7 shared upload 1K' \
        'allow '{files.pythonhosted,pypi}'.org tcp 443 private upload 1M zone web' \
        'deny a.test' 'quiet b.test')"
    run_egressctl explain <(printf 'use pypi\nuse pypi private\n') pypi.org --address fd00::1

    run_egressctl 2 check <(printf 'use pypi private github\nuse pypi private opaque\n')
    assert_stderr --regexp 'presets come before the options.*is for one rule'
    echo 'deny c.test' >"$EGRESSCTL_DIR/policies/private.policy"
    run_egressctl check <(echo 'use private')
    assert_output 'deny c.test'
    run_egressctl 2 check <(echo 'use pypi private')
    assert_stderr --partial 'and also the name of'
}

@test "check warns of each rule that denials or the ceiling leave nothing of, and of no other" {
    printf '%s\n' 'allow .a.test tcp 22,443' 'allow 10.1.0.0/16' 'inbound from 10.0.0.0/8' >ceiling.policy
    printf '%s\n' 'allow *.b.test' 'allow x.a.test tcp 8000-8999' 'allow 10.2.0.0/16' 'ask c.test' \
        'inbound from 192.0.2.7' 'allow *.d.a.test tcp 22,443' 'allow @internet udp' \
        'deny .d.a.test tcp 22' 'deny *.d.a.test tcp 443' \
        'allow *-x.a.test' 'allow y.a.test tcp 1-1000' 'allow 10.0.0.0/8' 'allow @private' >p.policy
    run_egressctl check --json --ceiling ceiling.policy p.policy
    assert_json '[.warnings[].line] == [range(1; 8)]'
    assert_json '.warnings | (.[0].message | test("beyond the ceiling")) and (.[5].message | test("deny"))'
}

@test "explain says when the verdict depends on the name's address" {
    run_egressctl 1 explain --allow '203.0.113.0/24 tcp 22' pypi pypi.org:22
    assert_output --partial 'with --address'
    run_egressctl explain --allow '203.0.113.0/24 tcp 22' pypi pypi.org:22 --address 203.0.113.9
    run_egressctl 1 explain --allow '203.0.113.0/24 tcp 22' pypi pypi.org:23
    refute_output --partial 'with --address'
}

@test "explain says that port 53 goes to the resolver" {
    run_egressctl 1 explain pypi 192.0.2.53:53/udp
    assert_output --partial "always goes to egressctl's resolver"
    refute_output --partial 'would permit'
}

@test "bad usage exits with 2, and help has an example" {
    local word
    for word in '' '*.example' 10.0.0.0/8 @host a.example:0 a.example:1-2 a.example:8/icmp 'a.example tcp 1'; do
        run_egressctl 2 explain pypi "$word"
        assert_stderr --partial 'bad destination'
    done
    for word in check explain; do
        run_egressctl 2 "$word"
        run_egressctl 2 "$word" --unknown
        run_egressctl "$word" --help
        assert_output --partial 'Example:'
    done
}

@test "--deny and --ask add rules as --allow does, each with its own origin" {
    run_egressctl check --json --deny b.test --allow '*.test' --ask c.test --deny 'd.test tcp 22'
    assert_json '.rules | map(.origin + " " + .text) == ["--allow:1 allow *.test tcp 443",
        "--ask:1 ask c.test tcp 443", "--deny:1 deny b.test", "--deny:2 deny d.test tcp 22"]'
    run_egressctl 1 explain --deny pypi.org pypi pypi.org
    assert_line 'denied pypi.org:443/tcp by --deny:1: deny pypi.org'
    run_egressctl 1 explain --ask a.test a.test
    assert_line --partial 'held for approval'

    run_egressctl 2 check --deny 'allow a.test'
    assert_stderr --partial "--deny takes the text after the word 'deny'"
    run_egressctl 2 check --ask $'a.test\nallow b.test'
    assert_stderr --partial '--ask takes one rule'
}

@test "quiet has a normal form, needs no zone, and takes one name and nothing else" {
    printf '%s\n' 'QUIET B.test.' 'quiet *.a.test' 'quiet b.test' 'use codex zone ai' >quiet.policy
    run_egressctl check --strict quiet.policy
    assert_line 'quiet *.a.test'
    assert_line 'quiet github.com'
    assert_equal "$(grep -c 'quiet b.test' <<<"$output")" 1

    local -r form=$output
    run_egressctl check <(echo "$form")
    assert_output "$form"

    for rest in '' 192.0.2.7 @internet a.test:443 https://a.test 'a.test tcp 443' 'a.test b.test'; do
        run_egressctl 2 check <(echo "quiet $rest")
        assert_stderr --partial "error: 'quiet' "
    done
    run_egressctl 1 check --strict <(echo 'quiet *')
}

@test "a name is quiet only where its own policy does not want it" {
    # explains VERDICT IS_QUIET DEST [OPTION...]
    explains() {
        run_egressctl '?' explain --json "${@:4}" quiet.policy "$3"
        assert_json "[.verdict, has(\"quiet\")] == [\"$1\", $2]"
    }

    echo 'quiet .a.test' >quiet.policy
    echo 'quiet b.test' >ceiling.policy
    explains deny true x.a.test
    explains deny true a.test --allow '*' --deny a.test
    explains deny true a.test --ask '*'
    explains deny true _http._tcp.a.test --ask '*'
    explains ask false b.test --ask '*'
    explains ask false a.test --ask a.test
    explains ask false a.test --ask '*' --allow 'a.test tcp 22'
    explains allow false a.test --allow a.test
    explains deny false a.test:22 --allow a.test
    explains deny false a.test --allow a.test --ceiling ceiling.policy
    explains deny false b.test --ceiling ceiling.policy
    run_egressctl 1 explain quiet.policy a.test
    assert_line --partial 'by quiet.policy:1: quiet .a.test'
}
