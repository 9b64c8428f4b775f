-- Records on their way in from one partition. A script that uses this has these five arguments first.
--
-- A partition's unfinished jobs are in its window. Those that must not fill it are in a second one, beside it:
-- polls, and cancelled jobs that the dispatcher has found by reading ahead.

local partition, max_jobs, max_bytes = next_text(), next_number(), next_number()
local position, known_veto = next_number(), next_number()
local beside = beside_of(partition)

local RECORD_FIELDS = {
    'offset', 'timestamp', 'fingerprint', 'size', 'record', 'outcome', 'verdict', 'lane', 'needs',
    'session', 'if_absent', 'manner', 'urgent', 'deadline', 'max_attempts', 'tag', 'scope', 'tenant', 'sender',
}
local STORED_FIELDS = {
    'size', 'record', 'outcome', 'recorded', 'verdict', 'lane', 'needs', 'session', 'if_absent', 'manner',
    'urgent', 'deadline', 'max_attempts', 'tag', 'scope', 'tenant', 'partition', 'admitted_at', 'queue',
}

local function next_job()
    local job = {}
    for i = 1, #RECORD_FIELDS do
        local text = next_text()
        if text ~= '' then
            job[RECORD_FIELDS[i]] = text
        end
    end
    job.offset, job.timestamp = tonumber(job.offset), tonumber(job.timestamp)
    job.needs = job.needs or ''
    job.recorded = job.outcome and 1
    return job
end

local function load_marks()
    local marks = load_hash(partition_key(partition),
        { 'next', 'newest', 'first', 'first_fingerprint', 'bytes', 'uses_beside', 'latest_veto' })
    for _, field in ipairs({ 'next', 'newest', 'first', 'bytes' }) do
        marks[field] = tonumber(marks[field]) or 0
    end
    return marks
end

-- The caller adds it to the window's open offsets.
local function store(job, window)
    job.number = next_job_number()
    job.key, job.partition, job.admitted_at = job_key(job.number), window, string.format('%d', now())
    local fields, count = {}, 0
    for i = 1, #STORED_FIELDS do
        local value = job[STORED_FIELDS[i]]
        if value then
            fields[count + 1], fields[count + 2], count = STORED_FIELDS[i], value, count + 2
        end
    end
    call('HSET', job.key, unpack(fields))
end

local function store_beside(marks, job)
    store(job, beside)
    call('ZADD', open_key(beside), job.offset, job.number)
    call('HINCRBY', partition_key(beside), 'bytes', job.size)
    call('HSET', partition_key(partition), 'uses_beside', 1)
    marks.uses_beside = true
end

-- Unless a worker asserts the session, its next job must not find it empty and take it for its own.
local function note_doubt(job)
    if job.verdict == 'may_have_run' then
        presume_lost(load_session(job.session))
    end
end

local function lowest_in(window)
    return tonumber(call('ZRANGE', open_key(window), 0, 0, 'WITHSCORES')[2])
end

-- finish.lua wakes the caller once there is room for a batch that is worth the call.
local function await_room(window, count)
    call('HSET', partition_key(window), 'waiter', me, 'wake_at', count - math.ceil(count / 8))
end

local function size_beside()
    return call('ZCARD', open_key(beside)), tonumber(call('HGET', partition_key(beside), 'bytes')) or 0
end

local function clear_beside()
    call('DEL', open_key(beside), partition_key(beside))
    call('HDEL', partition_key(partition), 'uses_beside')
end

-- {unfinished jobs, their bytes, the lowest unfinished offset or -1, jobs beside, their bytes, {vetoes}, the next mark}
local function report_window(marks)
    local count, lowest = call('ZCARD', open_key(partition)), lowest_in(partition)
    if count >= max_jobs or marks.bytes >= max_bytes then
        await_room(partition, count)
    end
    local count_beside, bytes_beside = 0, 0
    if marks.uses_beside then
        count_beside, bytes_beside = size_beside()
        if count_beside > 0 then
            lowest = math.min(lowest or math.huge, lowest_in(beside))
        else
            clear_beside()
        end
    end
    local vetoes = marks.latest_veto and report_vetoes(partition, math.max(marks.next, position), known_veto)
    return { count, marks.bytes, lowest or -1, count_beside, bytes_beside, vetoes or {}, marks.next }
end
