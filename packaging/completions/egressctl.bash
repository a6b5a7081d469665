# shellcheck shell=bash
# `egressctl complete` does the work. Status 3 adds files, and 4 hands over to the command after --.

_egressctl() {
    local words status=0 i

    COMPREPLY=()
    words=$("${1/#\~/$HOME}" complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" 2>/dev/null) || status=$?
    [[ -z $words ]] || mapfile -t COMPREPLY <<<"$words"
    if ((status == 3)); then
        compopt -o filenames 2>/dev/null
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
    elif ((status == 4)) && declare -F _command_offset >/dev/null; then
        for ((i = 1; i < COMP_CWORD; i++)); do
            [[ ${COMP_WORDS[i]} != -- ]] || break
        done
        _command_offset $((i + 1))
    fi
}

complete -F _egressctl egressctl
