-- Brings the keys of an earlier format to this one, in the script with which the first daemon of this format joins.
--
-- Format 2 lets a partition's records be admitted out of order. A dispatcher of format 1 would take the deferred ones
-- for replays, so the migration waits until none is left. Sessions, members and jobs that are not packed have the same
-- keys in both formats, so the workers can be replaced afterwards.

-- Returns the set of the namespace's keys that start with `start`.
local function find_keys(start)
    local keys, cursor = {}, '0'
    repeat
        local page = call('SCAN', cursor, 'MATCH', prefix .. start .. '*', 'COUNT', 1000)
        cursor = page[1]
        for _, key in ipairs(page[2]) do
            keys[key] = true
        end
    until cursor == '0'
    return keys
end

local function dispatchers_among(members)
    local dispatchers = {}
    for _, member in ipairs(members) do
        dispatchers[#dispatchers + 1] = call('HGET', member_key(member), 'kind') == 'dispatcher' and member or nil
    end
    return dispatchers
end

local function has_living_dispatcher()
    return #dispatchers_among(call('ZRANGEBYSCORE', members_key, now(), '+inf')) > 0
end

-- Format 1 kept polls and some cancelled jobs in a second window, whose name ends in a plus.
local function merge_side_window(partition)
    local side = partition .. '+'
    call('ZUNIONSTORE', window_key(partition), 2, window_key(partition), window_key(side))
    call('DEL', window_key(side), partition_key(side))
    for _, number in ipairs(call('ZRANGE', window_key(partition), 0, -1)) do
        local job = load_job(number)
        set_field(job, 'partition', partition)
        if job[SCHEDULING_CLASS] == 'poll' then
            set_field(job, SCHEDULING_CLASS, 'aside')
        end
    end
end

-- Every record below `next` had been admitted, so each epoch applies to all that are left.
local function migrate_partition(partition)
    local key, epochs_key = partition_key(partition), prefix .. 'epochs:' .. partition
    merge_side_window(partition)
    call('HSET', key, 'admitted_below', call('HGET', key, 'next') or 0)
    call('HDEL', key, 'bytes', 'waiter', 'wake_at', 'uses_beside')
    local epochs = call('HGETALL', epochs_key)
    for i = 1, #epochs, 2 do
        call('HSET', epochs_key, epochs[i], epochs[i + 1] .. '@-1')
    end
end

local function migrate_from_1()
    for key in pairs(find_keys('partition:')) do
        if key:sub(-1) ~= '+' then
            migrate_partition(key:sub(#partition_key('') + 1))
        end
    end
end

local MIGRATIONS = { ['1'] = migrate_from_1 }

-- The dispatchers that are left have been silent for a lease. Ending their leases fences them, in case they wake.
local function migrate(migration)
    for _, dispatcher in ipairs(dispatchers_among(call('ZRANGE', members_key, 0, -1))) do
        reclaim(dispatcher)
    end
    for _, worker in ipairs(call('ZRANGE', members_key, 0, -1)) do
        call('SADD', prefix .. 'earlier-workers', worker) -- see may_pack() in admit.lua
    end
    migration()
    call('HSET', meta_key, 'format', FORMAT)
end
