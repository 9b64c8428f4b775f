-- Gives a dispatcher jobs that no worker will run, so that it publishes their results. Returns {now, {{number, record,
-- attempt, refusal, outcome, note}, ...}}.

return fenced(function()
    allow_when_full()
    local taken = {}
    for i, number in ipairs(call('ZRANGE', dispatcher_queue_key, 0, next_number() - 1)) do
        local job = load_job(number)
        move_to_me(job)
        local payload = load_hash(job.key, { 'record', 'outcome', 'note' })
        taken[i] = { number, payload.record, job.attempt or 0, job[REFUSAL] or '', payload.outcome, payload.note }
    end
    return { now(), taken }
end)
