-- A step of turn.lua. Gives a worker its control operations and a job for each free slot. A claim is the record
-- that a job has started. Answers {now, {the jobs to cancel}, {{number, record, attempt, epoch, opens, aside,
-- memory, is bulk}, ...}, whether a job was left for lack of memory, whether a bulk backlog waits}.

local MAX_CLAIMED = 64
local BACKLOG_PER_WORKER = 32 -- with fewer waiting, their sender may be waiting for results

local function start_in_session(job, session)
    if not session.live then
        set_field(session, 'live', 1)
        set_field(session, 'memory', job.if_absent == 'afresh' and named_memory(job.needs))
        set_field(job, 'opens', 1)
    end
    advance(session)
end

local function hand_out(job, session, memory_mib, claimed)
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

    local aside = session and session.current ~= job.number
    if session and not aside then
        start_in_session(job, session)
    end
    claimed[#claimed + 1] = {
        job.number, call('HGET', job.key, 'record'), job.attempt, job.epoch or 0, job.opens or 0, aside and 1 or 0,
        memory_mib, job.lane == 'bulk' and 1 or 0,
    }
    return true
end

local function fill_slots(seeker, claimed)
    while seeker.free_slots > 0 and #claimed < MAX_CLAIMED do
        local job = next_for_a_slot(seeker)
        if not job then
            return
        end
        local session = job.session and load_session(job.session)
        local mib = memory_for(seeker, named_memory(job.needs) or (session and tonumber(session.memory)))
        if not has_memory(seeker, mib) then
            seeker.lacks_memory = true
            return
        end
        if hand_out(job, session, mib, claimed) then
            seeker.free_slots, seeker.free_mib, seeker.is_empty = seeker.free_slots - 1, seeker.free_mib - mib, false
            reserve_gpus(me, job.needs)
            end_turn(seeker, job)
            seeker.last_bulk = job.lane == 'bulk' and not session and job or seeker.last_bulk
        end
    end
end

local function has_backlog(job)
    local waiting = job and call('ZCARD', ready_key(class_name(job.lane, job.tenant, job.needs))) or 0
    return waiting >= BACKLOG_PER_WORKER and waiting >= BACKLOG_PER_WORKER * call('SCARD', accepting_key)
end

-- This worker may have been woken for jobs that it has no room left for. The sweep covers the other classes.
local function pass_on_wake()
    for _, lane in ipairs({ 'interactive', 'bulk' }) do
        for _, tenant in ipairs(call('ZRANGE', turns_key(lane), 0, 7)) do
            for _, needs in ipairs(call('ZRANGE', classes_key(lane, tenant), 0, 7)) do
                wake_for(tenant, needs, call('ZCARD', ready_key(class_name(lane, tenant, needs))))
            end
        end
    end
end

-- One that lacks memory is not woken, as it would only pass that on. It asks again by itself.
local function note_idleness(seeker)
    if seeker.free_slots > 0 and seeker.takes_shared and not seeker.lacks_memory then
        call('ZADD', idle_key, seeker.free_slots, me)
    elseif call('EXISTS', idle_key) == 1 then
        call('ZREM', idle_key, me)
        pass_on_wake()
    end
end

-- Returns the jobs to cancel.
local function read_mail(claimed)
    local cancels = call('SMEMBERS', cancels_key(me))
    if #cancels > 0 then
        call('DEL', cancels_key(me))
    end
    for _, number in ipairs(call('ZRANGE', inbox_key(me, 'control'), 0, MAX_CLAIMED - 1)) do
        local job = load_job(number)
        hand_out(job, job.session and load_session(job.session), 0, claimed)
    end
    return cancels
end

local function claim()
    local seeker, claimed = {}, {}
    seeker.free_slots, seeker.takes_shared, seeker.is_empty = next_number(), next_flag() and not drain_until, next_flag()
    seeker.free_mib, seeker.usual_mib, seeker.ceiling_mib = next_number(), next_number(), next_number()
    -- Only a worker that has GPUs sends this, as a blank if none is leased.
    local busy = next_optional()
    if busy then
        call('HSET', member_key(me), 'busy', busy)
    end

    seeker.has_mail = call('EXISTS', cancels_key(me), inbox_key(me, 'control'), turns_key('interactive', me),
        turns_key('bulk', me)) > 0
    local cancels = seeker.has_mail and read_mail(claimed) or {}
    fill_slots(seeker, claimed)
    if #claimed >= MAX_CLAIMED then
        wake(me)
    end
    note_idleness(seeker)
    -- For placement. The jobs that it holds would not do: some only wait for Kafka to confirm their results.
    call('HSET', member_key(me), 'free_slots', seeker.free_slots)
    if #claimed > 0 then
        must_be_remembered()
    end
    return { now(), cancels, claimed, seeker.lacks_memory and 1 or 0, has_backlog(seeker.last_bulk) and 1 or 0 }
end
