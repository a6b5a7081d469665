# shellcheck shell=bash
# Asks a real shell for its completions.

# assert_completes SHELL LINE WORD...: Tab at the end of LINE offers these WORDs, in sorted order.
assert_completes() {
    local -r words=$("_complete_in_$1" "$REPO/packaging/completions/egressctl.$1" "$2" | sort -u)

    assert_equal "$1: ${words//$'\n'/ }" "$1: ${*:3}"
}

_complete_in_bash() {
    bash -c 'source "$1"
        read -ra COMP_WORDS <<<"$2"
        [[ $2 != *" " ]] || COMP_WORDS+=("")
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _egressctl egressctl "${COMP_WORDS[-1]}"
        printf "%s\n" "${COMPREPLY[@]}"' bash "$@"
}

_complete_in_fish() {
    fish --no-config -c 'set fish_complete_path; source $argv[1]; complete -C $argv[2]' "$@" | cut -f 1
}

# zsh completes only at a terminal. There ^X puts every match on the line, and saves them.
_complete_in_zsh() {
    local -r home=$BATS_TEST_TMPDIR/zsh

    mkdir -p "$home"
    cp "$1" "$home/_egressctl"
    cat >"$home/.zshrc" <<'END'
fpath=($ZDOTDIR $fpath)
autoload compinit && compinit -u
insert_all() { _main_complete; compstate[insert]=all }
zle -C all-matches complete-word insert_all
report() {
    BUFFER=$LINE CURSOR=$#LINE
    zle all-matches
    print -l -- ${=BUFFER#${LINE% *}} >$ZDOTDIR/matches
    exit
}
zle -N report && bindkey '^X' report
PROMPT='ready> '
END
    LINE=$2 ZDOTDIR=$home timeout "$TIMEOUT" zsh -fc 'zmodload zsh/zpty
        zpty shell zsh -d -i
        zpty -r shell seen "*ready> *"
        zpty -w -n shell $(print "\C-X")
        zpty -r shell >/dev/null' 3>&-
    cat "$home/matches" && rm "$home/matches"
}
