-- What every script starts with. The files of lib/ are put before each script, in the order of scripts.c.
--
-- A script is called with no KEYS. Its first four arguments say who calls; it reads the rest with next_text()
-- and next_number(). It answers {standing, revision, ...}, where standing is 'ok' or why it did nothing.

local FORMAT = '1'

local call = redis.call
local prefix, generation, me, link = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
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

-- An empty argument is an absent one.
local function next_optional()
    local text = next_text()
    return text ~= '' and text
end

local function next_list(next_item)
    local list = {}
    for i = 1, next_number() do
        list[i] = next_item()
    end
    return list
end

local function has_more()
    return last_read < #ARGV
end

local function arguments_left()
    return #ARGV - last_read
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

local function first_of(sorted_set)
    return call('ZRANGE', sorted_set, '0', '0')[1]
end

local function due_in(sorted_set, time, most)
    return call('ZRANGEBYSCORE', sorted_set, '-inf', time, 'LIMIT', 0, most)
end

local function load_hash(key, names)
    local values, loaded = call('HMGET', key, unpack(names)), {}
    for i = 1, #names do
        loaded[names[i]] = values[i]
    end
    return loaded
end

-- A full Redis refuses a script at its first write if that write takes memory, and never after it. So a
-- script that drains or keeps a lease starts with this, and only admission is refused.
local function allow_when_full()
    call('DEL', prefix .. 'nothing')
end

-- The revision counts the changes that must not be forgotten. A caller that has seen a later one than a
-- restarted Redis has knows that data was lost.
local revision = 0
local is_remembered = false

local function must_be_remembered()
    if not is_remembered then
        revision, is_remembered = call('HINCRBY', meta_key, 'revision', 1), true
    end
end

local function member_key(member)
    return prefix .. 'member:' .. member
end

local before_answering -- see tenants.lua

local function succeed(answer)
    before_answering()
    return { 'ok', revision, answer or {} }
end

-- These two come with the fence, at no further cost.
local quotas, drain_until

-- The fence. The link counts the caller's connections, so a command that was still on its way when an earlier
-- one broke cannot act after the caller has taken stock.
local function fenced(script)
    local meta, own = call('HMGET', meta_key, 'generation', 'quotas'), call('HMGET', member_key(me), 'link', 'drain_until')
    if meta[1] ~= generation or own[1] ~= link then
        return { 'fenced', 0 }
    end
    quotas, drain_until = meta[2] or '', own[2]
    return succeed(script())
end
