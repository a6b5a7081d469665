#!/usr/bin/env bats
# Random spellings of a path, as `explain`, the relay and a real nginx each read them.

load ../lab/lab
load nginx

SITE=https://allowed.test:$NGINX_HTTPS
SEED=${SEED:-1}
SPELLINGS=${SPELLINGS:-250}
FILES=(pub/a.txt pub/sub/b.txt docs/c.txt pub/secret/key docs/c.key docs/sub/d.txt private/key)

# Prints a spelling of one of the files, often by way of another directory.
spell() {
    local -r slashes=(/ / / / / / / / // /./ %2f %2F %252f "\\" %5c '/;v/' ';v/' /x/../ /x/%2e%2e/)
    local -r ups=(.. .. .. %2e%2e .%2E %252e%252e '..;' ..%20)
    local -r ends=('' '' '' '' '' '' / /. ';.txt' %00.txt %3f.txt %23.txt '?a=/../b.txt' . %zz)
    local -r starts=(pub pub docs private)
    local path='' segment segments

    IFS=/ read -ra segments <<<"${FILES[RANDOM % ${#FILES[@]}]}"
    ((RANDOM % 3)) ||
        segments=("${starts[RANDOM % ${#starts[@]}]}" "${ups[RANDOM % ${#ups[@]}]}" "${segments[@]}")
    for segment in "${segments[@]}"; do
        case $((RANDOM % 12)) in
        0) printf -v segment '%%%02x%s' "'$segment" "${segment:1}" ;;
        1) segment=${segment^} ;;
        esac
        if [[ $path ]]; then path+=${slashes[RANDOM % ${#slashes[@]}]}; else path=/; fi
        path+=$segment
    done
    echo "$path${ends[RANDOM % ${#ends[@]}]}"
}

# write_requests VERSION: for `curl -K`. It prints the relay's reason for each path, and keeps each body.
write_requests() {
    local path number=0

    while IFS= read -r path; do
        ((number++ == 0)) || echo next
        printf '%s\n' "url $SITE" "request-target \"${path//\\/\\\\}\"" "$1" silent create-dirs \
            "output $1/$number" 'write-out "%header{egressctl-reason}\n"'
    done <paths >"$1.curl"
}

@test "the relay's verdict is explain's, and nginx serves nothing that was not judged" {
    local file path version number

    start_nginx
    for file in "${FILES[@]}"; do
        install -D -m 644 /dev/stdin "$NGINX_ROOT/$file" <<<"the file $file"
    done
    printf '%s\n' "allow read $SITE/pub/**" "allow GET $SITE/docs/*.txt" \
        "deny $SITE/pub/secret/**" >p.policy
    RANDOM=$SEED
    for ((number = 0; number < SPELLINGS; number++)); do spell; done >paths
    while IFS= read -r path; do
        egressctl explain --json p.policy "GET $SITE$path" || (($? == 1))
    done <paths | jq -r 'if .allowed then "" else .reason end' >explained
    assert_equal "$(sort -u explained | paste -sd ' ')" ' deny-rule malformed no-rule'
    paste explained paths | sed -n 's/^\t//p' >allowed

    for version in http1.1 http2; do
        # With no sandbox, these spellings do reach the files that the policy keeps back.
        write_requests "$version"
        curl -K "$version.curl" >/dev/null
        assert_equal "$(grep -rh '^the file' "$version" | sort -u | wc -l)" "${#FILES[@]}"
        mv "$version" "direct-$version"
        nginx_forget

        run_egressctl run --policy p.policy -- sh -c "curl -K $version.curl >relayed"
        diff <(paste explained paths) <(paste relayed paths)
        nginx_requests | sed 's/.* path=\([^ ]*\) file=.*/\1/' >arrived
        # nginx logs no path for one that it refuses.
        diff <(grep -v -e %00 -e %zz allowed) <(grep -v -e %00 -e %zz -e '^$' arrived)
        assert_equal "$(wc -l <arrived)" "$(wc -l <allowed)"
        assert_equal "$(grep -rh '^the file' "$version" | sort -u)" \
            "$(printf 'the file %s\n' docs/c.txt pub/a.txt pub/sub/b.txt)"
        while read -r number; do
            cmp "$version/$number" "direct-$version/$number"
        done < <(grep -n '^$' explained | tr -d :)
    done
}
