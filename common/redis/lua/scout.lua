-- Admits, out of turn, the vetoed jobs that a dispatcher has found from one offset up to another, and answers as
-- admit.lua does. See lib/vetoes.lua.

local most_beside, pass, from, to, is_last = next_number(), next_number(), next_number(), next_number(), next_flag()

-- What the caller has read must join on to what is known, with no record between.
local function goes_on(vetoes, start)
    return pass > vetoes.done and (vetoes.pass <= vetoes.done or vetoes.pass == pass) and from <= start
end

local function admit_found(marks, vetoes)
    local start = scouted_to(vetoes, math.max(marks.next, position))
    if not goes_on(vetoes, start) then
        return
    end
    must_be_remembered()
    while has_more() do
        local job = next_job()
        local number, was_answered = find_veto(vetoes, job)
        if job.offset >= start and number and number <= pass and not was_answered then
            store_beside(marks, job)
            note_doubt(job)
            hand_to_dispatchers(job, job.verdict or 'cancelled')
        end
    end
    call('HSET', vetoes.key, 'pass', pass, 'swept', math.max(start, to), 'done', is_last and pass or vetoes.done)
end

return fenced(function()
    local marks = load_marks()
    if marks.latest_veto then
        admit_found(marks, load_vetoes(partition))
    end
    local count, bytes = size_beside()
    if count >= most_beside or bytes >= max_bytes then
        await_room(beside, count)
    end
    return report_window(marks)
end)
