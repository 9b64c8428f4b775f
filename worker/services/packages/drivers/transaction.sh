#!/bin/sh
# Makes an install all or nothing. The working directory is the sandbox's home.
#
#   run "PATH..." COMMAND...   saves those paths, runs the command, and keeps its work if it succeeds
#   undo                       puts the saved paths back, for the command to try again
#   finish                     puts them back unless the work was kept, and removes every temporary file
#
# Each step may be killed at any point, and `finish` may be run again: $saved exists only while it is whole.
# shellcheck disable=SC2086
state=.sandq-install
saved=$state/saved

# The tools replace the files within a folder, so links to those cost no space and keep the old bytes.
copy() {
    rm -rf "$2"
    [ -e "$1" ] || [ -L "$1" ] || return 0
    mkdir -p "${2%/*}" || return
    { [ -d "$1" ] && cp -al "$1" "${2%/*}" 2>/dev/null; } || cp -af "$1" "${2%/*}"
}

undo() {
    read -r paths <$saved/paths || return
    for path in $paths; do copy $saved/$path ./$path || return; done
}

clean_up() {
    if [ -d $saved ]; then undo && mv $saved $state/undone || return; fi
    rm -rf $state
}

save() {
    mkdir -p $state/saving && echo "$1" >$state/saving/paths || return
    for path in $1; do copy $path $state/saving/$path || return; done
    mv $state/saving $saved
}

case $1 in
run)
    if ! command -v "$3" >/dev/null; then
        echo "sandq: the tool is missing" >&2
        exit 127
    fi
    clean_up && save "$2" && shift 2 && "$@" && mv $saved $state/replaced
    ;;
undo) undo ;;
finish)
    rm -rf "$TMPDIR"
    clean_up
    ;;
esac
