-- The first call on each connection. It makes the caller a member, or compares the work that the caller holds with what
-- Redis has. The reply's status is one of these:
--
--   'ok'              with {generation, the sessions that the caller must destroy}
--   'new_generation'  with {generation}: the data that the caller knew is gone
--   'reclaimed'       the caller's lease was ended
--   'no_witness'      the server has taken over, and the caller should wait for a member that knew the old one
--   'earlier_format'  a dispatcher of an earlier format is running, and the caller must wait until it has gone
--   'unknown_format'  with {format}

local run_id, promotion, keeps_log, may_wait = next_text(), next_text(), next_flag(), next_flag()
local spare_generation = next_text()
local seen_run_id, seen_revision, renewed_at, reclaiming_at = next_text(), next_number(), next_number(), next_number()
local was_member = next_flag()
local kind, id, lease_ms, slots, max_sessions = next_text(), next_text(), next_number(), next_text(), next_text()
local own_quotas = next_text()

local function next_session()
    return { name = next_text(), epoch = next_text(), description = next_text() }
end

local held_jobs, held_sessions = next_list(next_text), next_list(next_session)

-- Each member that has not joined since a takeover -> the revision that the new server began with.
local witnesses_key = prefix .. 'witnesses'
local MAX_WITNESSES = 4096 -- a member that died with its server stays listed

local function begin_generation()
    call('DEL', meta_key)
    call('HSET', meta_key, 'format', FORMAT, 'generation', spare_generation, 'born_at', now(), 'run_id', run_id)
end

-- The data is from the past, and shows jobs as waiting that have since run. Only scopes and the ends of sessions are
-- kept. Each session counts as lost until its worker restores it.
local function discard_data()
    for _, name in ipairs(call('ZRANGE', index_key, 0, -1)) do
        remember_end(name, 'session_lost', now() - 1) -- as presume_lost()
    end
    local kept = { [ended_key] = 1, [ended_at_key] = 1, [prefix .. 'scopes'] = 1, [prefix .. 'scopes-at'] = 1 }
    -- The witnesses that remain were reclaimed after the takeover, and must not restore their sessions.
    for _, member in ipairs(call('ZRANGE', members_key, 0, -1)) do
        call('HDEL', witnesses_key, member)
    end
    kept[witnesses_key] = 1
    for key in pairs(find_keys('')) do
        if not kept[key] then
            call('UNLINK', key)
        end
    end
end

-- A takeover is a restart, a failover or a resharding. A master that fails back keeps its run id, so promotions count.
local function is_takeover(meta)
    return run_id ~= '' and meta.run_id ~= run_id or promotion ~= '' and meta.promotion and meta.promotion ~= promotion
end

-- A connection can survive a quick fail-back, so this makes every member join again.
local function fence_members()
    for _, member in ipairs(call('ZRANGE', members_key, 0, -1)) do
        call('HSET', member_key(member), CONNECTION_FIELD, 0)
    end
end

-- A witness keeps the revision of the first takeover that it missed.
local function note_takeover(meta)
    meta.restored = meta.revision or 0
    call('HSET', meta_key, 'run_id', run_id, 'promotion', promotion, 'restored', meta.restored)
    if call('HLEN', witnesses_key) > MAX_WITNESSES then
        call('DEL', witnesses_key)
    end
    for _, member in ipairs(call('ZRANGE', members_key, 0, -1)) do
        call('HSETNX', witnesses_key, member, meta.restored)
    end
    fence_members()
    grant_grace(math.huge)
end

-- After a takeover, the server may have the generation but not the latest changes. The first caller notes the restored
-- revision, and any caller that saw a later one proves the loss. If the first caller is a new process, all witnesses
-- may have died with Redis, so only an append-only log is trusted.
local function was_rolled_back(meta)
    if is_takeover(meta) then
        if not was_member and not keeps_log then
            return true
        end
        note_takeover(meta)
    end
    if meta.generation ~= generation then
        -- Data that still lists the caller is of a generation that the caller has left.
        return generation ~= '' and call('EXISTS', member_key(me)) == 1
    end
    local restored = call('HGET', witnesses_key, me) or seen_run_id ~= run_id and (meta.restored or 0) or meta.revision
    return seen_revision > (tonumber(restored) or 0)
end

local function was_ended_since_the_loss(name)
    local ended_at = tonumber(call('ZSCORE', ended_at_key, name))
    return ended_at and ended_at >= tonumber(call('HGET', meta_key, 'born_at'))
