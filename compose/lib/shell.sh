# shellcheck shell=bash
# What the project's scripts all need.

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
