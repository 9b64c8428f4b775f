-- Gives a worker its control operations and a job for each free slot. A claim is the record that a job has
-- started. Answers {now, {the jobs to cancel}, {{number, record, attempt, epoch, opens, aside}, ...}}.

-- While both wait, one slot in this many goes to a bulk job.
local BULK_SHARE = 8
local MAX_CLAIMED = 64

local free_slots, takes_shared, busy = next_number(), next_flag(), next_optional()
local claimed = {}

local function claim(job)
    if is_past_deadline(job) then
        withdraw(job, 'past_deadline')
        return false
    elseif job.scope and not bind_scope(job) then
        withdraw(job, 'scope_bound')
        return false
    end
    unwatch_deadline(job)
    move_to_me(job)
    set_field(job, 'attempt', (tonumber(job.attempt) or 0) + 1)

    local aside = false
    if job.session then
        local session = load_session(job.session)
        aside = session.current ~= job.number
        if not aside then
            if not session.live then
                set_field(session, 'live', 1)
                set_field(job, 'opens', 1)
            end
            advance(session)
        end
    end
    claimed[#claimed + 1] = {
        job.number, call('HGET', job.key, 'record'), job.attempt, job.epoch or 0, job.opens or 0, aside and 1 or 0,
    }
    return true
end

local function oldest_shared(lane)
    local key, rank = classes_key(lane), 0
    while true do
        local needs, bound = unpack(call('ZRANGE', key, rank, rank, 'WITHSCORES'))
        local number = needs and first_of(ready_key(lane, needs))
        if not needs then
            return nil
        elseif not number then
            call('ZREM', key, needs)
        elseif tonumber(number) > tonumber(bound) then
            call('ZADD', key, number, needs)
        elseif can_serve_now(me, needs) then
            return number
        else
            rank = rank + 1
        end
    end
end

local function oldest_in(lane)
    local own, shared = first_of(inbox_key(me, lane)), takes_shared and oldest_shared(lane)
    if own and shared then
        return tonumber(own) < tonumber(shared) and own or shared
    end
    return own or shared
end

local function next_for_a_slot()
    local interactive, bulk = oldest_in('interactive'), oldest_in('bulk')
    if interactive and bulk and call('HINCRBY', member_key(me), 'contests', 1) % BULK_SHARE == 0 then
        return bulk
    end
    return interactive or bulk
end

local function fill_slots()
    while free_slots > 0 and #claimed < MAX_CLAIMED do
        local number = next_for_a_slot()
        if not number then
            break
        end
        local job = load_job(number)
        if claim(job) then
            free_slots = free_slots - 1
            reserve_gpus(me, job.needs)
        end
    end
end

-- This worker may have been woken for jobs that it has no slot left for. The sweep covers the other classes.
local function pass_on_wake()
    if call('EXISTS', idle_key) == 1 then
        for _, lane in ipairs({ 'interactive', 'bulk' }) do
            for _, needs in ipairs(call('ZRANGE', classes_key(lane), 0, 7)) do
                wake_idle(needs, call('ZCARD', ready_key(lane, needs)))
            end
        end
    end
end

return fenced(function()
    allow_when_full()
    -- Only a worker that has GPUs sends this, as a blank if none is leased.
    if busy then
        call('HSET', member_key(me), 'busy', busy)
    end
    local cancels = call('SMEMBERS', cancels_key(me))
    if #cancels > 0 then
        call('DEL', cancels_key(me))
    end

    for _, number in ipairs(call('ZRANGE', inbox_key(me, 'control'), 0, MAX_CLAIMED - 1)) do
        claim(load_job(number))
    end
    if free_slots > 0 then
        fill_slots()
    end
    if #claimed >= MAX_CLAIMED then
        wake(me)
    end

    if free_slots > 0 and takes_shared then
        call('HSET', idle_key, me, free_slots)
    else
        call('HDEL', idle_key, me)
        pass_on_wake()
    end
    if #claimed > 0 then
        must_be_remembered()
    end
    return { now(), cancels, claimed }
end)
