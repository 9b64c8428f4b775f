-- Taking work back from a member: one job, or all that it has.

-- A dispatcher sweeps more often than the first, and every member beats more often than the second.
local SHORTEST_OUTAGE_MS, SURE_OUTAGE_MS = 300, 1500

local function raise_meta(field, value)
    call('HSET', meta_key, field, math.max(value, tonumber(call('HGET', meta_key, field)) or 0))
end

-- While nobody could reach Redis, silence says nothing about any one member: each gets a lease period more.
-- So do the workers that had yet to assert their sessions after a loss.
local function forgive_silence(outage_ms)
    local meta = load_hash(meta_key, { 'settles_at', 'contact_at' })
    local was_settling = (tonumber(meta.settles_at) or 0) > (tonumber(meta.contact_at) or 0)
    for _, member in ipairs(call('ZRANGE', members_key, 0, -1)) do
        local lease_ms = tonumber(call('HGET', member_key(member), 'lease_ms'))
        if outage_ms > math.min(lease_ms / 2, SURE_OUTAGE_MS) then
            call('HSET', member_key(member), 'grace_until', now() + lease_ms)
            call('HSET', meta_key, 'unable_to_place_at', now())
            if was_settling then
                raise_meta('settles_at', now() + lease_ms)
            end
        end
    end
end

-- The caller learns the revision too, so that it can bear witness to changes whose makers die with Redis.
local function note_contact()
    local meta = load_hash(meta_key, { 'contact_at', 'revision' })
    revision = tonumber(meta.revision) or 0
    local silence_ms = now() - (tonumber(meta.contact_at) or now())
    if silence_ms > SHORTEST_OUTAGE_MS then
        forgive_silence(silence_ms)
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
        local class = class_of(class_name(job.lane, job.tenant, job.needs))
        move_to_queue(job, class.queue)
        offer_to_workers(class, job.number)
        watch_deadline(job)
        wake_idle(job.needs, 1)
    end
end

-- Its holder is sure that the job never started, or has stopped it through no fault of the job's.
local function undo_claim(job)
    if is_settled(job) then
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
    drop_from_line(session, job)
    advance(session)
end

-- Nobody knows how far the job got.
local function abandon(job)
    if is_settled(job) then
        hand_to_dispatchers(job)
    elseif job.session then
        hand_to_dispatchers(job, 'may_have_run')
    else
        run_elsewhere(job)
    end
end

-- Its worker cannot publish session.lost, so a dispatcher does, by the way that a result takes.
local function announce_loss(session)
    local description = not session.gone and call('HGET', session.key, 'description')
    if description then
        local notice = load_job(next_job_number())
        set_field(notice, 'note', description)
        hand_to_dispatchers(notice, 'session_lost')
    end
end

-- A session whose first job has not started is better off elsewhere.
local function stop_accepting(worker)
    call('ZREM', idle_key, worker)
    for _, name in ipairs(call('SREM', accepting_key, worker) == 1 and call('SMEMBERS', owned_key(worker)) or {}) do
        local session = load_session(name)
        if not session.live then
            end_session(session)
        end
    end
end

local function inboxes_of(member)
    local inboxes = { inbox_key(member, 'control') }
    for _, lane in ipairs({ 'interactive', 'bulk' }) do
        for _, tenant in ipairs(call('ZRANGE', turns_key(lane, member), 0, -1)) do
            inboxes[#inboxes + 1] = inbox_key(member, lane, tenant)
        end
    end
    return inboxes
end

-- The only way that a member's lease ends.
local function reclaim(member)
    must_be_remembered()
    call('SREM', accepting_key, member)
    call('ZREM', idle_key, member)

    local touched = call('SMEMBERS', owned_key(member))
    for _, inbox in ipairs(inboxes_of(member)) do
        for _, number in ipairs(call('ZRANGE', inbox, 0, -1)) do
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

    -- After the sessions: end_session() takes a current job that is in a queue for one that has not started.
    for _, number in ipairs(call('SMEMBERS', held_key(member))) do
        abandon(load_job(number))
    end
    retire_offers(member)
    call('DEL', member_key(member), cancels_key(member), turns_key('interactive', member), turns_key('bulk', member))
    call('ZREM', members_key, member)
end
