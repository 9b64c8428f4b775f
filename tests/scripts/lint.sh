# shellcheck shell=bash
# The linters. Each counts as one test.

# shellcheck disable=SC2034
lint_packages=(git clang-format clang-tidy shellcheck python3-venv)
clang_version=14

# Prints the folder of ruff and mypy. They come from pip, at versions that do not depend on the distribution.
python_linters() {
    local requirements=tests/scripts/requirements.txt venv
    venv=${XDG_CACHE_HOME:-$HOME/.cache}/sandq/linters-$(/usr/bin/python3 --version | cat - $requirements | sha256sum | cut -c1-12)
    if [[ ! -f $venv/complete ]]; then
        /usr/bin/python3 -m venv --clear "$venv" >&2 &&
            "$venv/bin/pip" install --quiet --requirement $requirements >&2 &&
            touch "$venv/complete" || return
    fi
    echo "$venv/bin"
}

# Prints the project's files that match the patterns, also those not yet committed.
project_files() {
    local file
    git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
        [[ ! -f $file ]] || echo "$file"
    done
}

shell_scripts() {
    project_files | xargs awk 'FILENAME ~ /\.sh$/ || /^#!.*sh$/ { print FILENAME } { nextfile }'
}

# lint COMMAND... <FILES
lint() {
    local name=${1##*/} code=0
    echo "== $name ${2:-}"
    xargs "$@" 2>&1 || code=$?
    count "$name" "$code" $((code == 0)) 0 0
}

# clang-tidy takes minutes of CPU, so it runs in the background at the lowest priority.
start_clang_tidy() {
    project_files '*.c' | nice -n 19 xargs --max-args 4 --max-procs "$(nproc)" \
        clang-tidy --quiet -p "$SANDQ_TEST_BUILD" >"$SANDQ_TEST_BUILD/clang-tidy.log" 2>&1 &
    clang_tidy=$!
}

finish_clang_tidy() {
    local code=0
    [[ -n ${clang_tidy:-} ]] || return 0
    echo "== clang-tidy"
    wait "$clang_tidy" || code=$?
    sed '/^[0-9]* warnings\? generated\.$/d' "$SANDQ_TEST_BUILD/clang-tidy.log"
    count clang-tidy "$code" $((code == 0)) 0 0
}

# Versions of clang-format and clang-tidy disagree with each other, so only one version's verdict counts.
lint_c() {
    if [[ $(clang-format --version) != *"version $clang_version."* ]]; then
        echo "== clang-format and clang-tidy are skipped: the code is held to their version $clang_version, Debian 12's"
        count "the C linters" 0 0 0 2
        return
    fi
    lint clang-format --dry-run --Werror < <(project_files '*.c' '*.h')
    start_clang_tidy
}

run_lint() {
    local tools
    tools=$(python_linters)
    lint_c
    lint shellcheck < <(shell_scripts)
    lint "$tools/ruff" check --quiet < <(project_files '*.py')
    lint "$tools/ruff" format --quiet --diff < <(project_files '*.py')
    lint "$tools/mypy" --no-error-summary < <(project_files '*.py' ':!tests/e2e' ':!tests/conftest.py')
}
