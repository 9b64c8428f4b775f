# shellcheck shell=sh disable=SC2154
# Every job's program. It counts the jobs that its sandbox has seen, and notes its start and its end in a file
# that all sandboxes share. Only the sleep forks. The job sets $id and $seconds.
read -r run </proc/sys/kernel/random/uuid
read -r worker </ledger/worker
read -r init </proc/1/comm
run=${run##*-}
sandbox=$run count=1
if [ -e seen ]; then
    while read -r sandbox; do count=$((count + 1)); done <seen
    read -r sandbox <seen
fi
note() {
    read -r now _ </proc/uptime
    echo "$1 $id $run $sandbox $count $worker $init $now" >>/ledger/effects
}
note start
echo "$sandbox" >>seen
[ "$seconds" = 0 ] || sleep "$seconds"
note end
echo "$run $count"
