-- Everything that time alone brings about. Each dispatcher calls it a few times a second, and each call does
-- a bounded amount. Answers {{id, kind} of each member that it reclaimed}.

local MOST = 500
local MOST_CLASSES, RECHECK_MS = 100, 200

local placement_wait_ms, end_kept_ms = next_number(), next_number()

local function reclaim_silent()
    local members = {}
    for _, member in ipairs(due_in(members_key, now(), MOST)) do
        if member ~= me and not is_in_grace(member) then
            members[#members + 1] = call('HMGET', member_key(member), 'id', 'kind')
            reclaim(member)
        end
    end
    return members
end

-- The wait for a worker that can serve a job starts no earlier than `since`.
local function refuse_overdue(queue, since)
    for _, number in ipairs(call('ZRANGE', queue, 0, MOST - 1)) do
        local job = load_job(number)
        if now() - math.max(since, tonumber(job.admitted_at)) < placement_wait_ms then
            return
        end
        -- A session's other jobs need no room, and get their own answers once they are at the head.
        if not job.session or not verdict_without_session(job) then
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

local function hide_from_workers(class)
    local classes = classes_key(class.lane, class.tenant)
    call('ZREM', classes, class.needs)
    if call('EXISTS', classes) == 0 then
        call('ZREM', turns_key(class.lane), class.tenant)
    end
end

local function check_class(class, workers, since)
    local oldest = first_of(class.queue)
    if oldest and is_served(class.needs, workers) then
        call('HSET', served_key, class.name, now())
        show_to_workers(class, oldest)
        -- The worker that was woken for these may have died.
        wake_for(class.tenant, class.needs, call('ZCARD', class.queue))
    else
        hide_from_workers(class)
        refuse_overdue(class.queue, math.max(since, tonumber(call('HGET', served_key, class.name))))
    end
    if oldest then
        call('ZADD', checks_key, now() + RECHECK_MS, class.name)
    else
        call('ZREM', checks_key, class.name)
        call('HDEL', served_key, class.name)
    end
end

local function check_unplaced(name, since)
    local session = load_session(name)
    advance(session)
    if not session.owner and since < now() then
        refuse_overdue(waiting_key(name), since)
    end
end

local function sweep_waiting()
    local workers = living_workers()
    if #workers == 0 or is_settling() then
        call('HSET', meta_key, 'unable_to_place_at', now())
    end
    local since = tonumber(call('HGET', meta_key, 'unable_to_place_at')) or 0
    for _, class in ipairs(due_in(checks_key, now(), MOST_CLASSES)) do
        check_class(class_of(class), workers, since)
    end
    for _, name in ipairs(call('ZRANGE', unplaced_key, 0, MOST - 1)) do
        check_unplaced(name, since)
    end
end

return fenced(function()
    allow_when_full()
    note_contact()
    local reclaimed = reclaim_silent()
    for _, number in ipairs(due_in(deadlines_key, now(), MOST)) do
        local job = load_job(number)
        if not is_settled(job) then
            withdraw(job, 'past_deadline')
        end
    end
    sweep_waiting()
    call('ZREMRANGEBYSCORE', heard_key, '-inf', now() - end_kept_ms)
    for _, name in ipairs(due_in(ended_at_key, now() - end_kept_ms, MOST)) do
        forget_end(name)
    end
    review_scopes(now() - end_kept_ms, MOST)
    return reclaimed
end)
