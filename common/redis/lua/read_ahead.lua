-- Admits the cancelled jobs that a dispatcher has found by reading ahead from one offset up to another, and returns
-- report_window(). See lib/cancel_filters.lua.

local max_side_jobs, pass, from, to, is_last = next_number(), next_number(), next_number(), next_number(), next_flag()

-- The caller's range must continue what was scanned before, with no record in between.
local function is_contiguous(filters, start)
    return pass > filters.done and (filters.pass <= filters.done or filters.pass == pass) and from <= start
end

local function admit_found(state, filters)
    local start = scanned_to(filters, math.max(state.next, position))
    if not is_contiguous(filters, start) then
        return
    end
    bump_revision()
    while has_more() do
        local job = next_job()
        local number, was_handled = find_filter(filters, job)
        if job.offset >= start and number and number <= pass and not was_handled then
            store_in_side(state, job)
            note_may_have_run(job)
            hand_to_dispatchers(job, job[REFUSAL] or 'cancelled')
        end
    end
    call('HSET', filters.key, 'pass', pass, SCANNED_TO, math.max(start, to), 'done', is_last and pass or filters.done)
end

return fenced(function()
    local state = load_state()
    if state[LATEST_FILTER] then
        admit_found(state, load_filters(partition))
    end
    local count, bytes = side_size()
    if count >= max_side_jobs or bytes >= max_bytes then
        await_room(side_window, count)
    end
    return report_window(state)
end)
