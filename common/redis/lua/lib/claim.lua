-- The claim step of job_steps.lua. It gives a worker its control operations and a job for each free slot, and records
-- that those jobs have started. Returns {now, {jobs to cancel}, {{number, record, attempt, memory, is bulk, epoch, opens
-- the session, is concurrent}, ...}, whether a job was left for lack of memory, whether a stateless backlog waits}.

local BACKLOG_PER_WORKER = 32 -- with fewer jobs waiting, their sender may be waiting for results

local function start_in_session(job, session)
    if not session.live then
        set_field(session, 'live', 1)
        set_field(session, 'memory', job.if_absent == 'afresh' and named_memory(job.needs))
        set_field(job, 'opens', 1)
    end
    advance(session)
end

local claimed, started_by_partition

local function claim_for_session(job, session, memory_mib)
    if is_past_deadline(job) then
        withdraw(job, 'past_deadline')
        return false
    elseif job.scope and not bind_scope(job) then
        withdraw(job, 'scope_bound')
        return false
    end
    unwatch_deadline(job)
    job.attempt = (tonumber(job.attempt) or 0) + 1
    if job.lane == 'control' then
        move_to_me(job, 'attempt', job.attempt)
    else
        move_to_me(job, 'attempt', job.attempt, 'in_slot', '1')
    end

    local concurrent = session.current ~= job.number
    if not concurrent then
        start_in_session(job, session)
    end
    note_job(started_by_partition, job.partition, job.number, job.wakes)
    claimed[#claimed + 1] = {
        job.number, call('HGET', job.key, 'record'), job.attempt, memory_mib, job.lane == 'bulk' and 1 or 0,
        job.epoch or 0, job.opens or 0, concurrent and 1 or 0,
    }
    return true
end

-- Most jobs take this way, so it makes two calls. The claim's end moves its jobs between the sets.
local function claim_stateless(claimant, candidate, number)
    local key = job_key(number)
    local record, attempt, deadline, partition, wakes =
        unpack(call('HMGET', key, 'record', 'attempt', 'deadline', 'partition', 'wakes'))
    if deadline and tonumber(deadline) <= now() then
        withdraw(load_job(number), 'past_deadline')
        return false
    elseif deadline then
        call('ZREM', deadlines_key, number)
    end
    attempt = attempt and string.format('%d', attempt + 1) or '1'
    call('HSET', key, 'holder', me, 'attempt', attempt, 'in_slot', '1')
    claimant.stateless[#claimant.stateless + 1], claimant.last_queue = number, candidate.queue
    note_job(started_by_partition, partition, number, wakes)
    claimed[#claimed + 1] = { number, record, attempt, candidate.mib, candidate.lane == 'bulk' and 1 or 0 }
    return true
end

-- Returns false if the worker must wait for memory.
local function fill_slot(claimant, candidate)
    local number, mib, needs = next_number_of(candidate), candidate.mib, candidate.needs
    local job = not candidate.queue and load_job(number)
    local session = job and load_session(job.session)
    if job then
        mib, needs = memory_for(claimant, named_memory(job.needs) or tonumber(session.memory)), job.needs
    end
    if not has_memory(claimant, mib) then
        claimant.lacks_memory = true
        return false
    end
    candidate.taken = candidate.taken + 1
    if job and claim_for_session(job, session, mib) or not job and claim_stateless(claimant, candidate, number) then
        claimant.free_slots, claimant.free_mib = claimant.free_slots - 1, claimant.free_mib - mib
        claimant.is_empty = false
        count_running(candidate.tenant, 1)
        move_tenant_back(claimant, candidate)
        if candidate.needs_gpu or job and needs_gpu(me, needs) then
            reserve_gpus(me, needs)
            drop_all_numbers(claimant)
        end
    end
    return true
end

local function fill_slots(claimant)
    claimant.stateless = {}
    open_lines(claimant)
    repeat
        local candidate = claimant.free_slots > 0 and #claimed < MAX_CLAIMED and next_for_a_slot(claimant)
    until not (candidate and fill_slot(claimant, candidate))
    close_lines(claimant)
    if #claimant.stateless > 0 then
        call('SADD', held_key(me), unpack(claimant.stateless))
    end
end

local function has_backlog(queue)
    local waiting = queue and call('ZCARD', queue) or 0
    return waiting >= BACKLOG_PER_WORKER and waiting >= BACKLOG_PER_WORKER * call('SCARD', accepting_key)
end

-- This worker may have been woken for jobs that it has no room for, so it wakes others for the first few flows. The
-- sweep covers the rest.
local function pass_on_wake()
    for _, lane in ipairs({ 'interactive', 'bulk' }) do
        for _, tenant in ipairs(call('ZRANGE', tenant_order_key(lane), 0, 7)) do
            for _, needs in ipairs(call('ZRANGE', flows_key(lane, tenant), 0, 7)) do
                wake_for(tenant, needs, call('ZCARD', ready_key(flow_name(lane, tenant, needs))))
            end
        end
    end
end

-- A worker that lacks memory is not listed as idle, since it would only pass a wake-up on. It polls instead.
local function note_idleness(claimant)
    if claimant.free_slots > 0 and claimant.takes_shared and not claimant.lacks_memory then
        call('ZADD', idle_key, claimant.free_slots, me)
    elseif call('EXISTS', idle_key) == 1 then
        call('ZREM', idle_key, me)
        pass_on_wake()
    end
end

-- Returns the jobs to cancel.
local function read_inbox()
    local cancels = call('SMEMBERS', cancels_key(me))
    if #cancels > 0 then
        call('DEL', cancels_key(me))
    end
    for _, number in ipairs(call('ZRANGE', inbox_key(me, 'control'), 0, MAX_CLAIMED - 1)) do
        local job = load_job(number)
        claim_for_session(job, load_session(job.session), 0)
    end
    return cancels
end

local function claim()
    local claimant = {}
    claimed, started_by_partition = {}, {}
    claimant.free_slots, claimant.takes_shared = next_number(), next_flag() and not drain_until
    claimant.is_empty = next_flag()
    claimant.free_mib, claimant.usual_mib, claimant.ceiling_mib = next_number(), next_number(), next_number()
    -- Only a worker that has GPUs sends the leased ones, as a blank if there are none.
    local busy = next_optional()
    if busy then
        call('HSET', member_key(me), 'busy', busy)
    end

    claimant.has_inbox = call('EXISTS', cancels_key(me), inbox_key(me, 'control'), tenant_order_key('interactive', me),
        tenant_order_key('bulk', me)) > 0
    local cancels = claimant.has_inbox and read_inbox() or {}
    fill_slots(claimant)
    if #claimed >= MAX_CLAIMED then
        wake(me)
    end
    note_idleness(claimant)
    -- Placement cannot count the worker's held jobs instead: some only wait for Kafka to confirm their results.
    call('HSET', member_key(me), 'free_slots', claimant.free_slots)
    for partition, numbers in pairs(started_by_partition) do
        report_progress(partition, STARTED, numbers)
    end
    if #claimed > 0 then
        bump_revision()
    end
    return { now(), cancels, claimed, claimant.lacks_memory and 1 or 0, has_backlog(claimant.last_queue) and 1 or 0 }
end
