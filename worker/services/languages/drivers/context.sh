# shellcheck shell=bash disable=SC2016
# Runs the cells of a Bash context. docs/reference/sessions.md has its protocol with the worker.
#
# Cells are sourced at the top level, so that what they declare is global. They share this shell's names, so
# the driver's start with __sandq_, and it calls builtins as such.

# Each cell gets the streams anew, whatever the last one did to them. The driver's own go nowhere.
exec 200<&3 201<&0 202>&1 203>&2 3<&- </dev/null >/dev/null 2>&1
shopt -s expand_aliases
set -o errtrace
BASH_ARGV0=bash

declare -A __sandq_given=() __sandq_before=()
__sandq_cwd='' __sandq_reply='{}' __sandq_errexit='' __sandq_stopped=''

# Bash cannot throw. To leave a cell from any depth, a DEBUG trap returns in place of each next command.
__sandq_unwind='{ if [[ ${BASH_SOURCE[*]} == */dev/fd/204* ]]; then builtin return "$__sandq_stopped"; fi; } 2>/dev/null'
__sandq_stop='[[ $- != *e* ]] || __sandq_errexit=1; builtin set +e -T; builtin trap -- "$__sandq_unwind" DEBUG'
__sandq_on_interrupt="{ __sandq_stopped=130; $__sandq_stop; } 2>/dev/null"

# Under `set -e` a failure ends the cell, not the shell.
__sandq_on_error='{ __sandq_failed=$?; if [[ $- == *e* && $BASHPID == "$$" ]]; then __sandq_stopped=$__sandq_failed; '
# shellcheck disable=SC2064
trap "$__sandq_on_error$__sandq_stop; fi; } 2>/dev/null" ERR

__sandq_set_variable() {
    builtin local __sandq_name=${1%%=*}
    [[ $__sandq_name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] || builtin return 0
    [[ ! -v $__sandq_name ]] || __sandq_before[$__sandq_name]=${!__sandq_name}
    __sandq_given[$__sandq_name]=${1#*=}
    builtin export -- "${1?}"
}

# Restores the variables and the folder, apart from what the cell has changed itself.
__sandq_restore() {
    builtin local __sandq_name
    for __sandq_name in "${!__sandq_given[@]}"; do
        if [[ ${!__sandq_name-} != "${__sandq_given[$__sandq_name]}" ]]; then
            builtin continue
        elif [[ ${__sandq_before[$__sandq_name]+set} ]]; then
            builtin export -- "$__sandq_name=${__sandq_before[$__sandq_name]}"
        else
            builtin unset -v "$__sandq_name"
        fi
    done
    __sandq_given=() __sandq_before=()
    [[ ! $__sandq_cwd || ! . -ef $__sandq_cwd ]] || builtin cd -- "$__sandq_came_from" || builtin true
}

__sandq_receive() {
    builtin local __sandq_word TMOUT=0
    __sandq_code='' __sandq_cwd='' __sandq_args=()
    while IFS='' builtin read -r -d '' -u 200 __sandq_word || builtin exit 0; [[ $__sandq_word ]]; do
        case $__sandq_word in
        code=*) __sandq_code+=${__sandq_word#*=} ;;
        cwd=*) __sandq_cwd=${__sandq_word#*=} ;;
        path=*) PATH=${__sandq_word#*=}${PATH-} ;;
        arg=*) __sandq_args+=("${__sandq_word#*=}") ;;
        env=*) __sandq_set_variable "${__sandq_word#*=}" ;;
        esac
    done
    builtin printf '\n' >&200
}

__sandq_enter_folder() {
    __sandq_came_from=${PWD-}
    [[ ! $__sandq_cwd ]] || builtin cd -- "$__sandq_cwd" && builtin return
    if [[ -d $__sandq_cwd ]]; then
        __sandq_reply='{"bad_cwd":13}' # EACCES
    else
        __sandq_reply='{"bad_cwd":2}' # ENOENT
    fi
    __sandq_cwd=''
    builtin return 1
}

# Replies for the cell that has ended with the status $1, and waits for a cell that can run.
__sandq_next() {
    builtin trap : INT
    [[ $- != *e* ]] || __sandq_errexit=1
    builtin set +e
    [[ ! -v __sandq_code ]] || __sandq_reply="{\"exit_code\":${__sandq_stopped:-$1}}"
    while
        __sandq_restore
        builtin printf '%s\n' "$__sandq_reply" >&200
        __sandq_receive
        ! __sandq_enter_folder
    do :; done
    [[ ! $__sandq_errexit ]] || builtin set -e
    __sandq_errexit='' __sandq_stopped=''
    builtin trap -- "$__sandq_on_interrupt" INT
}

# The outer loop is for a cell's stray `break`.
while :; do
    while
        __sandq_status=$?
        [[ ! $__sandq_stopped ]] || { builtin trap - DEBUG; builtin set +T; }
        __sandq_next "$__sandq_status"
    do
        builtin set -- "${__sandq_args[@]}"
        builtin source /dev/fd/204 204<<<"$__sandq_code" <&201 >&202 2>&203 200<&- 201<&- 202>&- 203>&-
    done
done
