# shellcheck shell=bash
# Functions that all of the project's scripts use.

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# wait_until SECONDS COMMAND...
wait_until() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

# On cgroup v2 systemd owns the tree, and a process gets a part to manage only by asking it.
systemd_owns_cgroups() {
    [[ -d /run/systemd/system && -f /sys/fs/cgroup/cgroup.controllers ]]
}

# Prints the comment at the top of the script.
usage() {
    sed -n '2,/^set /s/^# \?//p' "$0"
}

# build SOURCE FOLDER [CMAKE_FLAG...]
build() {
    local generator=(-G Ninja)
    [[ ! -f $2/CMakeCache.txt ]] || generator=() # a folder keeps the generator that it was made with
    echo "Building in $2" >&2
    cmake -S "$1" -B "$2" "${generator[@]}" "${@:3}" >/dev/null && cmake --build "$2" --parallel "$(nproc)" >&2
}
