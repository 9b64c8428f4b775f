-- Runs any number of the three steps that every job takes: claim, record and finish. They share a script because a call
-- costs more than a step. Each step is sent as its name and its arguments. Returns {each step's result}.

local function report_session(job, description, ended)
    local session = load_session(job.session)
    if session.owner ~= me or session.epoch ~= job.epoch then
        return
    end
    if description then
        describe(session, description)
    end
    if session.current ~= job.number then
        call('SREM', concurrent_key(session.name), job.number)
        advance(session)
        return
    end
    set_field(session, 'current', false)
    if description and not session.gone then
        advance(session)
    else
        local loss = session.gone == 'session_evicted' and session.gone or 'session_lost'
        end_session(session, description and loss or ended)
        place_unplaced(16)
    end
end

-- The first outcome stands, unless its holder replaces one that Kafka refused. Returns whether the job is the caller's.
local function record_unpacked(number, step)
    local key = job_key(number)
    local holder, recorded, in_slot, tenant, session, epoch =
        unpack(call('HMGET', key, 'holder', 'recorded', 'in_slot', 'tenant', 'session', 'epoch'))
    if holder ~= me then
        return false
    end
    bump_revision()
    if step.replaces or not recorded then
        call('HSET', key, 'outcome', step.outcome, 'recorded', '1', 'record', '')
    end
    if in_slot and not recorded then
        count_running(tenant, -1)
    end
    if session and not recorded then
        report_session({ number = number, session = session, epoch = epoch }, step.description, step.ended)
    end
    return true
end

-- Returns the partition and the tenant of each packed job that the caller holds, by the job's index in `numbers`.
local function find_held_packed(numbers)
    local held, known = call('HMGET', packed.holders, unpack(numbers)), {}
    for i, text in ipairs(held) do
        if text and known[text] == nil then
            local holder, partition, tenant = text:match('^(%S+) (%S+) (%S+)$')
            known[text] = holder == me and { partition = partition, tenant = tenant }
        end
        held[i] = text and known[text]
    end
    return held
end

local RECORDED, NOT_HELD = { 1 }, { 0 }

-- The record step stores a job's outcome before it is published, and lets the job's session go on. It returns {1}, or
-- {0} if the job is no longer the caller's. Record steps that follow each other are run together.
local function record(results)
    local numbers, steps, by_tenant, recorded = {}, {}, {}, {}
    repeat
        numbers[#numbers + 1], steps[#steps + 1] = next_text(),
            { outcome = next_text(), replaces = next_flag(), description = next_optional(), ended = next_optional() }
    until ARGV[last_read + 1] ~= 'record' or not next_text()
    local is_one_of_a_session = #steps == 1 and steps[1].description
    for i, held in ipairs(is_one_of_a_session and { false } or find_held_packed(numbers)) do
        if held then
            add_to_group(by_tenant, held.tenant, numbers[i])
            add_to_group(by_tenant, held.tenant, steps[i].outcome)
            recorded[#recorded + 1] = numbers[i]
        end
        results[#results + 1] = (held or record_unpacked(numbers[i], steps[i])) and RECORDED or NOT_HELD
    end
    for tenant, outcomes in pairs(by_tenant) do
        -- HSET counts only the first outcome of each job.
        count_running(tenant, 0 - call('HSET', packed.outcomes, unpack(outcomes)))
    end
    if #recorded > 0 then
        bump_revision()
        call('HDEL', packed.records, unpack(recorded))
    end
end

-- Deletes the job if it is the caller's, and then returns its partition, or true if it has none.
local function finish_unpacked(number)
    local key = job_key(number)
    local holder, partition, wakes, in_slot = unpack(call('HMGET', key, 'holder', 'partition', 'wakes', 'in_slot'))
    if holder == me then
        call('DEL', key)
        wake_if_awaited(partition, wakes and not in_slot)
        return partition or true
    end
end

-- The finish step deletes jobs whose results Kafka has confirmed, which lets their partitions' commits move on.
local function finish(results)
    local numbers, finished, finished_packed, by_partition = next_list(next_text), {}, {}, {}
    for i, held in ipairs(find_held_packed(numbers)) do
        local partition = held and held.partition or finish_unpacked(numbers[i])
        finished[#finished + 1] = partition and numbers[i]
        finished_packed[#finished_packed + 1] = held and numbers[i] or nil
        if partition and partition ~= true then
            add_to_group(by_partition, partition, numbers[i])
        end
    end
    if #finished_packed > 0 then
        for _, key in ipairs({ packed.fields, packed.holders, packed.outcomes }) do
            call('HDEL', key, unpack(finished_packed))
        end
    end
    if #finished > 0 then
        call('SREM', held_key(me), unpack(finished))
    end
    for partition, group in pairs(by_partition) do
        -- The jobs of a deleted topic have left the window already.
        if call('ZREM', window_key(partition), unpack(group)) > 0 then
            report_progress(partition, FINISHED, group)
        end
    end
    results[#results + 1] = {}
end

local STEPS = { claim = claim, record = record, finish = finish }

return fenced(function()
    allow_when_full()
    local results = {}
    while has_more() do
        STEPS[next_text()](results)
    end
    return results
end)
