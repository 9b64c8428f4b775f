-- Stores what a partition's dispatcher has decided: jobs to admit, and the state and ranges that follow from them.
--
-- Only the dispatcher that took the partition over last may call it, and any other gets {}. Returns {the first job's
-- number, the number of unfinished jobs, their lowest offset or -1, take_progress(), report_filters()}, then
-- list_jobs() if the caller wants it, and then the state and the ranges if the caller takes over.

local request = {}
request.owner, request.takes_over, request.wants_jobs = me .. ':' .. next_text(), next_flag(), next_flag()
request.known_filter, request.recovery_ms, request.starts_new_topic = next_number(), next_number(), next_flag()
request.state = next_list(next_text)
request.ranges = next_list(function() return { flow = next_text(), text = next_optional() } end)
request.senders = next_list(function() return { text = next_text(), offset = next_number() } end)
request.awaited = next_list(next_text)
request.restored = next_list(function() return { pattern = next_text(), limit = next_number() } end)
request.cancels = next_list(function()
    return { offset = next_number(), pattern = next_text(), only_in = next_optional() }
end)
request.end_offsets = {}
for _ = 1, next_number() / 2 do
    local name = next_text()
    request.end_offsets[name] = next_number()
end
request.read_ahead = next_list(function()
    return { pass = next_number(), from = next_number(), to = next_number(), is_last = next_flag() }
end)[1]
request.job_count = next_number()

local LEAST_PACKED = 8 -- for fewer jobs, packing saves nothing

local ROUTING_FIELDS = {
    'recorded', REFUSAL, 'lane', 'needs', 'session', 'if_absent', SCHEDULING_CLASS, 'urgent', 'deadline',
    'max_attempts', 'scope', 'tenant', 'flow',
}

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
    -- The job of an idle session would be at the head of its queue at once, so it need not enter that queue.
    local is_idle = session.live and not session.current and call('EXISTS', waiting_key(session.name)) == 0
    if is_idle and advance_once(session, job) then
        return
    end
    move_to_queue(job, waiting_key(session.name))
    if job.urgent and is_concurrent(job) then
        call('ZADD', job.queue, urgent_rank(session, job), job.number)
    end
    advance(session)
end

-- Returns whether the caller must still add the job to its flow's queue.
local function route(job)
    -- The job's session counts as lost unless a worker restores it. Its next job must not start in an empty one.
    if job[REFUSAL] == 'may_have_run' then
        presume_lost(load_session(job.session))
    end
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

-- A routing has the fields that neighbouring jobs share, and is their metatable. `stored` lists those fields for HSET,
-- and `lines` has them for packed jobs.
local function next_routing(by_flow)
    local routing = { stored = { 'partition', partition, 'admitted_at', string.format('%d', now()) } }
    for _, name in ipairs(ROUTING_FIELDS) do
        local text = next_text()
        if text ~= '' or name == 'needs' then
            routing[name] = text
            append_pair(routing.stored, name, text)
        end
    end
    local sender = next_optional()
    routing.superseded_after = sender and superseded_after(sender) or math.huge
    if not (routing.session or is_decided(routing)) then
        local flow = flow_name(routing.lane, routing.tenant, routing.needs)
        by_flow[flow] = by_flow[flow] or {}
        routing.queue, routing.queued = ready_key(flow), by_flow[flow]
        append_pair(routing.stored, 'queue', routing.queue)
        routing.lines = not routing.deadline and table.concat(routing.stored, '\n') .. '\nsize\n'
    end
    routing.__index = routing
    return routing
end

-- A read-ahead must continue what was read before, with no record in between.
local function start_of_read_ahead(filters, admitted_below)
    local range, start = request.read_ahead, filters and scanned_to(filters, admitted_below)
    local is_current = filters and range.pass > filters.done and
        (filters.pass <= filters.done or filters.pass == range.pass)
    return is_current and range.from <= start and start
end

-- Returns whether to admit the job, and whether it is cancelled. A read-ahead admits each job at most once.
local function apply_filters(batch, tag, offset)
    local number, was_handled
    if batch.filters and tag then
        number, was_handled = find_filter(batch.filters, tag, offset)
    end
    if request.read_ahead then
        return batch.ahead_from and offset >= batch.ahead_from and number and number <= request.read_ahead.pass and
            not was_handled, true
    end
    return not was_handled, number
end

