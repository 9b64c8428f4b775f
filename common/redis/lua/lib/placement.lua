-- Decides which worker may take a job. A job's needs and a worker's offers are words such as 'language:python'.

local members_key = prefix .. 'members' -- member -> the end of its lease
local accepting_key = prefix .. 'accepting' -- the workers that take new work
local idle_key = prefix .. 'idle' -- worker -> free slots, until it is woken
local past_offers_key = prefix .. 'heard' -- stored spelling; an offer of a worker that has gone -> when it went

local function offers_key(worker)
    return prefix .. 'offers:' .. worker
end

local function held_key(member)
    return prefix .. 'held:' .. member
end

local function owned_key(worker)
    return prefix .. 'owned:' .. worker
end

local function living_workers()
    local living, accepts = {}, {}
    for _, worker in ipairs(call('SMEMBERS', accepting_key)) do
        accepts[worker] = true
    end
    for _, member in ipairs(call('ZRANGEBYSCORE', members_key, now() + 1, '+inf')) do
        living[#living + 1] = accepts[member] and member or nil
    end
    return living
end

local function offers(worker, need)
    return call('SISMEMBER', offers_key(worker), need) == 1 or
        (need:find('^image:') and call('SISMEMBER', offers_key(worker), 'image:*') == 1)
end

-- For a while after a loss of data, workers may still come back with their offers and their sessions.
local function is_recovering()
    return (tonumber(call('HGET', meta_key, RECOVERY_END)) or 0) > now()
end

-- A need that no worker has offered lately is not worth waiting for. Any worker takes the job, and refuses it.
local function is_unknown_need(need)
    need = (need:find('^language:') or need:find('^profile:')) and 'knows:' .. need or need
    if need:find('^label:') or need:find('^gpu:') or call('ZSCORE', past_offers_key, need) or
        (need:find('^image:') and call('ZSCORE', past_offers_key, 'image:*')) or is_recovering() then
        return false
    end
    for _, member in ipairs(call('ZRANGE', members_key, 0, -1)) do
        if offers(member, need) then
            return false
        end
    end
    return true
end

local function profile_of(needs)
    return (' ' .. needs):match(' (profile:%S+)')
end

-- If the job's profile decides the image, the worker's default image need not have the language.
local function profile_may_have(worker, need, needs)
    return need:find('^language:') and offers(worker, 'image-from:' .. (profile_of(needs) or 'profile:default')) and
        offers(worker, 'knows:' .. need)
end

-- The need 'memory:MIB' matches no offer. fair_share.lua handles it.
local function can_serve(worker, needs)
    for need in needs:gmatch('%S+') do
        if not need:find('^memory:') and not offers(worker, need) and not profile_may_have(worker, need, needs) and
            not is_unknown_need(need) then
            return false
        end
    end
    return true
end

local function needs_gpu(worker, needs)
    local profile = profile_of(needs)
    return (' ' .. needs):find(' gpu:', 1, true) or (profile and offers(worker, 'gpus-from:' .. profile))
end

-- A job waits for a leased GPU, as it does for a taken slot.
local function can_serve_now(worker, needs)
    if needs_gpu(worker, needs) then
        local busy = ' ' .. (call('HGET', member_key(worker), 'busy') or '') .. ' '
        for need in needs:gmatch('%S+') do
            if busy:find(' ' .. need .. ' ', 1, true) then
                return false
            end
        end
    end
    return can_serve(worker, needs)
end

-- The reservation lasts until the worker's next claim says which GPUs it has leased.
local function reserve_gpus(worker, needs)
    if needs_gpu(worker, needs) then
        local wants_all = needs:find('gpu:all', 1, true)
        local wanted = wants_all and table.concat(call('SMEMBERS', offers_key(worker)), ' ') or needs
        local busy = { call('HGET', member_key(worker), 'busy') or '', 'gpu:all', profile_of(needs) }
        for gpu in (' ' .. wanted):gmatch(' (gpu:%S+)') do
            busy[#busy + 1] = gpu
        end
        call('HSET', member_key(worker), 'busy', table.concat(busy, ' '))
    end
end

-- Returns the least loaded worker with room for one more session, or nil. Workers with a free slot come first.
local function choose_worker(needs)
    local chosen, least, least_is_full
    for _, worker in ipairs(living_workers()) do
        local size = load_hash(member_key(worker), { 'slots', 'free_slots', 'max_sessions', 'short_of_memory' })
        local sessions, jobs = call('SCARD', owned_key(worker)), size.slots - (size.free_slots or size.slots)
        local load, is_full = (sessions + jobs) / size.slots, jobs >= tonumber(size.slots)
        local is_better = not chosen or (least_is_full and not is_full) or (least_is_full == is_full and load < least)
        local has_room = sessions < tonumber(size.max_sessions) and not size.short_of_memory
        if is_better and has_room and can_serve_now(worker, needs) then
            chosen, least, least_is_full = worker, load, is_full
        end
    end
    return chosen
end

local woken = {}

local function wake(member, reason)
    reason = reason or ''
    if not woken[member .. reason] then
        woken[member .. reason] = true
        call('PUBLISH', prefix .. 'wake:' .. member, reason)
    end
end

-- Wakes idle workers, those with the most free slots first, until they have room for `count` jobs.
local function wake_idle(needs, count)
    local rank = 0
    while count > 0 do
        local worker, free = unpack(call('ZREVRANGE', idle_key, rank, rank, 'WITHSCORES'))
        if not worker then
            return
        elseif can_serve_now(worker, needs) then
            call('ZREM', idle_key, worker)
            wake(worker)
            count = count - free
        else
            rank = rank + 1
        end
    end
end
