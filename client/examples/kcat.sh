#!/bin/bash
# Sends one job and prints its result, with a plain Kafka client and nothing of sandq's.
# usage: kcat.sh [JOB]
set -euo pipefail

job=${1:-'{"language": "python", "code": "print(6 * 7)"}'}
namespace=${SANDQ_NAMESPACE:-sandq}
kcat=(kcat -q -b "${SANDQ_KAFKA:-127.0.0.1:9092}")

# A result repeats this header of its job's record, which tells ours from everyone else's.
mine=$(cat /proc/sys/kernel/random/uuid)
minute_ago_ms=$((($(date +%s) - 60) * 1000))
printf '%s' "$job" | "${kcat[@]}" -P -D '\0' -t "$namespace.jobs" -H "sandq-correlation=$mine"

# Each line is a record's headers, a tab and its value. Starting from a time leaves the topic's history unread.
while :; do
    records=$("${kcat[@]}" -C -e -t "$namespace.results" -o "s@$minute_ago_ms" -f '%h\t%s\n')
    if result=$(grep -m 1 -F "sandq-correlation=$mine" <<<"$records"); then
        printf '%s\n' "${result##*$'\t'}"
        break
    fi
    sleep 0.2
done
