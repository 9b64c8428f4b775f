-- Applies session.kill and cancel. Jobs have no index by id or batch, which every job would pay for. Instead, the
-- cancels of one call share one walk over the windows.

local function stop_running(job, cause)
    if job.cancelled ~= 'kill' then
        set_field(job, 'cancelled', cause)
    end
    call('SADD', cancels_key(job.holder), job.number)
    wake(job.holder)
end

-- An earlier session.kill is not cancelled, so that it gives its own result.
local function cancel_jobs_of(session)
    local jobs = concurrent_jobs(session)
    if session.current then
        jobs[#jobs + 1] = load_job(session.current)
    end
    for _, number in ipairs(call('ZRANGE', waiting_key(session.name), 0, -1)) do
        jobs[#jobs + 1] = load_job(number)
    end
    for _, job in ipairs(jobs) do
        if job[SCHEDULING_CLASS] ~= 'kill' and job.holder then
            stop_running(job, 'kill')
        elseif job[SCHEDULING_CLASS] ~= 'kill' then
            hand_to_dispatchers(job, 'cancelled')
            clear_if_current(session, job)
            if not session.live then
                remember_end(session.name, 'session_closed')
            end
        end
    end
end

-- Returns the offset below which the cancel applies in the named partition.
local function limit_in(cancel, name, end_offsets)
    if cancel.only_in and cancel.only_in ~= name then
        return 0
    end
    return math.min(name == partition and cancel.offset or end_offsets[name], (cancel.only_at or math.huge) + 1)
end

local function stop_job(cancel, job, touched)
    if is_decided(job) then
        return
    elseif job.holder then
        cancel.running = cancel.running + 1
        return stop_running(job, 'cancel')
    end
    cancel.queued = cancel.queued + 1
    hand_to_dispatchers(job, 'cancelled')
    if job.session then
        clear_if_current(load_session(job.session), job)
        touched[job.session] = true
    end
end

local function search_window(name, end_offsets, by_pattern, tenants, touched)
    local entries = call('ZRANGE', window_key(name), 0, -1, 'WITHSCORES')
    for i = 1, #entries, 2 do
        local tag, offset = read_job(entries[i], { 'tag' }).tag or '', tonumber(entries[i + 1])
        for _, pattern in ipairs(tenants[tag:match('^%S*')] and patterns_of(tag, offset) or {}) do
            for _, cancel in ipairs(by_pattern[pattern] or {}) do
                if offset < limit_in(cancel, name, end_offsets) then
                    stop_job(cancel, load_job(entries[i]), touched)
                end
            end
        end
    end
end

-- Returns the partition's scanned offset and its number of deferred records, and where each tenant's first one may be.
local function load_unadmitted(name)
    local scanned, deferred = unpack(call('HMGET', partition_key(name), 'next', 'deferred'))
    local resume_of, ranges = {}, call('HGETALL', ranges_key(name))
    for i = 1, #ranges, 2 do
        local tenant = ranges[i]:match('^%x+')
        resume_of[tenant] = math.min(resume_of[tenant] or math.huge, ranges[i + 1]:match('^%d+'))
    end
    return { scanned = tonumber(scanned) or 0, deferred = tonumber(deferred) or 0, resume_of = resume_of }
end

-- Other tenants' backlogs need no filter. Ids seldom repeat, so a cancel that has already found its id does not ask
-- for a read-ahead. A source never repeats.
local function leave_filters(cancel, end_offsets, states)
    local has_found = cancel.running + cancel.queued > 0
    local wants_read_ahead = not has_found or cancel.pattern:find(' %* %*$')
    local unread, fits = 0, true
    for name, state in pairs(has_found and cancel.only_at and {} or states) do
        local scanned, deferred = state.scanned, state.deferred
        local admitted_below = state.resume_of[cancel.job.flow:match('^%x+')] or scanned
        local from, limit = math.max(admitted_below, cancel.only_at or 0), limit_in(cancel, name, end_offsets)
        if limit > from then
            unread = unread + math.max(limit - math.max(scanned, from), 0) +
                math.min(deferred, math.max(math.min(limit, scanned) - from, 0))
            fits = add_filter(name, cancel.pattern, limit, cancel.job.number, wants_read_ahead) and fits
            wake('dispatchers', name)
        end
    end
    call('HSET', cancel.job.key, 'note',
        string.format('%d %d %d %d', cancel.running, cancel.queued, unread, fits and 0 or MAX_FILTERS))
end

-- `end_offsets` says where each partition of the job topics ended when the cancels had been read.
local function apply_cancels(cancels, end_offsets)
    local by_pattern, tenants, touched, states = {}, {}, {}, {}
    for _, cancel in ipairs(cancels) do
        cancel.running, cancel.queued, cancel.only_at = 0, 0, tonumber(cancel.pattern:match('%d+$'))
        by_pattern[cancel.pattern] = by_pattern[cancel.pattern] or {}
        table.insert(by_pattern[cancel.pattern], cancel)
        tenants[cancel.pattern:match('^%S*')] = true
    end
    for name in pairs(end_offsets) do
        search_window(name, end_offsets, by_pattern, tenants, touched)
        states[name] = load_unadmitted(name)
    end
    -- Sessions advance last, or a job that is also cancelled could be told that its session is missing.
    for name in pairs(touched) do
        advance(load_session(name))
    end
    for _, cancel in ipairs(cancels) do
        leave_filters(cancel, end_offsets, states)
    end
end
