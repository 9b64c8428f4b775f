-- Gives a dispatcher jobs that no worker will run, for it to publish their results.
-- Answers {now, {{number, record, attempt, verdict, outcome, note}, ...}}.

return fenced(function()
    allow_when_full()
    local taken = {}
    for i, number in ipairs(call('ZRANGE', answers_key, 0, next_number() - 1)) do
        local job = load_job(number)
        move_to_me(job)
        local payload = load_hash(job.key, { 'record', 'outcome', 'note' })
        taken[i] = { number, payload.record, job.attempt or 0, job.verdict or '', payload.outcome, payload.note }
    end
    return { now(), taken }
end)
