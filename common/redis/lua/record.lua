-- Records a job's outcome, before it is published, and lets the job's session go on. Answers {1}, or {0} where
-- the job is no longer the caller's. The first outcome stands, unless its holder amends one that Kafka refused.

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

return fenced(function()
    local job, outcome, amends = load_job(next_text()), next_text(), next_flag()
    local description, ended = next_optional(), next_optional()
    if job.holder ~= me then
        return { 0 }
    end
    allow_when_full()
    must_be_remembered()
    if amends or not job.recorded then
        call('HSET', job.key, 'outcome', outcome, 'recorded', 1)
        call('HDEL', job.key, 'record')
    end
    if job.session and not job.recorded then
        report_session(job, description, ended)
    end
    return { 1 }
end)
