-- Chooses the job for a worker's next slot. In each lane, the tenant with the fewest running jobs comes first, and then
-- the one that was served longest ago. Of a tenant's jobs, the oldest comes first.
--
-- A `claimant` is the calling worker's free capacity. A `line` is the tenants that may have jobs in one lane, either in
-- the worker's own queue or in the shared flows. A `candidate` is one tenant in a line, with its next jobs' numbers.
-- A claim reads each of these once, and then fills many slots from them without another call.

local MAX_CLAIMED = 64 -- by one claim
local BULK_SHARE = 8 -- while both lanes wait, one slot in this many goes to a bulk job
local TENANT_PAGE = 16 -- at least so many tenants are compared at a time
local LATEST_ORDER = 2 ^ 52 -- above every stored one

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
    unpack_job(number)
    local waiter = call('HGET', job_key(number), 'awaited_by')
    if waiter and call('SISMEMBER', accepting_key, waiter) == 1 then
        return waiter == me
    end
    call('HSET', job_key(number), 'awaited_by', me)
    return true
end

-- The jobs that a claim has taken leave their flow's queue together.
local function drop_numbers(candidate)
    if candidate.flow and candidate.taken > 0 then
        call('ZREM', candidate.flow.queue, unpack(candidate.numbers, 1, candidate.taken))
    end
    candidate.numbers, candidate.taken, candidate.flow = {}, 0, nil
end

-- These two find a candidate's next jobs. They return whether the tenant has none left in the line.
local function find_own(_, line, candidate)
    candidate.numbers = { first_of(worker_queue_key(me, line.lane, candidate.tenant)) }
    return #candidate.numbers == 0
end

