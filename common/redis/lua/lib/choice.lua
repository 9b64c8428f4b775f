-- Which job gets a worker's next slot. In each lane, the tenant with the fewest running jobs comes first, then the
-- one whose last turn is longest ago, and of a tenant's jobs the oldest.
--
-- A `seeker` is the worker as it claims. A `bid` is {tenant, turn, number}: one tenant's candidate.

local BULK_SHARE = 8 -- while both lanes wait, one slot in this many goes to a bulk job
local RIVALS = 16 -- tenants that are compared at a time, in the order of their turns

local function named_memory(needs)
    return tonumber((' ' .. needs):match(' memory:(%d+)') or '')
end

-- A job that asks for more than the ceiling is taken only to be refused.
local function memory_for(seeker, mib)
    return not mib and seeker.usual_mib or mib <= seeker.ceiling_mib and mib or 0
end

local function has_memory(seeker, mib)
    return seeker.is_empty or mib <= seeker.free_mib
end

-- One worker makes room for a large job, so that small ones cannot starve it. The others pass it over.
local function is_mine_to_await(seeker, number)
    seeker.lacks_memory = true
    local awaiter = call('HGET', job_key(number), 'awaited_by')
    if awaiter and call('SISMEMBER', accepting_key, awaiter) == 1 then
        return awaiter == me
    end
    call('HSET', job_key(number), 'awaited_by', me)
    return true
end

-- These two give a job's number; or nil, and whether the tenant has nothing left there.
local function oldest_own(_, lane, tenant)
    return first_of(inbox_key(me, lane, tenant)), true
end

local function oldest_shared(seeker, lane, tenant)
    local key, rank = classes_key(lane, tenant), 0
    while true do
        local needs, _, _, next_bound = unpack(call('ZRANGE', key, rank, rank + 1, 'WITHSCORES'))
        local number = needs and first_of(ready_key(class_name(lane, tenant, needs)))
        if not needs then
            return nil, rank == 0
        elseif not number then
            call('ZREM', key, needs)
        elseif next_bound and tonumber(number) > tonumber(next_bound) then
            call('ZADD', key, number, needs)
        elseif can_serve_now(me, needs) and
            (has_memory(seeker, memory_for(seeker, named_memory(needs))) or is_mine_to_await(seeker, number)) then
            return number
        else
            rank = rank + 1
        end
    end
end

local function is_ahead(bid, other)
    if bid.tenant == other.tenant then
        return tonumber(bid.number or 0) < tonumber(other.number or 0)
    end
    local lead = running_of(other.tenant) - running_of(bid.tenant)
    return lead > 0 or (lead == 0 and bid.turn < other.turn)
end

local function best_bid(seeker, lane, turns, oldest_of)
    local rank = 0
    repeat
        local page, bids = call('ZRANGE', turns, rank, rank + RIVALS - 1, 'WITHSCORES'), {}
        for i = 1, #page, 2 do
            bids[#bids + 1] = { tenant = page[i], turn = tonumber(page[i + 1]) }
        end
        table.sort(bids, is_ahead)
        seeker.saw_rivals = seeker.saw_rivals or #bids > 1
        for _, bid in ipairs(bids) do
            local is_done
            if is_at_quota(bid.tenant) then
                call('SADD', blocked_key, me)
            else
                bid.number, is_done = oldest_of(seeker, lane, bid.tenant)
            end
            if bid.number then
                return bid
            end
            rank = rank + 1 - (is_done and call('ZREM', turns, bid.tenant) or 0)
        end
    until #bids < RIVALS
end

local function best_in(seeker, lane)
    local own = seeker.has_mail and best_bid(seeker, lane, turns_key(lane, me), oldest_own)
    local shared = seeker.takes_shared and best_bid(seeker, lane, turns_key(lane), oldest_shared)
    if own and shared then
        seeker.saw_rivals = seeker.saw_rivals or own.tenant ~= shared.tenant
        return is_ahead(own, shared) and own or shared
    end
    return own or shared
end

local function next_for_a_slot(seeker)
    local interactive, bulk = best_in(seeker, 'interactive'), best_in(seeker, 'bulk')
    if interactive and bulk and call('HINCRBY', member_key(me), 'contests', 1) % BULK_SHARE == 0 then
        interactive = nil
    end
    local bid = interactive or bulk
    return bid and load_job(bid.number)
end

-- The job's tenant goes to the back. A tenant that is alone need not.
local function end_turn(seeker, job)
    if seeker.saw_rivals then
        local turn = next_job_number()
        call('ZADD', turns_key(job.lane), 'XX', turn, job.tenant)
        call('ZADD', turns_key(job.lane, me), 'XX', turn, job.tenant)
    end
end
