-- Measures the jobs that have not started. It reads only the held jobs and one waiting job of each partition, so its
-- cost does not grow with the backlog.

local function count_held(members)
    local held = {}
    for _, member in ipairs(members) do
        for _, number in ipairs(call('SMEMBERS', held_key(member))) do
            local window = call('HGET', job_key(number), 'partition') or ''
            held[window] = (held[window] or 0) + 1
        end
    end
    return held
end

-- Returns the timestamp of the job's Kafka record, if it has one. stored.c has the layout.
local function produced_at(number)
    local job = load_hash(job_key(number), { 'record', 'admitted_at' })
    local position = (job.record or '') ~= '' and select(2, struct.unpack('<I4c0I4c0', job.record, 2))
    local timestamp = position and tonumber(position:match('%S+$')) or 0
    return timestamp > 0 and timestamp or tonumber(job.admitted_at) or now()
end

-- The partition's unread records are all younger than the first waiting job of its window.
local function longest_wait(partition, held)
    for _, number in ipairs(call('ZRANGE', window_key(partition), 0, held)) do
        if not call('HGET', job_key(number), 'holder') then
            return math.max(now() - produced_at(number), 0)
        end
    end
    return 0
end

-- For a window in which every job is running. No unread record is older than the last admitted one.
local function longest_wait_in_kafka(partition)
    local newest = tonumber(call('HGET', partition_key(partition), 'newest')) or 0
    return newest > 0 and math.max(now() - newest, 0) or 0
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
        elseif count > 0 and started > 0 then
            topic.age_ms = math.max(topic.age_ms, longest_wait_in_kafka(partition))
        end
        topics[name] = topic
    end
    return topics, dispatchers
end
