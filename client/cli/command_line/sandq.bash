# shellcheck shell=bash
# Completion of sandq for bash. The program knows its own words; where it offers none, files are completed.
_sandq() {
    mapfile -t COMPREPLY < <("${1/#\~/$HOME}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f1)
}
complete -o default -F _sandq sandq
