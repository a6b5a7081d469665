#!/usr/bin/env bats
# Keeps the pages true to the tree and to the binary.

load ../lab/common

setup() {
    cd "$REPO" || return
    PAGES=(README.md docs/*.md tests/README.md)
    export EGRESSCTL_DIR=$BATS_TEST_TMPDIR/instance
}

# anchors PAGE: as a code host makes them from the headings.
anchors() {
    sed -n 's/^#\+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

@test "every link leads to a file, and to a heading in it" {
    local page link target count=0

    while IFS=: read -r page link; do
        target=${link%%#*}
        target=${target:+$(dirname "$page")/$target}
        [[ -e ${target:=$page} ]] || fail "$page links to $link"
        [[ $link != *'#'* ]] || anchors "$target" | grep -qxF "${link#*#}" ||
            fail "$page links to $link, which has no such heading"
        count=$((count + 1))
    done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "${PAGES[@]}")
    assert [ "$count" -gt 50 ]
}

@test "the README lists every page" {
    local page

    for page in docs/*.md; do
        grep -qF "($page)" README.md || fail "the README does not link to $page"
    done
}

@test "every source file that the architecture names exists" {
    local path

    while read -r path; do
        [[ -e $path || -e userspace/$path ]] || fail "docs/architecture.md names $path"
    done < <(grep -oP '`\K\w+/[\w./]+\.[ch](?=`)' docs/architecture.md)
}

@test "every policy in the pages is valid" {
    local policy

    # A block with no language, whose first line is a statement.
    awk -v out="$BATS_TEST_TMPDIR" '
        /^```/ { fenced = !fenced; fresh = fenced && $0 == "```"; file = ""; next }
        fresh && /^(allow|deny|ask|use|inbound) / { file = out "/" ++count ".policy" }
        { fresh = 0 }
        file { print > file }' "${PAGES[@]}"
    : >"$BATS_TEST_TMPDIR/team.policy"
    assert [ -e "$BATS_TEST_TMPDIR/4.policy" ]
    for policy in "$BATS_TEST_TMPDIR"/*.policy; do
        run_egressctl check "$policy"
    done
}

@test "every command line in the pages has a real command and real options" {
    local command words option

    while read -r command words; do
        run_egressctl "$command" --help
        while read -r option; do
            assert_output --partial "$option"
        done < <(grep -oP '(^| )\K--[a-z-]+' <<<"${words%% -- *}")
    done < <(grep -ohP '^(\$ )?(sudo )?egressctl \K[a-z][^|#]*' <(
        awk '/^ *```/ { fenced = !fenced; next } fenced' "${PAGES[@]}"
    ) | sort -u)
}
