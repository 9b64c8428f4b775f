# shellcheck shell=bash
# Background processes, each known by a path: PATH.id, PATH.command and PATH.log are its files.

# Prints the process's id, start time and boot, since the id alone may have been used again.
process_identity() {
    local stat fields
    stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 1
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} != Z ]] && echo "$1 ${fields[19]} $(</proc/sys/kernel/random/boot_id)"
}

# Prints the id of the process, and fails if it is not running.
process_id() {
    local pid rest
    [[ -s $1.id ]] && read -r pid rest <"$1.id" || return 1
    [[ $(process_identity "$pid") == "$pid $rest" ]] && echo "$pid"
}

process_runs() {
    process_id "$1" >/dev/null
}

process_ended() {
    ! process_runs "$1"
}

# process_start PATH RUNNER COMMAND...    RUNNER is `command` or `as_root`.
process_start() {
    local path=$1 runner=$2 pid
    shift 2
    echo "$*" >"$path.command"
    touch "$path.log"
    # The child reports its own id, since sudo and setsid fork on the way to it.
    # shellcheck disable=SC2016
    pid=$("$runner" setsid --fork sh -c 'echo $$; exec "$@" >>"$0" 2>&1' "$path.log" "$@" </dev/null)
    process_identity "$pid" >"$path.id" || true
}

# process_stop PATH RUNNER
process_stop() {
    local path=$1 runner=$2 pid signal
    for signal in TERM KILL; do
        pid=$(process_id "$path") || break
        "$runner" kill -s "$signal" "$pid" || true
        wait_until 45 process_ended "$path" || true
    done
    process_ended "$path"
}
