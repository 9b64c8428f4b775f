-- The claim step of job_steps.lua. It gives a worker its control operations and a job for each free slot, and records
-- that those jobs have started. Returns {now, {jobs to cancel}, {{number, record, attempt, memory, is bulk, epoch,
-- opens the session, is concurrent}, ...}, whether a job was left for lack of memory, whether a stateless backlog waits}.

local BACKLOG_PER_WORKER = 32 -- with fewer jobs waiting, their sender may be waiting for results
local SHARED_NONE, SHARED_WITHOUT_SANDBOX = 0, 2 -- of enum shared_jobs

local function start_in_session(job, session)
    if not session.live then
        set_field(session, 'live', 1)
        set_field(session, 'memory', job.if_absent == 'afresh' and named_memory(job.needs))
        set_field(job, 'opens', 1)
    end
    advance(session)
end

local claimed, started_by_partition

local function claim_job(job, session, memory_mib)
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

    local concurrent = session and session.current ~= job.number
    if session and not concurrent then
        start_in_session(job, session)
    end
    add_to_group(started_by_partition, job.partition, job.number)
    wake_if_awaited(job.partition, job.wakes)
    claimed[#claimed + 1] = {
        job.number, call('HGET', job.key, 'record'), job.attempt, memory_mib, job.lane == 'bulk' and 1 or 0,
        job.epoch or 0, job.opens or 0, concurrent and 1 or 0,
    }
    return true
end

-- Claims the stateless jobs that were chosen, most of which are packed. `chosen` has each job's flow.
local function claim_stateless(claimant, numbers, chosen)
    local fields = call('HMGET', packed.fields, unpack(numbers))
    local records = call('HMGET', packed.records, unpack(numbers))
    local held, holders = {}, {}
    for i, number in ipairs(numbers) do
        local flow = chosen[i]
        if fields[i] then
            local partition = fields[i]:match('\n([^\n]*)')
            held[#held + 1] = number
            append_pair(holders, number, me .. ' ' .. partition .. ' ' .. flow.tenant)
            add_to_group(started_by_partition, partition, number)
            claimed[#claimed + 1] = { number, records[i], 1, flow.mib, flow.lane == 'bulk' and 1 or 0 }
        elseif not claim_job(load_job(number), nil, flow.mib) then
            count_running(flow.tenant, -1)
            claimant.free_slots = claimant.free_slots + 1
            wake(me)
        end
    end
    if #held > 0 then
        call('HSET', packed.holders, unpack(holders))
        call('SADD', held_key(me), unpack(held))
    end
end

-- Returns false if the worker must wait for memory.
local function fill_slot(claimant, candidate, numbers, chosen)
    local number, flow = next_number_of(candidate), candidate.flow
    local job = not flow and load_job(number)
    local session = job and load_session(job.session)
    local mib = flow and flow.mib or memory_for(claimant, named_memory(job.needs) or tonumber(session.memory))
    if not has_memory(claimant, mib) then
        claimant.lacks_memory = true
        return false
    end
    candidate.taken = candidate.taken + 1
    if flow then
        numbers[#numbers + 1], chosen[#chosen + 1] = number, flow
    elseif not claim_job(job, session, mib) then
        return true
    end
    claimant.free_slots, claimant.free_mib, claimant.is_empty = claimant.free_slots - 1, claimant.free_mib - mib, false
    count_running(candidate.tenant, 1)
    move_tenant_back(claimant, candidate)
    if flow and flow.needs_gpu or job and needs_gpu(me, job.needs) then
        reserve_gpus(me, (flow or job).needs)
        drop_all_numbers(claimant)
    end
    return true
end

-- Returns the flow of the last stateless job.
local function fill_slots(claimant)
    local numbers, chosen = {}, {}
    open_lines(claimant)
    repeat
        local candidate = claimant.free_slots > 0 and #claimed + #numbers < MAX_CLAIMED and next_for_a_slot(claimant)
    until not (candidate and fill_slot(claimant, candidate, numbers, chosen))
    close_lines(claimant)
    if #numbers > 0 then
        claim_stateless(claimant, numbers, chosen)
    end
    return chosen[#chosen]
end

local function has_backlog(flow)
    local waiting = flow and call('ZCARD', flow.queue) or 0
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
    if claimant.free_slots > 0 and claimant.takes_shared and not (claimant.lacks_memory or claimant.is_short) then
        call('ZADD', idle_key, claimant.free_slots, me)
    elseif call('EXISTS', idle_key) == 1 then
        call('ZREM', idle_key, me)
        pass_on_wake()
    end
end

-- Returns the jobs to cancel.
local function take_control_work()
    local cancels = call('SMEMBERS', cancels_key(me))
    if #cancels > 0 then
        call('DEL', cancels_key(me))
    end
    for _, number in ipairs(call('ZRANGE', worker_queue_key(me, 'control'), 0, MAX_CLAIMED - 1)) do
        local job = load_job(number)
        claim_job(job, load_session(job.session), 0)
    end
    return cancels
end

local function claim(results)
    local claimant = {}
    claimed, started_by_partition = {}, {}
    claimant.free_slots = next_number()
    local shared = next_number()
    claimant.takes_shared, claimant.is_short = shared ~= SHARED_NONE and not drain_until, shared == SHARED_WITHOUT_SANDBOX
    claimant.is_empty = next_flag()
    claimant.free_mib, claimant.usual_mib, claimant.ceiling_mib = next_number(), next_number(), next_number()
    -- Only a worker that has GPUs sends the leased ones, as a blank if there are none.
    local busy = next_optional()
    if busy then
        call('HSET', member_key(me), 'busy', busy)
    end

    claimant.has_own_work = call('EXISTS', cancels_key(me), worker_queue_key(me, 'control'),
        tenant_order_key('interactive', me), tenant_order_key('bulk', me)) > 0
    local cancels = claimant.has_own_work and take_control_work() or {}
    local last_flow = fill_slots(claimant)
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
    results[#results + 1] =
        { now(), cancels, claimed, claimant.lacks_memory and 1 or 0, has_backlog(last_flow) and 1 or 0 }
end