end

-- Before the loss, other members went on for over a lease without the caller. Its sessions may have been reported lost
-- and begun again in that time, so they must not be restored. A time of grace or of recovery does not count.
local function may_have_been_reclaimed()
    return renewed_at + lease_ms < (tonumber(call('HGET', meta_key, 'alive_before_at')) or 0)
end

local function restore_sessions(refused)
    local is_stale = may_have_been_reclaimed() or call('HEXISTS', witnesses_key, me) == 1
    for _, listed in ipairs(held_sessions) do
        local session = load_session(listed.name)
        if session.owner ~= me and (session.owner or is_stale or was_ended_since_the_loss(session.name)) then
            refused[#refused + 1] = { listed.name, listed.epoch }
            presume_lost(session)
        elseif not session.owner then
            grant_lease(session, me, listed.epoch)
            set_field(session, 'live', 1)
            describe(session, listed.description)
            raise_meta('epoch', tonumber(listed.epoch))
            call('ZREM', unplaced_key, session.name)
            advance(session)
        end
    end
end

-- A claim whose reply was lost gave the caller jobs that it never saw.
local function reconcile_jobs()
    local is_held = {}
    for _, number in ipairs(held_jobs) do
        is_held[number] = true
    end
    for _, number in ipairs(call('SMEMBERS', held_key(me))) do
        local job = load_job(number)
        if not is_held[number] then
            undo_claim(job)
        elseif job.cancelled then
            call('SADD', cancels_key(me), number)
        end
    end
end

local function reconcile_sessions(refused)
    local is_held = {}
    for _, listed in ipairs(held_sessions) do
        local session = load_session(listed.name)
        if session.owner == me and session.epoch == listed.epoch then
            is_held[session.name] = true
            describe(session, listed.description)
        else
            refused[#refused + 1] = { listed.name, listed.epoch }
        end
    end
    for _, name in ipairs(call('SMEMBERS', owned_key(me))) do
        local session = load_session(name)
        if session.live and not is_held[name] then
            lose_session(session, 'session_lost')
        end
    end
end

-- The quotas of the dispatcher that joined last apply to the cluster.
local function load_quotas()
    quotas = call('HGET', meta_key, 'quotas') or ''
    if kind == 'dispatcher' and own_quotas ~= quotas then
        quotas = own_quotas
        call('HSET', meta_key, 'quotas', quotas)
        wake_blocked()
    end
end

allow_when_full()
local meta = load_hash(meta_key, { 'format', 'generation', 'run_id', 'promotion', 'revision', 'restored' })
local migration = MIGRATIONS[meta.format]
if meta.format and meta.format ~= FORMAT and not migration then
    return { 'unknown_format', 0, { meta.format } }
elseif migration and has_living_dispatcher() then
    return { 'earlier_format', 0 }
end
if may_wait and not was_member and not keeps_log and is_takeover(meta) and first_of(members_key) then
    fence_members()
    return { 'no_witness', 0 }
end
if not meta.generation or was_rolled_back(meta) then
    discard_data()
    begin_generation()
    meta.generation = spare_generation
elseif migration then
    migrate(migration)
end
call('HSETNX', meta_key, 'promotion', promotion)
note_contact()

if generation ~= '' and generation ~= meta.generation then
    raise_meta(RECOVERY_END, call('HGET', meta_key, 'born_at') + lease_ms)
    raise_meta('alive_before_at', reclaiming_at)
    return { 'new_generation', 0, { meta.generation } }
end
local earlier_connection = tonumber(call('HGET', member_key(me), CONNECTION_FIELD))
if was_member and not earlier_connection then
    return { 'reclaimed', 0 }
end
if earlier_connection and earlier_connection > tonumber(connection_number) then
    return { 'fenced', 0 }
end

call('HSET', member_key(me), 'kind', kind, 'id', id, CONNECTION_FIELD, connection_number, 'lease_ms', lease_ms,
    'slots', slots, 'max_sessions', max_sessions)
call('ZADD', members_key, now() + lease_ms, me)

load_quotas()
local refused = {}
reconcile_jobs()
if was_member then
    reconcile_sessions(refused)
else
    restore_sessions(refused)
end
call('HDEL', witnesses_key, me)
bump_revision()
return succeed({ meta.generation, refused })
