-- A partition's window, which holds its unfinished jobs. A second one, the side window, holds those that must not fill
-- the first: polls, and cancelled jobs that the dispatcher has found by reading ahead.
--
-- A script that uses this file has these five arguments first.

local partition, max_jobs, max_bytes = next_text(), next_number(), next_number()
local position, known_filter = next_number(), next_number()
local side_window = side_window_of(partition)
local USES_SIDE_WINDOW = 'uses_beside' -- stored spelling

local RECORD_FIELDS = {
    'offset', 'timestamp', 'fingerprint', 'size', 'record', 'outcome', REFUSAL, 'lane', 'needs',
    'session', 'if_absent', SCHEDULING_CLASS, 'urgent', 'deadline', 'max_attempts', 'tag', 'scope', 'tenant', 'sender',
}
local STORED_FIELDS = {
    'size', 'record', 'outcome', 'recorded', REFUSAL, 'lane', 'needs', 'session', 'if_absent', SCHEDULING_CLASS,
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

local function load_state()
    local state = load_hash(partition_key(partition),
        { 'next', 'newest', 'first', 'first_fingerprint', 'bytes', USES_SIDE_WINDOW, LATEST_FILTER })
    for _, field in ipairs({ 'next', 'newest', 'first', 'bytes' }) do
        state[field] = tonumber(state[field]) or 0
    end
    return state
end

-- The caller must add the job to the window's sorted set.
local function store_job(job, window)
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

local function store_in_side(state, job)
    store_job(job, side_window)
    call('ZADD', window_key(side_window), job.offset, job.number)
    call('HINCRBY', partition_key(side_window), 'bytes', job.size)
    call('HSET', partition_key(partition), USES_SIDE_WINDOW, 1)
    state[USES_SIDE_WINDOW] = true
end

-- The job's session counts as lost unless a worker restores it. Its next job must not start in an empty one.
local function note_may_have_run(job)
    if job[REFUSAL] == 'may_have_run' then
        presume_lost(load_session(job.session))
    end
end

local function lowest_in(window)
    return tonumber(call('ZRANGE', window_key(window), 0, 0, 'WITHSCORES')[2])
end

-- The finish step wakes the caller once an eighth of the window is free, so that a batch is worth its call.
local function await_room(window, count)
    call('HSET', partition_key(window), 'waiter', me, 'wake_at', count - math.ceil(count / 8))
end

local function side_size()
    return call('ZCARD', window_key(side_window)), tonumber(call('HGET', partition_key(side_window), 'bytes')) or 0
end

local function clear_side()
    call('DEL', window_key(side_window), partition_key(side_window))
    call('HDEL', partition_key(partition), USES_SIDE_WINDOW)
end

-- Returns {jobs, bytes, lowest unfinished offset or -1, side jobs, side bytes, report_filters(), `next` offset}.
local function report_window(state)
    local count, lowest = call('ZCARD', window_key(partition)), lowest_in(partition)
    if count >= max_jobs or state.bytes >= max_bytes then
        await_room(partition, count)
    end
    local side_count, side_bytes = 0, 0
    if state[USES_SIDE_WINDOW] then
        side_count, side_bytes = side_size()
        if side_count > 0 then
            lowest = math.min(lowest or math.huge, lowest_in(side_window))
        else
            clear_side()
        end
    end
    local filters = state[LATEST_FILTER] and report_filters(partition, math.max(state.next, position), known_filter)
    return { count, state.bytes, lowest or -1, side_count, side_bytes, filters or {}, state.next }
end
