-- Admits the next records of one partition, if there are any, and returns report_window().
--
-- A record below the partition's `next` offset is a replay and is dropped, so no key needs to outlive its job.

local MAX_POLLS = 8192 -- further polls fill the window like any other job
local POLL_WINDOWS = 8 -- the bound on the bytes of polls, as a multiple of the window's

local recovery_ms = next_number()
local restored = next_list(function() return { pattern = next_text(), limit = next_number() } end)
local cancels = next_list(function()
    return { offset = next_number(), pattern = next_text(), only_in = next_optional() }
end)
local end_offsets = {}
for _ = 1, next_number() / 2 do
    local name = next_text()
    end_offsets[name] = next_number()
end

-- A re-created topic reuses offsets. A replay is never newer than the newest admitted record, and never differs from
-- the first admitted record at its offset.
local function is_from_new_topic(state, job)
    return job.offset < state.next and (job.timestamp > state.newest or job.offset < state.first or
        (job.offset == state.first and job.fingerprint ~= state.first_fingerprint))
end

-- An urgent job goes behind the job that is making or ending the session and behind earlier urgent jobs, but ahead of
-- the rest of the queue.
local function urgent_rank(session, job)
    local first = tonumber(session.current or first_of(job.queue))
    local below = string.format('(%d', first + 1)
    local last = call('ZREVRANGEBYSCORE', job.queue, below, first, 'WITHSCORES', 'LIMIT', 0, 1)
    return (tonumber(last[2]) or first) + 2 ^ -16
end

local function route_to_session(job)
    local session = load_session(job.session)
    if job[SCHEDULING_CLASS] == 'kill' then
        cancel_jobs_of(session)
    elseif job.urgent and may_run_concurrently(session, job) then
        return deliver_concurrent(session, job)
    end
    move_to_queue(job, waiting_key(session.name))
    if job.urgent and is_concurrent(job) then
        call('ZADD', job.queue, urgent_rank(session, job), job.number)
    end
    advance(session)
end

-- Returns whether the caller must still add the job to its flow.
local function route(job)
    note_may_have_run(job)
    if not job[REFUSAL] and is_past_deadline(job) then
        hand_to_dispatchers(job, 'past_deadline')
    elseif is_decided(job) then
        hand_to_dispatchers(job)
    else
        watch_deadline(job)
        if not job.session then
            return true
        end
        route_to_session(job)
    end
end

-- Lists of scores and members, so that a batch is added to each sorted set with one command.
local admitted, by_flow = {}, {}

local function append_pair(list, score, member)
    list[#list + 1] = score
    list[#list + 1] = member
end

local function add_to_sets()
    if #admitted > 0 then
        call('ZADD', window_key(partition), unpack(admitted))
    end
    for name, numbers in pairs(by_flow) do
        local flow = flow_of(name)
        call('ZADD', flow.queue, unpack(numbers))
        note_jobs_added(flow, numbers[1])
        wake_for(flow.tenant, flow.needs, #numbers / 2)
    end
end

local function has_room_for_poll()
    local count, bytes = side_size()
    return count < MAX_POLLS and bytes < POLL_WINDOWS * max_bytes
end

local function admit(state, job)
    if is_superseded(job) then
        job[REFUSAL] = 'superseded'
    end
    if state.filters then
        local number, was_handled = find_filter(state.filters, job)
        if was_handled then
            return
        end
        job[REFUSAL] = job[REFUSAL] or (number and 'cancelled')
    end
    local flow = not (job.session or is_decided(job)) and flow_name(job.lane, job.tenant, job.needs)
    job.queue = flow and ready_key(flow)
    if job[SCHEDULING_CLASS] == 'poll' and has_room_for_poll() then
        store_in_side(state, job)
    else
        state.bytes = state.bytes + job.size
        store_job(job, partition)
        append_pair(admitted, string.format('%d', job.offset), job.number)
    end
    if route(job) then
        by_flow[flow] = by_flow[flow] or {}
        append_pair(by_flow[flow], job.number, job.number)
    end
end

-- The old topic's jobs still run, but they leave this partition's window, and its cancel filters are dropped.
local function start_new_topic(state, job)
    if state.first_fingerprint then
        admitted = {}
        call('DEL', window_key(partition))
        clear_side()
        clear_filters(load_filters(partition))
    end
    state.next, state.newest, state.bytes = 0, job.timestamp, 0
    state.first, state.first_fingerprint = job.offset, job.fingerprint
end

local function admit_all(state)
    -- This comes first, because it is the write that a full Redis refuses.
    bump_revision()
    if recovery_ms > 0 then
        call('HSETNX', meta_key, RECOVERY_END, call('HGET', meta_key, 'born_at') + recovery_ms)
    end
    state.filters = state[LATEST_FILTER] and load_filters(partition)
    reserve_numbers((#ARGV - last_read) / #RECORD_FIELDS)
    local fresh_cancels, cancel_at = {}, {}
    for _, cancel in ipairs(cancels) do
        cancel_at[cancel.offset] = cancel
    end
    while has_more() do
        local job = next_job()
        if not state.first_fingerprint or is_from_new_topic(state, job) then
            start_new_topic(state, job)
        end
        if job.offset >= state.next then
            state.next, state.newest = job.offset + 1, math.max(state.newest, job.timestamp)
            admit(state, job)
            if cancel_at[job.offset] and not job[REFUSAL] then
                cancel_at[job.offset].job = job
                fresh_cancels[#fresh_cancels + 1] = cancel_at[job.offset]
            end
        end
    end
    call('HSET', partition_key(partition), 'next', state.next, 'newest', state.newest, 'first', state.first,
        'first_fingerprint', state.first_fingerprint, 'bytes', state.bytes)
    add_to_sets()
    if #fresh_cancels > 0 then
        apply_cancels(fresh_cancels, end_offsets)
    end
end

return fenced(function()
    if not has_more() then
        allow_when_full()
    end
    -- After a loss of data, the dispatcher puts back its copy of the cancel filters.
    for _, filter in ipairs(restored) do
        add_filter(partition, filter.pattern, filter.limit, next_job_number(), true)
    end
    local state = load_state()
    if has_more() then
        admit_all(state)
    end
    return report_window(state)
end)
