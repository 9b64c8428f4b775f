-- The claim step of job_steps.lua. It gives a worker its control operations and a job for each free slot, and records
-- that those jobs have started. Returns {now, {jobs to cancel}, {{number, record, attempt, epoch, opens the session, is
-- concurrent, memory, is bulk}, ...}, whether a job was left for lack of memory, whether a bulk backlog waits}.

local MAX_CLAIMED = 64
local BACKLOG_PER_WORKER = 32 -- with fewer jobs waiting, their sender may be waiting for results

local function start_in_session(job, session)
    if not session.live then
        set_field(session, 'live', 1)
        set_field(session, 'memory', job.if_absent == 'afresh' and named_memory(job.needs))
        set_field(job, 'opens', 1)
    end
    advance(session)
end

local function claim_job(job, session, memory_mib, claimed)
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
        count_running(job.tenant, 1)
    end

    local concurrent = session and session.current ~= job.number
    if session and not concurrent then
        start_in_session(job, session)
    end
    claimed[#claimed + 1] = {
        job.number, call('HGET', job.key, 'record'), job.attempt, job.epoch or 0, job.opens or 0, concurrent and 1 or 0,
        memory_mib, job.lane == 'bulk' and 1 or 0,
    }
    return true
end

local function fill_slots(claimant, claimed)
    while claimant.free_slots > 0 and #claimed < MAX_CLAIMED do
        local job = next_for_a_slot(claimant)
        if not job then
            return
        end
        local session = job.session and load_session(job.session)
        local mib = memory_for(claimant, named_memory(job.needs) or (session and tonumber(session.memory)))
        if not has_memory(claimant, mib) then
            claimant.lacks_memory = true
            return
        end
        if claim_job(job, session, mib, claimed) then
            claimant.free_slots, claimant.free_mib = claimant.free_slots - 1, claimant.free_mib - mib
            claimant.is_empty = false
            reserve_gpus(me, job.needs)
            move_tenant_back(claimant, job)
            claimant.last_bulk = job.lane == 'bulk' and not session and job or claimant.last_bulk
        end
    end
end

local function has_backlog(job)
    local waiting = job and call('ZCARD', ready_key(flow_name(job.lane, job.tenant, job.needs))) or 0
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
local function read_inbox(claimed)
    local cancels = call('SMEMBERS', cancels_key(me))
    if #cancels > 0 then
        call('DEL', cancels_key(me))
    end
    for _, number in ipairs(call('ZRANGE', inbox_key(me, 'control'), 0, MAX_CLAIMED - 1)) do
        local job = load_job(number)
        claim_job(job, job.session and load_session(job.session), 0, claimed)
    end
    return cancels
end

local function claim()
    local claimant, claimed = {}, {}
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
    local cancels = claimant.has_inbox and read_inbox(claimed) or {}
    fill_slots(claimant, claimed)
    if #claimed >= MAX_CLAIMED then
        wake(me)
    end
    note_idleness(claimant)
    -- Placement cannot count the worker's held jobs instead: some only wait for Kafka to confirm their results.
    call('HSET', member_key(me), 'free_slots', claimant.free_slots)
    if #claimed > 0 then
        bump_revision()
    end
    return { now(), cancels, claimed, claimant.lacks_memory and 1 or 0, has_backlog(claimant.last_bulk) and 1 or 0 }
end
