-- A session's jobs wait in its own queue. One at a time, the `current` one, goes to its owner's inbox. Control
-- operations go there beside it, and hold up no other job.
--
--   no lease --place--> leased --first claim--> live --end--> no lease, and its end remembered for a day
--
-- Until it is live nothing has run, so the lease can be withdrawn and given again with no loss.

local index_key = prefix .. 'sessions' -- those that can be listed, by name
local unplaced_key = prefix .. 'unplaced'
local ended_key = prefix .. 'ended' -- session -> the verdict for its later jobs
local ended_at_key = prefix .. 'ended-at'

local function session_key(name)
    return prefix .. 'session:' .. name
end

local function waiting_key(name)
    return prefix .. 'waiting:' .. name
end

local function asides_key(name)
    return prefix .. 'asides:' .. name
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
    tally(leases_key, tenant_of(session), 1)
    set_field(session, 'owner', worker)
    set_field(session, 'epoch', epoch)
    call('SADD', owned_key(worker), session.name)
end

local function revoke_lease(session)
    tally(leases_key, tenant_of(session), -1)
    call('SREM', owned_key(session.owner), session.name)
    call('ZREM', index_key, session.name)
    call('DEL', session.key, asides_key(session.name))
    session.owner, session.epoch, session.live, session.current, session.memory = false, false, false, false, false
end

local function remember_end(name, verdict, time)
    call('HSET', ended_key, name, verdict)
    call('ZADD', ended_at_key, time or now(), name)
end

-- Dated before the data set, it yields to a worker that asserts the session, as no end since then does.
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

-- As verdict_without_session() in C. Nil means that the job creates the session.
local function verdict_without_session(job)
    if job.if_absent == 'succeed' then
        return 'already_gone'
    elseif job.if_absent ~= 'afresh' then
        return call('HGET', ended_key, job.session) or (job.if_absent == 'refuse' and 'not_found') or nil
    end
end

local function deliver(session, job)
    move_to_queue(job, inbox_key(session.owner, job.lane, job.tenant))
    if job.lane ~= 'control' then
        call('ZADD', turns_key(job.lane, session.owner), 'NX', job.number, job.tenant)
    end
    set_field(job, 'epoch', session.epoch)
    wake(session.owner)
end

local function is_aside(job)
    return job.manner == 'aside' or job.manner == 'poll'
end

-- Its unfinished control operations that have left its queue.
local function asides_of(session)
    local jobs = {}
    for _, number in ipairs(call('SMEMBERS', asides_key(session.name))) do
        local job = load_job(number)
        if is_settled(job) then
            call('SREM', asides_key(session.name), number)
        else
            jobs[#jobs + 1] = job
        end
    end
    return jobs
end

local function deliver_aside(session, job)
    call('SADD', asides_key(session.name), job.number)
    deliver(session, job)
end

local function makes_or_ends_session(job)
    return (job.if_absent == 'afresh' and job.opens) or job.manner == 'kill' or (job.if_absent == 'succeed' and job.holder)
end

-- One that is next in line does not wait for a program that has started. An urgent one waits for next to nothing.
local function may_run_aside(session, job)
    if not (is_aside(job) and session.live) then
        return false
    elseif not session.current then
        return true
    end
    local current = load_job(session.current)
    if job.urgent then
        return not makes_or_ends_session(current)
    end
    return current.holder and current.manner == 'program'
end

-- session.destroy comes after all the jobs before it. Those of the control topic are in no order with it.
local function awaits_asides(session, job)
    for _, aside in ipairs(job.if_absent == 'succeed' and job.manner ~= 'kill' and asides_of(session) or {}) do
        if not aside.urgent and tonumber(aside.number) < tonumber(job.number) then
            return true
        end
    end
    return false
end

-- Deals with the job at the head of the session's queue, unless it has to wait.
local function advance_once(session, job)
    if may_run_aside(session, job) then
        deliver_aside(session, job)
        return true
    elseif session.current or awaits_asides(session, job) then
        return false
    end
    if not session.live then
        local settling = is_settling()
        local verdict = not settling and
            (verdict_without_session(job) or (not may_have_another_session(job.tenant) and 'session_quota'))
        if verdict then
            hand_to_dispatchers(job, verdict)
            return true
        end
        local worker = not settling and choose_worker(job.needs)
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
    if not session.live then
        call('ZREM', unplaced_key, session.name)
    end
    repeat
        local number = first_of(waiting_key(session.name))
    until not number or not advance_once(session, load_job(number))
end

-- The job has left the session's line without having started.
local function drop_from_line(session, job)
    if session.current == job.number then
        set_field(session, 'current', false)
        if not session.live then
            revoke_lease(session)
        end
    end
end

-- With no verdict, the session never began. A job that is on its way to the owner waits again.
local function end_session(session, verdict)
    local jobs = asides_of(session)
    jobs[#jobs + 1] = session.current and load_job(session.current) or nil
    for _, job in ipairs(jobs) do
        if job.queue then
            move_to_queue(job, waiting_key(session.name))
        end
    end
    revoke_lease(session)
    if verdict then
        remember_end(session.name, verdict)
    end
    advance(session)
end

-- Its sandbox is gone. An outcome that is still to be recorded may say otherwise, and so ends it instead.
local function lose_session(session)
    if not (session.current and load_job(session.current).holder) then
        end_session(session, 'session_lost')
    elseif call('HEXISTS', session.key, 'description') == 1 then
        set_field(session, 'gone', 1)
    end
end

local function place_unplaced(most)
    for _, name in ipairs(call('ZRANGE', unplaced_key, 0, most - 1)) do
        advance(load_session(name))
    end
end

-- Ends a job that is in a queue, wherever that is.
local function withdraw(job, verdict)
    hand_to_dispatchers(job, verdict)
    if job.session then
        local session = load_session(job.session)
        drop_from_line(session, job)
        advance(session)
    end
end
