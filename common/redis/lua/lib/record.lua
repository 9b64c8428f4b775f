-- A step of turn.lua. Records a job's outcome, before it is published, and lets the job's session go on. Answers
-- {1}, or {0} where the job is no longer the caller's. The first outcome stands, unless its holder amends one that
-- Kafka refused.

local function report_session(job, description, ended)
    local session = load_session(job.session)
    if session.owner ~= me or session.epoch ~= job.epoch then
        return
    end
    if description then
        describe(session, description)
    end
    if session.current ~= job.number then
        call('SREM', asides_key(session.name), job.number)
        advance(session)
        return
    end
    set_field(session, 'current', false)
    if description and not session.gone then
        advance(session)
    else
        end_session(session, description and 'session_lost' or ended)
        place_unplaced(16)
    end
end

local function record()
    local number, outcome, amends = next_text(), next_text(), next_flag()
    local description, ended = next_optional(), next_optional()
    local key = job_key(number)
    local holder, recorded, in_slot, tenant, session, epoch =
        unpack(call('HMGET', key, 'holder', 'recorded', 'in_slot', 'tenant', 'session', 'epoch'))
    if holder ~= me then
        return { 0 }
    end
    must_be_remembered()
    if amends or not recorded then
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
