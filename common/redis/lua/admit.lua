-- Admits the next records of one partition, and answers with report_window(). With no records it only answers.
--
-- A record below the partition's `next` mark is a replay, so no key outlives its job.

local MAX_POLLS = 8192 -- more than these fill the window like any other job
local POLL_WINDOWS = 8 -- and so do more bytes of them than this many windows have

local settle_ms = next_number()
local restored = next_list(function() return { pattern = next_text(), limit = next_number() } end)
local cancels = next_list(function()
    return { offset = next_number(), pattern = next_text(), only_in = next_optional() }
end)
local ends = {}
for _ = 1, next_number() do
    local name = next_text()
    ends[name] = next_number()
end

-- A re-created topic reuses offsets. No replay can be newer than all that was admitted, or differ from the
-- first record that was.
local function is_from_new_topic(marks, job)
    return job.offset < marks.next and (job.timestamp > marks.newest or job.offset < marks.first or
        (job.offset == marks.first and job.fingerprint ~= marks.first_fingerprint))
end

-- Behind the job that is making or ending the session and those that have come here before it, ahead of the rest.
local function urgent_rank(session, job)
    local first = tonumber(session.current or first_of(job.queue))
    local last = call('ZREVRANGEBYSCORE', job.queue, string.format('(%d', first + 1), first, 'WITHSCORES', 'LIMIT', 0, 1)
    return (tonumber(last[2]) or first) + 2 ^ -16
end

local function route_to_session(job)
    local session = load_session(job.session)
    if job.manner == 'kill' then
        cancel_jobs_of(session)
    elseif job.urgent and may_run_aside(session, job) then
        return deliver_aside(session, job)
    end
    move_to_queue(job, waiting_key(session.name))
    if job.urgent and is_aside(job) then
        call('ZADD', job.queue, urgent_rank(session, job), job.number)
    end
    advance(session)
end

-- Returns whether the job is left to join its class.
local function route(job)
    note_doubt(job)
    if not job.verdict and is_past_deadline(job) then
        hand_to_dispatchers(job, 'past_deadline')
    elseif is_settled(job) then
        hand_to_dispatchers(job)
    else
        watch_deadline(job)
        if not job.session then
            return true
        end
        route_to_session(job)
    end
end

-- A batch joins each sorted set with one command. These are lists of scores and members.
local opened, by_class = {}, {}

local function append_pair(list, score, member)
    list[#list + 1] = score
    list[#list + 1] = member
end

local function join_sets()
    if #opened > 0 then
        call('ZADD', open_key(partition), unpack(opened))
    end
    for name, numbers in pairs(by_class) do
        local class = class_of(name)
        call('ZADD', class.queue, unpack(numbers))
        offer_to_workers(class, numbers[1])
        wake_for(class.tenant, class.needs, #numbers / 2)
    end
end

local function has_room_for_poll()
    local count, bytes = size_beside()
    return count < MAX_POLLS and bytes < POLL_WINDOWS * max_bytes
end

local function admit(marks, job)
    if is_superseded(job) then
        job.verdict = 'superseded'
    end
    if marks.vetoes then
        local number, was_answered = find_veto(marks.vetoes, job)
        if was_answered then
            return
        end
        job.verdict = job.verdict or (number and 'cancelled')
    end
    local class = not (job.session or is_settled(job)) and class_name(job.lane, job.tenant, job.needs)
    job.queue = class and ready_key(class)
    if job.manner == 'poll' and has_room_for_poll() then
        store_beside(marks, job)
    else
        marks.bytes = marks.bytes + job.size
        store(job, partition)
        append_pair(opened, string.format('%d', job.offset), job.number)
    end
    if route(job) then
        by_class[class] = by_class[class] or {}
        append_pair(by_class[class], job.number, job.number)
    end
end

-- The old topic's jobs still run, but no longer count towards this partition, and its vetoes are void.
local function start_afresh(marks, job)
    if marks.first_fingerprint then
        opened = {}
        call('DEL', open_key(partition))
        clear_beside()
        clear_vetoes(load_vetoes(partition))
    end
    marks.next, marks.newest, marks.bytes = 0, job.timestamp, 0
    marks.first, marks.first_fingerprint = job.offset, job.fingerprint
end

local function admit_all(marks)
    -- Comes first, because it is the write that a full Redis refuses.
    must_be_remembered()
    if settle_ms > 0 then
        call('HSETNX', meta_key, 'settles_at', call('HGET', meta_key, 'born_at') + settle_ms)
    end
    marks.vetoes = marks.latest_veto and load_vetoes(partition)
    reserve_numbers(arguments_left() / #RECORD_FIELDS)
    local fresh_cancels, cancel_at = {}, {}
    for _, cancel in ipairs(cancels) do
        cancel_at[cancel.offset] = cancel
    end
    while has_more() do
        local job = next_job()
        if not marks.first_fingerprint or is_from_new_topic(marks, job) then
            start_afresh(marks, job)
        end
        if job.offset >= marks.next then
            marks.next, marks.newest = job.offset + 1, math.max(marks.newest, job.timestamp)
            admit(marks, job)
            if cancel_at[job.offset] and not job.verdict then
                cancel_at[job.offset].job = job
                fresh_cancels[#fresh_cancels + 1] = cancel_at[job.offset]
            end
        end
    end
    call('HSET', partition_key(partition), 'next', marks.next, 'newest', marks.newest, 'first', marks.first,
        'first_fingerprint', marks.first_fingerprint, 'bytes', marks.bytes)
    join_sets()
    if #fresh_cancels > 0 then
        carry_out(fresh_cancels, ends)
    end
end

return fenced(function()
    if not has_more() then
        allow_when_full()
    end
    -- The dispatcher's own copy of the vetoes that went with Redis's data.
    for _, veto in ipairs(restored) do
        add_veto(partition, veto.pattern, veto.limit, next_job_number(), true)
    end
    local marks = load_marks()
    if has_more() then
        admit_all(marks)
    end
    return report_window(marks)
end)
