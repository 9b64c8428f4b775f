#!/bin/sh
# Starts a native worker in a container that has SYS_ADMIN but is not privileged.
# Both changes hold only in the container's own mount namespace.
set -eu

# The kernel gives a sandbox a /proc only if the container has one that nothing masks.
mount -t proc -o nosuid,nodev,noexec proc /proc

# The container's own cgroups are mounted read-only, and the sandboxes' cgroups go beneath them.
findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET | while read -r folder; do
    mount -o remount,bind,rw "$folder"
done

exec sandq-worker
