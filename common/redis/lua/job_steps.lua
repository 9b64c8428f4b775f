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

-- The record step stores a job's outcome before it is published, and lets the job's session go on. Returns {1}, or {0}
-- if the job is no longer the caller's. The first outcome stands, unless its holder replaces one that Kafka refused.
local function record()
    local number, outcome, replaces = next_text(), next_text(), next_flag()
    local description, ended = next_optional(), next_optional()
    local key = job_key(number)
    local holder, recorded, in_slot, tenant, session, epoch =
        unpack(call('HMGET', key, 'holder', 'recorded', 'in_slot', 'tenant', 'session', 'epoch'))
    if holder ~= me then
        return { 0 }
    end
    bump_revision()
    if replaces or not recorded then
        call('HSET', key, 'outcome', outcome, 'recorded', '1', 'record', '')
    end
    if in_slot and not recorded then
        count_running(tenant, -1)
    end
    if session and not recorded then
        report_session({ number = number, session = session, epoch = epoch }, description, ended)
    end
    return { 1 }
end

-- The finish step deletes jobs whose results Kafka has confirmed, which lets their partitions' commits move on.
local function finish()
    local numbers, keys, by_partition = {}, {}, {}
    for _ = 1, next_number() do
        local number = next_text()
        local key = job_key(number)
        local job = call('HMGET', key, 'holder', 'partition', 'wakes')
        if job[1] == me then
            numbers[#numbers + 1], keys[#keys + 1] = number, key
            if job[2] then
                note_job(by_partition, job[2], number, job[3])
            end
        end
    end
    if #numbers > 0 then
        call('DEL', unpack(keys))
        call('SREM', held_key(me), unpack(numbers))
    end
    for partition, finished in pairs(by_partition) do
        -- The jobs of a deleted topic have left the window already.
        if call('ZREM', window_key(partition), unpack(finished)) > 0 then
            report_progress(partition, FINISHED, finished)
        end
    end
    return {}
end

local STEPS = { claim = claim, record = record, finish = finish }

return fenced(function()
    allow_when_full()
    local results = {}
    while has_more() do
        results[#results + 1] = STEPS[next_text()]()
    end
    return results
end)
