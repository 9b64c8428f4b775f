-- Admits the next records of one partition, and answers {unfinished jobs, their bytes, the lowest unfinished
-- offset or -1}. With no records it only answers.
--
-- A record below the partition's `next` mark is a replay, so no key outlives its job.

local name, max_jobs, max_bytes, settle_ms = next_text(), next_number(), next_number(), next_number()
local partition_key, open_key = prefix .. 'partition:' .. name, prefix .. 'open:' .. name

local RECORD_FIELDS = {
    'offset', 'timestamp', 'fingerprint', 'size', 'record', 'outcome', 'verdict',
    'lane', 'needs', 'session', 'if_absent', 'manner', 'urgent', 'deadline', 'max_attempts',
}
local STORED_FIELDS = {
    'size', 'record', 'outcome', 'recorded', 'verdict', 'lane', 'needs', 'session', 'if_absent', 'manner',
    'deadline', 'max_attempts', 'partition', 'admitted_at',
}

local function next_job()
    local job = {}
    for _, field in ipairs(RECORD_FIELDS) do
        job[field] = next_optional()
    end
    job.offset, job.timestamp = tonumber(job.offset), tonumber(job.timestamp)
    job.needs = job.needs or ''
    job.recorded = job.outcome and 1
    return job
end

-- A re-created topic reuses offsets. No replay can be newer than all that was admitted, or differ from the
-- first record that was.
local function is_from_new_topic(marks, job)
    return job.offset < marks.next and (job.timestamp > marks.newest or job.offset < marks.first or
        (job.offset == marks.first and job.fingerprint ~= marks.first_fingerprint))
end

local function store(job)
    job.number = string.format('%d', call('HINCRBY', meta_key, 'number', 1))
    job.key, job.partition, job.admitted_at = job_key(job.number), name, now()
    local fields = {}
    for _, field in ipairs(STORED_FIELDS) do
        if job[field] then
            fields[#fields + 1] = field
            fields[#fields + 1] = job[field]
        end
    end
    call('HSET', job.key, unpack(fields))
    call('ZADD', open_key, job.offset, job.number)
end

-- An earlier session.kill is left to give its own answer.
local function cancel_jobs_of(session)
    local numbers = call('ZRANGE', waiting_key(session.name), 0, -1)
    if session.current then
        table.insert(numbers, 1, session.current)
    end
    for _, number in ipairs(numbers) do
        local job = load_job(number)
        if job.manner ~= 'kill' and job.holder then
            set_field(job, 'cancelled', 1)
            call('SADD', cancels_key(job.holder), number)
            wake(job.holder)
        elseif job.manner ~= 'kill' then
            hand_to_dispatchers(job, 'cancelled')
            drop_from_line(session, job)
            if not session.live then
                remember_end(session.name, 'session_closed')
            end
        end
    end
end

local function route_to_session(job)
    local session = load_session(job.session)
    if job.manner == 'kill' then
        cancel_jobs_of(session)
    end
    local current = job.urgent and job.manner == 'aside' and session.current and load_job(session.current)
    if current and session.live and current.if_absent ~= 'afresh' and current.if_absent ~= 'succeed' then
        return deliver(session, job)
    end
    move_to_queue(job, waiting_key(session.name))
    if current then
        -- It waits only for the job that is making or ending the session.
        call('ZADD', job.queue, current.number, job.number)
    end
    advance(session)
end

local function route(job, offered)
    if job.verdict == 'may_have_run' and not load_session(job.session).owner then
        -- Unless a worker asserts it, the next job must not find an empty session and take it for its own.
        remember_end(job.session, 'session_lost')
    end
    if not job.verdict and is_past_deadline(job) then
        return hand_to_dispatchers(job, 'past_deadline')
    elseif is_settled(job) then
        return hand_to_dispatchers(job)
    end
    watch_deadline(job)
    if job.session then
        route_to_session(job)
    else
        offer_to_workers(job)
        offered[job.needs] = (offered[job.needs] or 0) + 1
    end
end

local function load_marks()
    local marks = load_hash(partition_key, { 'next', 'newest', 'first', 'first_fingerprint', 'bytes' })
    for _, field in ipairs({ 'next', 'newest', 'first', 'bytes' }) do
        marks[field] = tonumber(marks[field]) or 0
    end
    return marks
end

local function admit_all(marks)
    -- Comes first, because it is the write that a full Redis refuses.
    must_be_remembered()
    if settle_ms > 0 then
        call('HSETNX', meta_key, 'settles_at', call('HGET', meta_key, 'born_at') + settle_ms)
    end
    local offered = {}
    while has_more() do
        local job = next_job()
        if not marks.first_fingerprint or is_from_new_topic(marks, job) then
            -- The old topic's jobs still run, but no longer count towards this partition.
            call('DEL', open_key)
            marks.next, marks.newest, marks.bytes = 0, job.timestamp, 0
            marks.first, marks.first_fingerprint = job.offset, job.fingerprint
        end
        if job.offset >= marks.next then
            marks.next, marks.newest = job.offset + 1, math.max(marks.newest, job.timestamp)
            marks.bytes = marks.bytes + job.size
            store(job)
            route(job, offered)
        end
    end
    call('HSET', partition_key, 'next', marks.next, 'newest', marks.newest, 'first', marks.first,
        'first_fingerprint', marks.first_fingerprint, 'bytes', marks.bytes)
    for needs, count in pairs(offered) do
        wake_idle(needs, count)
    end
end

return fenced(function()
    local marks = load_marks()
    if has_more() then
        admit_all(marks)
    else
        allow_when_full()
    end

    local count = call('ZCARD', open_key)
    if count >= max_jobs or marks.bytes >= max_bytes then
        -- finish.lua wakes the caller once there is room for a batch that is worth the call.
        call('HSET', partition_key, 'waiter', me, 'wake_at', count - math.ceil(count / 8))
    end
    return { count, marks.bytes, tonumber(call('ZRANGE', open_key, 0, 0, 'WITHSCORES')[2]) or -1 }
end)
