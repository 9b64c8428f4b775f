-- Does everything that falls due with time. Each dispatcher calls it a few times a second, and each call does a bounded
-- amount of work. Returns {{id, kind} of each reclaimed member}.

local MAX_ITEMS = 500
local MAX_FLOWS, RECHECK_MS = 100, 150
local REFILL_WAIT_MS = 10000 -- at most, for the next window of a flow whose jobs have all been refused
local SESSION_PAGE = 250

local placement_wait_ms, end_kept_ms = next_number(), next_number()

local function due_in(sorted_set, time, most)
    return call('ZRANGEBYSCORE', sorted_set, '-inf', time, 'LIMIT', 0, most)
end

local function reclaim_silent()
    local members = {}
    for _, member in ipairs(due_in(members_key, now(), MAX_ITEMS)) do
        if member ~= me and not is_in_grace(member) then
            members[#members + 1] = call('HMGET', member_key(member), 'id', 'kind')
            reclaim(member)
        end
    end
    return members
end

-- The wait for a worker that can serve a job starts no earlier than `since`. A stateless job's time in Kafka counts, so
-- that a backlog waits once, and not once for each window.
local function refuse_overdue(queue, since)
    if now() - since < placement_wait_ms then
        return
    end
    for _, number in ipairs(call('ZRANGE', queue, 0, MAX_ITEMS - 1)) do
        local job = load_job(number)
        if now() - (job.session and tonumber(job.admitted_at) or produced_at(number)) < placement_wait_ms then
            return
        end
        -- Only a job that creates its session needs a worker. The others are refused when they reach the head.
        if not job.session or not refusal_without_session(job) then
            hand_to_dispatchers(job, 'no_capacity')
        end
    end
end

local function is_served(needs, workers)
    for _, worker in ipairs(workers) do
        if can_serve(worker, needs) then
            return true
        end
    end
    return #workers == 0 -- with no worker alive, jobs wait
end

local function hide_from_workers(flow)
    local flows = flows_key(flow.lane, flow.tenant)
    call('ZREM', flows, flow.needs)
    if call('EXISTS', flows) == 0 then
        call('ZREM', tenant_order_key(flow.lane), flow.tenant)
    end
end

local function check_flow(flow, workers, since)
    local oldest, recheck_ms = first_of(flow.queue), RECHECK_MS
    if oldest and is_served(flow.needs, workers) then
        call('HSET', served_key, flow.name, now())
        show_to_workers(flow, oldest)
        -- The worker that was woken for these jobs may have died.
        wake_for(flow.tenant, flow.needs, call('ZCARD', flow.queue))
    else
        hide_from_workers(flow)
        refuse_overdue(flow.queue, math.max(since, tonumber(call('HGET', served_key, flow.name))))
        -- A check that finds the flow empty forgets how long it has been unserved, and its backlog would wait again.
        if oldest and not first_of(flow.queue) then
            recheck_ms = math.min(placement_wait_ms, REFILL_WAIT_MS)
        end
    end
    if oldest then
        call('ZADD', checks_key, now() + recheck_ms, flow.name)
    else
        call('ZREM', checks_key, flow.name)
        call('HDEL', served_key, flow.name)
    end
end

-- A session that lacks only room waits on for as long as waiting sessions keep getting some.
local function check_unplaced(name, workers, since)
    local session = load_session(name)
    advance(session)
    local first = not session.owner and since < now() and first_of(waiting_key(name))
    if first then
        local placed_at = tonumber(call('HGET', meta_key, 'placed_at')) or 0
        local is_in_line = now() - placed_at < placement_wait_ms and is_served(load_job(first).needs, workers)
        refuse_overdue(waiting_key(name), is_in_line and placed_at or since)
    end
end

-- The oldest page is checked each time, and the others in turn. So sessions that no worker can serve hide no others.
local function check_unplaced_pages(workers, since)
    local later_pages = math.ceil(call('ZCARD', unplaced_key) / SESSION_PAGE) - 1
    local turn = later_pages > 0 and 1 + call('HINCRBY', meta_key, 'unplaced_turn', 1) % later_pages or nil
    for _, page in ipairs({ 0, turn }) do
        for _, name in ipairs(call('ZRANGE', unplaced_key, page * SESSION_PAGE, (page + 1) * SESSION_PAGE - 1)) do
            check_unplaced(name, workers, since)
        end
    end
end

local function sweep_waiting()
    local workers = living_workers()
    if #workers == 0 or is_recovering() then
        call('HSET', meta_key, 'unable_to_place_at', now())
    end
    local since = tonumber(call('HGET', meta_key, 'unable_to_place_at')) or 0
    for _, flow in ipairs(due_in(checks_key, now(), MAX_FLOWS)) do
        check_flow(flow_of(flow), workers, since)
    end
    check_unplaced_pages(workers, since)
end

local function review_scopes(unused_since, most)
    for _, scope in ipairs(due_in(scopes_at_key, unused_since, most)) do
        local name = call('HGET', scopes_key, scope)
        if call('EXISTS', session_key(name)) + call('HEXISTS', ended_key, name) > 0 then
            call('ZADD', scopes_at_key, now(), scope)
        else
            unbind_scope(scope)
        end
    end
end

return fenced(function()
    allow_when_full()
    note_contact()
    local reclaimed = reclaim_silent()
    for _, number in ipairs(due_in(deadlines_key, now(), MAX_ITEMS)) do
        local job = load_job(number)
        if not is_decided(job) then
            withdraw(job, 'past_deadline')
        end
    end
    sweep_waiting()
    call('ZREMRANGEBYSCORE', past_offers_key, '-inf', now() - end_kept_ms)
    for _, name in ipairs(due_in(ended_at_key, now() - end_kept_ms, MAX_ITEMS)) do
        forget_end(name)
    end
    review_scopes(now() - end_kept_ms, MAX_ITEMS)
    return reclaimed
end)
