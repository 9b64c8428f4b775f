# shellcheck shell=bash
# Adds up the results of tests/run's parts.

passed=0 failed=0 skipped=0
failed_parts=()

# count_failure WHAT [HOW_MANY]
count_failure() {
    failed=$((failed + ${2:-1}))
    failed_parts+=("$1")
}

# count WHAT EXIT_CODE PASSED FAILED SKIPPED
# A runner that exits non-zero has failed whatever it counted: a leak, say, is found after the last test.
count() {
    passed=$((passed + $3)) skipped=$((skipped + $5))
    if (($2 || $4)); then count_failure "$1" $(($4 ? $4 : 1)); fi
}

report_totals() {
    echo
    ((failed == 0)) || printf 'Failed: %s\n' "${failed_parts[@]}"
    echo "$passed passed, $failed failed, $skipped skipped"
    ((failed == 0))
}
