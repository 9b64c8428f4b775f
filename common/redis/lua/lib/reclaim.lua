-- Takes work back from a member: one job, or all that it has.

-- Sweeps come more often than the first of these times, and each member's heartbeats more often than the second.
local SHORTEST_OUTAGE_MS, SURE_OUTAGE_MS = 300, 1500

local function raise_meta(field, value)
    call('HSET', meta_key, field, math.max(value, tonumber(call('HGET', meta_key, field)) or 0))
end

-- If nobody could reach Redis, silence says nothing about any one member, so each gets one more lease period. A
-- recovery that was under way is extended too, for the workers that have yet to restore their sessions.
local function grant_grace(outage_ms)
    local meta = load_hash(meta_key, { RECOVERY_END, 'contact_at' })
    local was_recovering = (tonumber(meta[RECOVERY_END]) or 0) > (tonumber(meta.contact_at) or 0)
    for _, member in ipairs(call('ZRANGE', members_key, 0, -1)) do
        local lease_ms = tonumber(call('HGET', member_key(member), 'lease_ms'))
        if outage_ms > math.min(lease_ms / 2, SURE_OUTAGE_MS) then
            call('HSET', member_key(member), 'grace_until', now() + lease_ms)
            call('HSET', meta_key, 'unable_to_place_at', now())
            if was_recovering then
                raise_meta(RECOVERY_END, now() + lease_ms)
            end
        end
    end
end

-- The caller learns the revision too, so that it can prove the loss of changes whose makers die with Redis.
local function note_contact()
    local meta = load_hash(meta_key, { 'contact_at', 'revision' })
    revision = tonumber(meta.revision) or 0
    local silence_ms = now() - (tonumber(meta.contact_at) or now())
    if silence_ms > SHORTEST_OUTAGE_MS then
        grant_grace(silence_ms)
    end
    call('HSET', meta_key, 'contact_at', now())
end

local function is_in_grace(member)
    return now() < (tonumber(call('HGET', member_key(member), 'grace_until')) or 0)
end

local function run_elsewhere(job)
    if job.cancelled then
        hand_to_dispatchers(job, 'cancelled')
    elseif tonumber(job.attempt) >= tonumber(job.max_attempts) then
        hand_to_dispatchers(job, 'worker_lost')
    else
        local flow = flow_of(flow_name(job.lane, job.tenant, job.needs))
        move_to_queue(job, flow.queue)
        note_jobs_added(flow, job.number)
        watch_deadline(job)
        wake_idle(job.needs, 1)
    end
end

-- For a job that certainly never started, or that was stopped through no fault of its own. It uses no attempt.
local function undo_claim(job)
    if is_decided(job) then
        return hand_to_dispatchers(job)
    end
    set_field(job, 'attempt', job.attempt - 1)
    if not job.session then
        return run_elsewhere(job)
    end
    local session = load_session(job.session)
    if job.opens then
        set_field(job, 'opens', false)
        set_field(session, 'live', false)
    end
    if job.cancelled then
        hand_to_dispatchers(job, 'cancelled')
        if job.cancelled == 'kill' and not session.live then
            remember_end(session.name, 'session_closed')
        end
    else
        move_to_queue(job, waiting_key(session.name))
        watch_deadline(job)
    end
    clear_if_current(session, job)
    advance(session)
end

-- For a job that may have got any distance.
local function abandon(job)
    if is_decided(job) then
        hand_to_dispatchers(job)
    elseif job.session then
        hand_to_dispatchers(job, 'may_have_run')
    else
        run_elsewhere(job)
    end
end

-- The session's worker cannot publish session.lost, so a dispatcher publishes it like a result.
local function announce_loss(session)
    local description = not session.gone and call('HGET', session.key, 'description')
    if description then
        local notice = load_job(next_job_number())
        set_field(notice, 'note', description)
        hand_to_dispatchers(notice, 'session_lost')
    end
end

-- A session whose first job has not started is placed on another worker.
local function stop_accepting(worker)
    call('ZREM', idle_key, worker)
    for _, name in ipairs(call('SREM', accepting_key, worker) == 1 and call('SMEMBERS', owned_key(worker)) or {}) do
        local session = load_session(name)
        if not session.live then
            end_session(session)
        end
    end
end

-- The session's sandbox is gone. If a job is running, its outcome may give another reason, so it ends the session.
local function lose_session(session, refusal)
    if not (session.current and load_job(session.current).holder) then
        end_session(session, refusal)
    elseif call('HEXISTS', session.key, 'description') == 1 then
        set_field(session, 'gone', refusal)
    end
end

-- The offers are remembered, so that other workers do not refuse the backlog of a worker that is restarting.
local function retire_offers(worker)
    for _, offer in ipairs(call('SMEMBERS', offers_key(worker))) do
        call('ZADD', past_offers_key, now(), offer)
    end
    call('DEL', offers_key(worker))
end

local function worker_queues_of(member)
    local queues = { worker_queue_key(member, 'control') }
    for _, lane in ipairs({ 'interactive', 'bulk' }) do
        for _, tenant in ipairs(call('ZRANGE', tenant_order_key(lane, member), 0, -1)) do
            queues[#queues + 1] = worker_queue_key(member, lane, tenant)
        end
    end
    return queues
end

-- This is the only way in which a member's lease ends.
local function reclaim(member)
    bump_revision()
    call('SREM', accepting_key, member)
    call('ZREM', idle_key, member)

    local touched = call('SMEMBERS', owned_key(member))
    for _, queue in ipairs(worker_queues_of(member)) do
        for _, number in ipairs(call('ZRANGE', queue, 0, -1)) do
            local job = load_job(number)
            move_to_queue(job, waiting_key(job.session))
            touched[#touched + 1] = job.session
        end
    end
    for _, name in ipairs(touched) do
        local session = load_session(name)
        if session.owner == member then
            announce_loss(session)
            end_session(session, session.live and 'session_lost')
        else
            advance(session)
        end
    end

    -- This must follow the sessions, since end_session() assumes that a current job in a queue has not started.
    for _, number in ipairs(call('SMEMBERS', held_key(member))) do
        abandon(load_job(number))
    end
    retire_offers(member)
    call('DEL', member_key(member), cancels_key(member), tenant_order_key('interactive', member),
        tenant_order_key('bulk', member))
    call('ZREM', members_key, member)
end
