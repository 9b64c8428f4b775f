-- A session's jobs wait in its own queue. One at a time becomes `current` and goes to the owner's worker queue. Control
-- operations go there concurrently, and hold up no other job.
--
--   no lease --place--> leased --first claim--> live --end--> no lease, and its end remembered for a day
--
-- Nothing has run before a session is live, so until then its lease can move to another worker with no loss.

local index_key = prefix .. 'sessions' -- the sessions that can be listed, by name
local unplaced_key = prefix .. 'unplaced'
local ended_key = prefix .. 'ended' -- session -> the refusal for its later jobs
local ended_at_key = prefix .. 'ended-at'

local function session_key(name)
    return prefix .. 'session:' .. name
end

local function waiting_key(name)
    return prefix .. 'waiting:' .. name
end

local function concurrent_key(name)
    return prefix .. 'asides:' .. name -- stored spelling
end

local function cancels_key(worker)
    return prefix .. 'cancels:' .. worker
end

local function load_session(name)
    local session = load_hash(session_key(name), { 'owner', 'epoch', 'live', 'current', 'gone', 'memory' })
    session.name, session.key = name, session_key(name)
    return session
end

local function tenant_of(session)
    return session.name:match('^[^/]*')
end

local function grant_lease(session, worker, epoch)
    add_count(leases_key, tenant_of(session), 1)
    set_field(session, 'owner', worker)
    set_field(session, 'epoch', epoch)
    call('SADD', owned_key(worker), session.name)
end

local function revoke_lease(session)
    add_count(leases_key, tenant_of(session), -1)
    call('SREM', owned_key(session.owner), session.name)
    call('ZREM', index_key, session.name)
    call('DEL', session.key, concurrent_key(session.name))
    session.owner, session.epoch, session.live, session.current, session.memory = false, false, false, false, false
end

local function remember_end(name, refusal, time)
    call('HSET', ended_key, name, refusal)
    call('ZADD', ended_at_key, time or now(), name)
end

-- This end is dated before the generation began, so a worker can still restore the session. Later ends are final.
local function presume_lost(session)
    if not session.owner and call('HEXISTS', ended_key, session.name) == 0 then
        remember_end(session.name, 'session_lost', call('HGET', meta_key, 'born_at') - 1)
    end
end

local function forget_end(name)
    call('HDEL', ended_key, name)
    call('ZREM', ended_at_key, name)
end

local function describe(session, description)
    if call('HSET', session.key, 'description', description) == 1 then
        call('ZADD', index_key, 0, session.name)
        forget_end(session.name)
    end
end

-- Matches the C function of this name. Nil means that the job creates the session.
local function refusal_without_session(job)
    if job.if_absent == 'succeed' then
        return 'already_gone'
    elseif job.if_absent ~= 'afresh' then
        return call('HGET', ended_key, job.session) or (job.if_absent == 'refuse' and 'not_found') or nil
    end
end

local function deliver(session, job)
    move_to_queue(job, worker_queue_key(session.owner, job.lane, job.tenant))
    if job.lane ~= 'control' then
        call('ZADD', tenant_order_key(job.lane, session.owner), 'NX', job.number, job.tenant)
    end
    set_field(job, 'epoch', session.epoch)
    wake(session.owner)
end

local function is_concurrent(job)
    return job[SCHEDULING_CLASS] == 'aside' -- stored spelling
end

-- Returns the session's unfinished control operations that have left its queue.
local function concurrent_jobs(session)
    local jobs = {}
    for _, number in ipairs(call('SMEMBERS', concurrent_key(session.name))) do
        local job = load_job(number)
        if is_decided(job) then
            call('SREM', concurrent_key(session.name), number)
        else
            jobs[#jobs + 1] = job
        end
    end
    return jobs
end

local function deliver_concurrent(session, job)
    call('SADD', concurrent_key(session.name), job.number)
    deliver(session, job)
end

local function makes_or_ends_session(job)
    return (job.if_absent == 'afresh' and job.opens) or job[SCHEDULING_CLASS] == 'kill' or
        (job.if_absent == 'succeed' and job.holder)
end

-- A control operation at the head of the queue does not wait for a program that has started. An urgent one, from the
-- control topic, waits only while the session is being made or ended.
local function may_run_concurrently(session, job)
    if not (is_concurrent(job) and session.live) then
        return false
    elseif not session.current then
        return true
    end
    local current = load_job(session.current)
    if job.urgent then
        return not makes_or_ends_session(current)
    end
    return current.holder and current[SCHEDULING_CLASS] == 'program'
end

-- session.destroy waits for all earlier jobs, other than those of the control topic, which has no order with it.
local function awaits_concurrent(session, job)
    local destroys = job.if_absent == 'succeed' and job[SCHEDULING_CLASS] ~= 'kill'
    for _, concurrent in ipairs(destroys and concurrent_jobs(session) or {}) do
        if not concurrent.urgent and tonumber(concurrent.number) < tonumber(job.number) then
            return true
        end
    end
    return false
end

-- Delivers or refuses the job at the head of the session's queue. Returns false if the job has to wait.
local function advance_once(session, job)
    if may_run_concurrently(session, job) then
        deliver_concurrent(session, job)
        return true
    elseif session.current or awaits_concurrent(session, job) then
        return false
    end
    if not session.live then
        local recovering = is_recovering()
        local refusal = not recovering and
            (refusal_without_session(job) or (not may_have_another_session(job.tenant) and 'session_quota'))
        if refusal then
            hand_to_dispatchers(job, refusal)
            return true
        end
        local worker = not recovering and choose_worker(job.needs)
        if not worker then
            call('ZADD', unplaced_key, job.number, session.name)
            return false
        end
        reserve_gpus(worker, job.needs)
        grant_lease(session, worker, call('HINCRBY', meta_key, 'epoch', 1))
    end
    set_field(session, 'current', job.number)
    deliver(session, job)
    return true
end

local function advance(session)
    local was_unplaced = not session.live and call('ZREM', unplaced_key, session.name) == 1
    repeat
        local number = first_of(waiting_key(session.name))
    until not number or not advance_once(session, load_job(number))
    if was_unplaced and session.owner then
        call('HSET', meta_key, 'placed_at', now())
    end
end

-- For a job that has left the session without having started.
local function clear_if_current(session, job)
    if session.current == job.number then
        set_field(session, 'current', false)
        if not session.live then
            revoke_lease(session)
        end
    end
end

-- Without a refusal, the session never began. Jobs in the owner's worker queue go back to the session's queue.
local function end_session(session, refusal)
    local jobs = concurrent_jobs(session)
    jobs[#jobs + 1] = session.current and load_job(session.current) or nil
    for _, job in ipairs(jobs) do
        if job.queue then
            move_to_queue(job, waiting_key(session.name))
        end
    end
    revoke_lease(session)
    if refusal then
        remember_end(session.name, refusal)
    end
    advance(session)
end

local function place_unplaced(most)
    for _, name in ipairs(call('ZRANGE', unplaced_key, 0, most - 1)) do
        advance(load_session(name))
    end
end

-- Refuses a job that is in any queue.
local function withdraw(job, refusal)
    hand_to_dispatchers(job, refusal)
    if job.session then
        local session = load_session(job.session)
        clear_if_current(session, job)
        advance(session)
    end
end
