-- Measures the jobs that have not started. It reads only the held jobs and one waiting job of each partition, so its
-- cost does not grow with the backlog.

local function count_held(members)
    local held = {}
    for _, member in ipairs(members) do
        for _, number in ipairs(call('SMEMBERS', held_key(member))) do
            local holder = call('HGET', packed.holders, number)
            local partition = holder and holder:match(' (%S+)') or call('HGET', job_key(number), 'partition') or ''
            held[partition] = (held[partition] or 0) + 1
        end
    end
    return held
end

-- A flow's deferred records are all younger than its waiting jobs.
local function longest_wait(partition, held)
    for _, number in ipairs(call('ZRANGE', window_key(partition), 0, held)) do
        if call('HEXISTS', packed.holders, number) == 0 and call('HEXISTS', job_key(number), 'holder') == 0 then
            return math.max(now() - produced_at(number), 0)
        end
    end
    return 0
end

-- Counts each partition's unread records. During a rebalance two dispatchers may report the same partition, and the
-- lower count is the newer.
local function gather_unread(members)
    local unread, dispatchers = {}, 0
    for _, member in ipairs(members) do
        local about = load_hash(member_key(member), { 'kind', 'unread' })
        dispatchers = dispatchers + (about.kind == 'dispatcher' and 1 or 0)
        for partition, count in pairs(about.unread and cjson.decode(about.unread) or {}) do
            unread[partition] = math.min(unread[partition] or count, count)
        end
    end
    return unread, dispatchers
end

-- Returns a table of topic -> {kafka, redis, age_ms}, and the number of dispatchers.
local function measure_backlog()
    local members = call('ZRANGE', members_key, 0, -1)
    local held, unread, dispatchers = count_held(members), gather_unread(members)
    local topics = {}
    for partition, count in pairs(unread) do
        local name, started = partition:match('^[^:]*'), held[partition] or 0
        local waiting = math.max(call('ZCARD', window_key(partition)) - started, 0)
        local topic = topics[name] or { kafka = 0, redis = 0, age_ms = 0 }
        topic.kafka, topic.redis = topic.kafka + count, topic.redis + waiting
        if waiting > 0 then
            topic.age_ms = math.max(topic.age_ms, longest_wait(partition, started))
        end
        topics[name] = topic
    end
    return topics, dispatchers
end
