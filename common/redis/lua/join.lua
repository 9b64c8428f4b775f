-- The first call on each connection. It makes the caller a member, or takes stock of what the two remember.
--
-- Answers 'ok' with {generation, the sessions that the caller must destroy}; 'new_generation' with that
-- generation, where the data that the caller knew is gone; 'reclaimed', where its lease was ended; or
-- 'unknown_format'.

local run_id, keeps_log, spare_generation = next_text(), next_flag(), next_text()
local seen_run_id, seen_revision, renewed_at = next_text(), next_number(), next_number()
local was_member = next_flag()
local kind, id, lease_ms, slots, max_sessions = next_text(), next_text(), next_number(), next_text(), next_text()
local own_quotas = next_text()

local function next_session()
    return { name = next_text(), epoch = next_text(), description = next_text() }
end

local jobs_in_hand, sessions_in_hand = next_list(next_text), next_list(next_session)

local function begin_generation()
    call('DEL', meta_key)
    call('HSET', meta_key, 'format', FORMAT, 'generation', spare_generation, 'born_at', now(), 'run_id', run_id)
end

-- What is left is a past state, in which jobs that have since run are still waiting. Only scopes and the ends of
-- sessions are worth keeping, and a session that nobody asserts again is one of those.
local function discard_data()
    for _, name in ipairs(call('ZRANGE', index_key, 0, -1)) do
        remember_end(name, 'session_lost', now() - 1) -- as presume_lost()
    end
    local kept = { [ended_key] = 1, [ended_at_key] = 1, [prefix .. 'scopes'] = 1, [prefix .. 'scopes-at'] = 1 }
    local cursor = '0'
    repeat
        local page = call('SCAN', cursor, 'MATCH', prefix .. '*', 'COUNT', 1000)
        cursor = page[1]
        for _, key in ipairs(page[2]) do
            if not kept[key] then
                call('UNLINK', key)
            end
        end
    until cursor == '0'
end

-- A Redis that restarts from a snapshot, or a replica that takes over, has the generation but not the latest
-- changes. The first caller notes how far it got, and any caller that saw more proves the loss. Where the
-- first is a new process, those that knew may have died with Redis, and only its append-only log is trusted.
local function was_rolled_back(meta)
    if meta.run_id ~= run_id then
        if not was_member and not keeps_log then
            return true
        end
        meta.restored = meta.revision or 0
        call('HSET', meta_key, 'run_id', run_id, 'restored', meta.restored)
        forgive_silence(math.huge)
    end
    return meta.generation == generation and seen_run_id ~= run_id and seen_revision > (tonumber(meta.restored) or 0)
end

local function was_ended_since_the_loss(name)
    local ended_at = tonumber(call('ZSCORE', ended_at_key, name))
    return ended_at and ended_at >= tonumber(call('HGET', meta_key, 'born_at'))
end

-- Others went on in the lost data for over a lease without the caller. Its sessions may have been reported
-- lost there, and begun again, so their state must not come back as if nothing had happened.
local function may_have_been_reclaimed()
    return renewed_at + lease_ms < (tonumber(call('HGET', meta_key, 'alive_before_at')) or 0)
end

local function assert_sessions(refused)
    local is_stale = may_have_been_reclaimed()
    for _, asserted in ipairs(sessions_in_hand) do
        local session = load_session(asserted.name)
        if session.owner ~= me and (session.owner or is_stale or was_ended_since_the_loss(session.name)) then
            refused[#refused + 1] = { asserted.name, asserted.epoch }
            presume_lost(session)
        elseif not session.owner then
            grant_lease(session, me, asserted.epoch)
            set_field(session, 'live', 1)
            describe(session, asserted.description)
            raise_meta('epoch', tonumber(asserted.epoch))
            call('ZREM', unplaced_key, session.name)
            advance(session)
        end
    end
end

-- A claim whose answer was lost gave the caller jobs that it never saw.
local function reconcile_jobs()
    local in_hand = {}
    for _, number in ipairs(jobs_in_hand) do
        in_hand[number] = true
    end
    for _, number in ipairs(call('SMEMBERS', held_key(me))) do
        local job = load_job(number)
        if not in_hand[number] then
            undo_claim(job)
        elseif job.cancelled then
            call('SADD', cancels_key(me), number)
        end
    end
end

local function reconcile_sessions(refused)
    local in_hand = {}
    for _, asserted in ipairs(sessions_in_hand) do
        local session = load_session(asserted.name)
        if session.owner == me and session.epoch == asserted.epoch then
            in_hand[session.name] = true
            describe(session, asserted.description)
        else
            refused[#refused + 1] = { asserted.name, asserted.epoch }
        end
    end
    for _, name in ipairs(call('SMEMBERS', owned_key(me))) do
        local session = load_session(name)
        if session.live and not in_hand[name] then
            lose_session(session)
        end
    end
end

-- Those of the dispatcher that joined last hold.
local function agree_on_quotas()
    quotas = call('HGET', meta_key, 'quotas') or ''
    if kind == 'dispatcher' and own_quotas ~= quotas then
        quotas = own_quotas
        call('HSET', meta_key, 'quotas', quotas)
        wake_blocked()
    end
end

allow_when_full()
local meta = load_hash(meta_key, { 'format', 'generation', 'run_id', 'revision', 'restored' })
if meta.format and meta.format ~= FORMAT then
    return { 'unknown_format', 0, { meta.format } }
end
if not meta.generation or was_rolled_back(meta) then
    discard_data()
    begin_generation()
    meta.generation = spare_generation
end
note_contact()

if generation ~= '' and generation ~= meta.generation then
    raise_meta('settles_at', call('HGET', meta_key, 'born_at') + lease_ms)
    raise_meta('alive_before_at', renewed_at)
    return { 'new_generation', 0, { meta.generation } }
end
local earlier_link = tonumber(call('HGET', member_key(me), 'link'))
if was_member and not earlier_link then
    return { 'reclaimed', 0 }
end
if earlier_link and earlier_link > tonumber(link) then
    return { 'fenced', 0 }
end

call('HSET', member_key(me), 'kind', kind, 'id', id, 'link', link, 'lease_ms', lease_ms, 'slots', slots,
    'max_sessions', max_sessions)
call('ZADD', members_key, now() + lease_ms, me)

agree_on_quotas()
local refused = {}
reconcile_jobs()
if was_member then
    reconcile_sessions(refused)
else
    assert_sessions(refused)
end
must_be_remembered()
return succeed({ meta.generation, refused })