local function find_shared(claimant, line, candidate)
    local key, rank = flows_key(line.lane, candidate.tenant), 0
    while true do
        local needs, _, _, next_bound = unpack(call('ZRANGE', key, rank, rank + 1, 'WITHSCORES'))
        if not needs then
            return rank == 0
        end
        local queue = ready_key(flow_name(line.lane, candidate.tenant, needs))
        local numbers = call('ZRANGE', queue, '0', math.min(claimant.free_slots, MAX_CLAIMED) - 1)
        local mib = memory_for(claimant, named_memory(needs))
        next_bound = tonumber(next_bound) or math.huge
        if #numbers == 0 then
            call('ZREM', key, needs)
        elseif tonumber(numbers[1]) > next_bound then
            call('ZADD', key, numbers[1], needs)
        elseif (mib == 0 or not claimant.is_short) and can_serve_now(me, needs) and
            (has_memory(claimant, mib) or should_wait_for(claimant, numbers[1])) then
            while tonumber(numbers[#numbers]) > next_bound do
                numbers[#numbers] = nil
            end
            candidate.numbers, candidate.flow = numbers, {
                lane = line.lane, tenant = candidate.tenant, needs = needs, queue = queue, mib = mib,
                needs_gpu = needs_gpu(me, needs),
            }
            return false
        else
            rank = rank + 1
        end
    end
end

local function next_number_of(candidate)
    return candidate.numbers[candidate.taken + 1]
end

local function is_ahead(candidate, other)
    if candidate.tenant == other.tenant then
        return tonumber(next_number_of(candidate)) < tonumber(next_number_of(other))
    end
    local lead = running_of(other.tenant) - running_of(candidate.tenant)
    return lead > 0 or (lead == 0 and candidate.order < other.order)
end

local function read_page(claimant, line)
    local size = math.max(TENANT_PAGE, math.min(claimant.free_slots, MAX_CLAIMED))
    local page = call('ZRANGE', line.key, line.rank, line.rank + size - 1, 'WITHSCORES')
    for i = 1, #page, 2 do
        line.candidates[#line.candidates + 1] =
            { tenant = page[i], order = tonumber(page[i + 1]), lane = line.lane, numbers = {}, taken = 0 }
    end
    line.has_more = #line.candidates == size
    claimant.saw_others = claimant.saw_others or #line.candidates > 1
end

local function index_of_first(candidates)
    local first = 1
    for i = 2, #candidates do
        first = is_ahead(candidates[i], candidates[first]) and i or first
    end
    return first
end

-- Returns the line's first candidate that has a job for this worker. The others before it leave the page.
local function best_in_line(claimant, line)
    while #line.candidates > 0 or line.has_more do
        if #line.candidates == 0 then
            read_page(claimant, line)
        else
            local index = index_of_first(line.candidates)
            local candidate = line.candidates[index]
            local is_blocked, is_done = is_at_quota(candidate.tenant), false
            local lacks_memory = candidate.flow and not has_memory(claimant, candidate.flow.mib)
            if is_blocked or lacks_memory or not next_number_of(candidate) then
                drop_numbers(candidate)
                is_done = not is_blocked and line.find(claimant, line, candidate)
            end
            if next_number_of(candidate) then
                return candidate
            elseif is_blocked then
                call('SADD', blocked_key, me)
            end
            table.remove(line.candidates, index)
            line.rank = line.rank + 1 - (is_done and call('ZREM', line.key, candidate.tenant) or 0)
        end
    end
end

local function new_line(lane, key, find, is_open)
    return { lane = lane, key = key, find = find, has_more = is_open, rank = 0, candidates = {} }
end

local function open_lines(claimant)
    claimant.lines, claimant.served, claimant.turn = {}, {}, 0
    for _, lane in ipairs({ 'interactive', 'bulk' }) do
        claimant.lines[lane] = {
            new_line(lane, tenant_order_key(lane, me), find_own, claimant.has_own_work),
            new_line(lane, tenant_order_key(lane), find_shared, claimant.takes_shared),
        }
    end
end

local function best_in_lane(claimant, lines)
    local own, shared = best_in_line(claimant, lines[1]), best_in_line(claimant, lines[2])
    if own and shared then
        claimant.saw_others = claimant.saw_others or own.tenant ~= shared.tenant
        return is_ahead(own, shared) and own or shared
    end
    return own or shared
end

local function next_for_a_slot(claimant)
    local interactive = best_in_lane(claimant, claimant.lines.interactive)
    local bulk = best_in_lane(claimant, claimant.lines.bulk)
    -- 'contests' is the stored spelling of how often both lanes had a job for this worker.
    if interactive and bulk and call('HINCRBY', member_key(me), 'contests', 1) % BULK_SHARE == 0 then
        return bulk
    end
    return interactive or bulk
end

-- Makes every candidate look for its jobs again.
local function drop_all_numbers(claimant)
    for _, lines in pairs(claimant.lines) do
        for _, candidate in ipairs(lines[2].candidates) do
            drop_numbers(candidate)
        end
    end
end

-- A tenant that is alone keeps its place, which saves the writes.
local function move_tenant_back(claimant, served)
    if claimant.saw_others then
        claimant.turn = claimant.turn + 1
        claimant.served[served.lane .. ':' .. served.tenant] = served
        for _, line in ipairs(claimant.lines[served.lane]) do
            for _, candidate in ipairs(line.candidates) do
                candidate.order = candidate.tenant == served.tenant and LATEST_ORDER + claimant.turn or candidate.order
            end
        end
        served.turn = claimant.turn
    end
end

-- The order is written last, so that the ranks of a line hold throughout the claim.
local function close_lines(claimant)
    drop_all_numbers(claimant)
    local before = claimant.turn > 0 and call('HINCRBY', meta_key, 'number', claimant.turn) - claimant.turn
    for _, served in pairs(claimant.served) do
        local order = string.format('%d', before + served.turn)
        for _, line in ipairs(claimant.lines[served.lane]) do
            call('ZADD', line.key, 'XX', order, served.tenant)
        end
    end
end
