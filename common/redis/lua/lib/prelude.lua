-- The start of every script. scripts.c says which other files of lib/ are put before each script.
--
-- A script gets no KEYS. Its first four arguments identify the caller, and it reads the rest with the next_*()
-- functions. It returns {status, revision, result}, where the status is 'ok' or the reason why it did nothing.
--
-- Every key, field, value and channel is a stored format, which daemons of different releases share. Some are spelt
-- differently from their names in the code, and are marked "stored spelling".

local FORMAT = '2'
local CONNECTION_FIELD, RECOVERY_END = 'link', 'settles_at' -- stored spellings, of a member's field and of meta's

local call = redis.call
local prefix, generation, me, connection_number = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local meta_key = prefix .. 'meta'

local last_read = 4

local function next_text()
    last_read = last_read + 1
    return ARGV[last_read]
end

local function next_number()
    return tonumber(next_text())
end

local function next_flag()
    return next_text() == '1'
end

-- An empty argument counts as absent.
local function next_optional()
    local text = next_text()
    return text ~= '' and text
end

-- A list starts with the number of arguments that its items take together.
local function next_list(next_item)
    local list, count = {}, next_number()
    local last = last_read + count
    while last_read < last do
        list[#list + 1] = next_item()
    end
    return list
end

local function has_more()
    return last_read < #ARGV
end

local clock_ms

-- Redis's clock is the only one that the cluster compares, so a machine whose clock is wrong does no harm.
local function now()
    if not clock_ms then
        local time = call('TIME')
        clock_ms = time[1] * 1000 + math.floor(time[2] / 1000)
    end
    return clock_ms
end

local function append_pair(list, first, second)
    list[#list + 1], list[#list + 2] = first, second
end

local function first_of(sorted_set)
    return call('ZRANGE', sorted_set, '0', '0')[1]
end

local function load_hash(key, names)
    local values, loaded = call('HMGET', key, unpack(names)), {}
    for i = 1, #names do
        loaded[names[i]] = values[i]
    end
    return loaded
end

-- A full Redis refuses a script only at its first write, and only if that write takes memory. A script that finishes
-- work or keeps a lease therefore starts with this write, and only admission is refused.
local function allow_when_full()
    call('DEL', prefix .. 'nothing')
end

-- The revision counts the changes that must not be forgotten. A caller that has seen a later revision than a restarted
-- Redis has knows that data was lost.
local revision = 0
local has_bumped = false

local function bump_revision()
    if not has_bumped then
        revision, has_bumped = call('HINCRBY', meta_key, 'revision', 1), true
    end
end

local function member_key(member)
    return prefix .. 'member:' .. member
end

local write_running_counts -- defined in tenants.lua

local function succeed(result)
    write_running_counts()
    return { 'ok', revision, result or {} }
end

-- fenced() reads these two along with the fence, which saves a call.
local quotas, drain_until

-- Runs the script only for a member of this generation, on its latest connection. So a call that was still on its way
-- when an earlier connection broke cannot act after the caller has joined again.
local function fenced(script)
    local meta = call('HMGET', meta_key, 'generation', 'quotas')
    local own = call('HMGET', member_key(me), CONNECTION_FIELD, 'drain_until')
    if meta[1] ~= generation or own[1] ~= connection_number then
        return { 'fenced', 0 }
    end
    quotas, drain_until = meta[2] or '', own[2]
    return succeed(script())
end
