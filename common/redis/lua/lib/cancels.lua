-- Carrying out session.kill and cancel. Jobs have no index by id or batch, which every job would pay for: the
-- cancels of one call share one walk over the windows.

local function stop_running(job, cause)
    if job.cancelled ~= 'kill' then
        set_field(job, 'cancelled', cause)
    end
    call('SADD', cancels_key(job.holder), job.number)
    wake(job.holder)
end

-- An earlier session.kill is left to give its own answer.
local function cancel_jobs_of(session)
    local jobs = asides_of(session)
    if session.current then
        jobs[#jobs + 1] = load_job(session.current)
    end
    for _, number in ipairs(call('ZRANGE', waiting_key(session.name), 0, -1)) do
        jobs[#jobs + 1] = load_job(number)
    end
    for _, job in ipairs(jobs) do
        if job.manner ~= 'kill' and job.holder then
            stop_running(job, 'kill')
        elseif job.manner ~= 'kill' then
            hand_to_dispatchers(job, 'cancelled')
            drop_from_line(session, job)
            if not session.live then
                remember_end(session.name, 'session_closed')
            end
        end
    end
end

-- The offset below which the cancel holds in that partition.
local function limit_in(cancel, name, ends)
    if cancel.only_in and cancel.only_in ~= name then
        return 0
    end
    return math.min(name == partition and cancel.offset or ends[name], (cancel.only_at or math.huge) + 1)
end

local function stop_job(cancel, job, touched)
    if is_settled(job) then
        return
    elseif job.holder then
        cancel.running = cancel.running + 1
        return stop_running(job, 'cancel')
    end
    cancel.queued = cancel.queued + 1
    hand_to_dispatchers(job, 'cancelled')
    if job.session then
        drop_from_line(load_session(job.session), job)
        touched[job.session] = true
    end
end

local function search_window(window, name, ends, by_pattern, touched)
    local entries = call('ZRANGE', open_key(window), 0, -1, 'WITHSCORES')
    for i = 1, #entries, 2 do
        local tag, offset = call('HGET', job_key(entries[i]), 'tag'), tonumber(entries[i + 1])
        for _, pattern in ipairs(tag and patterns_of(tag, offset) or {}) do
            for _, cancel in ipairs(by_pattern[pattern] or {}) do
                if offset < limit_in(cancel, name, ends) then
                    stop_job(cancel, load_job(entries[i]), touched)
                end
            end
        end
    end
end

-- Ids seldom repeat, so a cancel that has found its id is not worth reading the whole backlog for.
local function leave_vetoes(cancel, ends, admitted_to)
    local wants_scout = cancel.running + cancel.queued == 0 or cancel.pattern:find(' %* %*$')
    local unread, fits = 0, true
    for name in pairs(ends) do
        local limit = limit_in(cancel, name, ends)
        local count = limit - math.max(admitted_to[name], cancel.only_at or 0)
        if count > 0 then
            unread = unread + count
            fits = add_veto(name, cancel.pattern, limit, cancel.job.number, wants_scout) and fits
            wake('dispatchers', name)
        end
    end
    call('HSET', cancel.job.key, 'note',
        string.format('%d %d %d %d', cancel.running, cancel.queued, unread, fits and 0 or MAX_VETOES))
end

-- `ends` has the offset at which each partition of the job topics ended when the cancels had been read.
local function carry_out(cancels, ends)
    local by_pattern, touched, admitted_to = {}, {}, {}
    for _, cancel in ipairs(cancels) do
        cancel.running, cancel.queued, cancel.only_at = 0, 0, tonumber(cancel.pattern:match('%d+$'))
        by_pattern[cancel.pattern] = by_pattern[cancel.pattern] or {}
        table.insert(by_pattern[cancel.pattern], cancel)
    end
    for name in pairs(ends) do
        search_window(name, name, ends, by_pattern, touched)
        search_window(beside_of(name), name, ends, by_pattern, touched)
        admitted_to[name] = tonumber(call('HGET', partition_key(name), 'next')) or 0
    end
    -- Only now, so that no job is told that its session is missing before it is found to be cancelled too.
    for name in pairs(touched) do
        advance(load_session(name))
    end
    for _, cancel in ipairs(cancels) do
        leave_vetoes(cancel, ends, admitted_to)
    end
end
