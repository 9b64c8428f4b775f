# shellcheck shell=bash
# Bash reads this before a job's code. Scripts look for their files in `dirname "$0"`, so that gives the
# folder that the job starts in. $0 itself stays the real path, which other programs can open.
unset BASH_ENV
sandq_start_folder=$PWD

dirname() {
    case "$#:${1-}:${2-}" in
    "1:$0:" | "2:--:$0") printf '%s\n' "$sandq_start_folder" ;;
    *) command dirname "$@" ;;
    esac
}