local function add_to_sets(window, by_flow)
    if #window > 0 then
        call('ZADD', window_key(partition), unpack(window))
    end
    for name, numbers in pairs(by_flow) do
        if #numbers > 0 then
            local flow = flow_of(name)
            call('ZADD', flow.queue, unpack(numbers))
            note_jobs_added(flow, numbers[1])
            wake_for(flow.tenant, flow.needs, #numbers / 2)
        end
    end
end

-- A worker from before the last migration would not find a packed job.
local function may_pack()
    local earlier_key = prefix .. 'earlier-workers'
    for _, worker in ipairs(call('SMEMBERS', earlier_key)) do
        if call('ZSCORE', members_key, worker) then
            return false
        end
        call('SREM', earlier_key, worker)
    end
    return true
end

local function admit_unpacked(batch, job, is_cancelled)
    call('HSET', job.key, 'size', job.size, 'tag', job.tag, job.recorded and 'outcome' or 'record', job.payload,
        unpack(job.stored))
    if job.offset > job.superseded_after then
        set_field(job, REFUSAL, 'superseded')
    elseif is_cancelled and not job[REFUSAL] then
        set_field(job, REFUSAL, 'cancelled')
    end
    local cancel = batch.cancel_at[job.offset]
    if route(job) then
        append_pair(job.queued, job.number, job.number)
    elseif cancel and not job[REFUSAL] then
        cancel.job, batch.cancels[#batch.cancels + 1] = job, cancel
    end
end

local function admit_next(batch, routing)
    local offset, size, tag, payload, number = next_text(), next_text(), next_text(), next_text(), next_job_number()
    local is_admitted, is_cancelled = apply_filters(batch, tag ~= '' and tag, tonumber(offset))
    if not is_admitted then
        batch.dropped[#batch.dropped + 1] = number
        return
    end
    append_pair(batch.window, offset, number)
    if batch.packs and routing.lines and not is_cancelled and tonumber(offset) <= routing.superseded_after then
        append_pair(batch.fields, number, routing.lines .. size .. '\ntag\n' .. tag)
        append_pair(batch.records, number, payload)
        append_pair(routing.queued, number, number)
    else
        local job = { number = number, key = job_key(number), offset = tonumber(offset), size = size, tag = tag }
        job.payload = payload
        admit_unpacked(batch, setmetatable(job, routing), is_cancelled)
    end
end

-- Each shared key gets all its jobs with one command. Returns the numbers of the jobs that are not admitted.
local function admit_all(filters, ahead_from)
    local batch, by_flow, routing = {
        filters = filters, ahead_from = ahead_from, packs = request.job_count >= LEAST_PACKED and may_pack(),
        window = {}, fields = {}, records = {}, dropped = {}, cancel_at = {}, cancels = {},
    }, {}, nil
    for _, cancel in ipairs(request.cancels) do
        batch.cancel_at[cancel.offset] = cancel
    end
    for _ = 1, request.job_count do
        routing = next_flag() and next_routing(by_flow) or routing
        admit_next(batch, routing)
    end
    if #batch.fields > 0 then
        call('HSET', packed.fields, unpack(batch.fields))
        call('HSET', packed.records, unpack(batch.records))
    end
    add_to_sets(batch.window, by_flow)
    if #batch.cancels > 0 then
        apply_cancels(batch.cancels, request.end_offsets)
    end
    return batch.dropped
end

-- Returns the first job's number, and the numbers of the jobs that are not admitted.
local function admit_batch(filters, admitted_below)
    local range = request.read_ahead
    local ahead_from = range and start_of_read_ahead(filters, admitted_below)
    local first, dropped = 0, {}
    if request.job_count > 0 then
        if request.recovery_ms > 0 then
            call('HSETNX', meta_key, RECOVERY_END, call('HGET', meta_key, 'born_at') + request.recovery_ms)
        end
        reserve_numbers(request.job_count)
        first, dropped = last_number + 1, admit_all(filters, ahead_from)
    end
    if ahead_from then
        call('HSET', filters.key, 'pass', range.pass, SCANNED_TO, math.max(ahead_from, range.to), 'done',
            range.is_last and range.pass or filters.done)
    end
    return first, dropped
end

local function store_decisions()
    -- The old topic's jobs still run, but they leave this partition's window.
    if request.starts_new_topic then
        call('DEL', window_key(partition), ranges_key(partition), epochs_key, epoch_order_key)
        clear_filters(load_filters(partition))
    end
    if request.takes_over then
        call('HSET', partition_key(partition), 'owner', request.owner)
    end
    if #request.state > 0 then
        save_state(request.state, request.ranges)
    end
    for _, sender in ipairs(request.senders) do
        note_sender(sender.text, sender.offset)
    end
    -- After a loss of data, the dispatcher puts back its copy of the cancel filters.
    for _, filter in ipairs(request.restored) do
        add_filter(partition, filter.pattern, filter.limit, next_job_number(), true)
    end
end

return fenced(function()
    local owner, admitted_below, has_filters =
        unpack(call('HMGET', partition_key(partition), 'owner', 'admitted_below', LATEST_FILTER))
    if owner ~= request.owner and not request.takes_over then
        return {}
    elseif request.job_count == 0 then
        allow_when_full()
    end
    -- This comes first, because it is the write that a full Redis refuses.
    if request.job_count + #request.state + #request.senders > 0 or request.read_ahead then
        bump_revision()
    end
    store_decisions()
    admitted_below = tonumber(request.state[2] or admitted_below) or 0
    local first, dropped = admit_batch(has_filters and load_filters(partition), admitted_below)
    await_jobs(request.awaited)

    local progress = take_progress()
    progress[#progress + 1] = #dropped > 0 and 'd ' .. table.concat(dropped, ' ') or nil
    local may_have_filters = has_filters or #request.restored + #request.cancels > 0
    local report = {
        first, call('ZCARD', window_key(partition)),
        tonumber(call('ZRANGE', window_key(partition), '0', '0', 'WITHSCORES')[2]) or -1, progress,
        may_have_filters and report_filters(partition, admitted_below, request.known_filter) or {},
        request.wants_jobs and list_jobs() or nil,
    }
    if request.takes_over then
        report[7] = call('HMGET', partition_key(partition), unpack(STATE_FIELDS))
        report[8] = call('HGETALL', ranges_key(partition))
    end
    return report
end)
