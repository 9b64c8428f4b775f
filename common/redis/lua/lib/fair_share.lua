-- Chooses the job for a worker's next slot. In each lane, the tenant with the fewest running jobs comes first, and then
-- the one that was served longest ago. Of a tenant's jobs, the oldest comes first.
--
-- A `claimant` is the calling worker's free capacity. A `candidate` is {tenant, order, number}: a tenant's next job.

local BULK_SHARE = 8 -- while both lanes wait, one slot in this many goes to a bulk job
local TENANT_PAGE = 16 -- so many tenants are compared at a time

local function named_memory(needs)
    return tonumber((' ' .. needs):match(' memory:(%d+)') or '')
end

-- A job that asks for more than the ceiling needs no memory, since the worker takes it only to refuse it.
local function memory_for(claimant, mib)
    return not mib and claimant.usual_mib or mib <= claimant.ceiling_mib and mib or 0
end

local function has_memory(claimant, mib)
    return claimant.is_empty or mib <= claimant.free_mib
end

-- One worker waits until it has memory for a large job, so that small jobs cannot starve it. The others skip it.
local function should_wait_for(claimant, number)
    claimant.lacks_memory = true
    local waiter = call('HGET', job_key(number), 'awaited_by')
    if waiter and call('SISMEMBER', accepting_key, waiter) == 1 then
        return waiter == me
    end
    call('HSET', job_key(number), 'awaited_by', me)
    return true
end

-- These two return a job's number. Without a job, they return nil and whether the tenant has none left there.
local function oldest_own(_, lane, tenant)
    return first_of(inbox_key(me, lane, tenant)), true
end

local function oldest_shared(claimant, lane, tenant)
    local key, rank = flows_key(lane, tenant), 0
    while true do
        local needs, _, _, next_bound = unpack(call('ZRANGE', key, rank, rank + 1, 'WITHSCORES'))
        local number = needs and first_of(ready_key(flow_name(lane, tenant, needs)))
        if not needs then
            return nil, rank == 0
        elseif not number then
            call('ZREM', key, needs)
        elseif next_bound and tonumber(number) > tonumber(next_bound) then
            call('ZADD', key, number, needs)
        elseif can_serve_now(me, needs) and
            (has_memory(claimant, memory_for(claimant, named_memory(needs))) or should_wait_for(claimant, number)) then
            return number
        else
            rank = rank + 1
        end
    end
end

local function is_ahead(candidate, other)
    if candidate.tenant == other.tenant then
        return tonumber(candidate.number or 0) < tonumber(other.number or 0)
    end
    local lead = running_of(other.tenant) - running_of(candidate.tenant)
    return lead > 0 or (lead == 0 and candidate.order < other.order)
end

local function best_candidate(claimant, lane, order_key, oldest_of)
    local rank = 0
    repeat
        local page, candidates = call('ZRANGE', order_key, rank, rank + TENANT_PAGE - 1, 'WITHSCORES'), {}
        for i = 1, #page, 2 do
            candidates[#candidates + 1] = { tenant = page[i], order = tonumber(page[i + 1]) }
        end
        table.sort(candidates, is_ahead)
        claimant.saw_others = claimant.saw_others or #candidates > 1
        for _, candidate in ipairs(candidates) do
            local is_done
            if is_at_quota(candidate.tenant) then
                call('SADD', blocked_key, me)
            else
                candidate.number, is_done = oldest_of(claimant, lane, candidate.tenant)
            end
            if candidate.number then
                return candidate
            end
            rank = rank + 1 - (is_done and call('ZREM', order_key, candidate.tenant) or 0)
        end
    until #candidates < TENANT_PAGE
end

local function best_in(claimant, lane)
    local own = claimant.has_inbox and best_candidate(claimant, lane, tenant_order_key(lane, me), oldest_own)
    local shared = claimant.takes_shared and best_candidate(claimant, lane, tenant_order_key(lane), oldest_shared)
    if own and shared then
        claimant.saw_others = claimant.saw_others or own.tenant ~= shared.tenant
        return is_ahead(own, shared) and own or shared
    end
    return own or shared
end

local function next_for_a_slot(claimant)
    local interactive, bulk = best_in(claimant, 'interactive'), best_in(claimant, 'bulk')
    -- 'contests' is the stored spelling of how often both lanes had a job for this worker.
    if interactive and bulk and call('HINCRBY', member_key(me), 'contests', 1) % BULK_SHARE == 0 then
        interactive = nil
    end
    local candidate = interactive or bulk
    return candidate and load_job(candidate.number)
end

-- A tenant that is alone keeps its place, which saves the writes.
local function move_tenant_back(claimant, job)
    if claimant.saw_others then
        local order = next_job_number()
        call('ZADD', tenant_order_key(job.lane), 'XX', order, job.tenant)
        call('ZADD', tenant_order_key(job.lane, me), 'XX', order, job.tenant)
    end
end
