-- A worker ends an idle session: it has expired, or its sandbox has died. Answers {0} if it is to live on.

-- A job that is admitted will renew it, and an outage may have kept such a job in Kafka.
local function may_expire(session)
    return not session.current and #asides_of(session) == 0 and not is_in_grace(me) and not is_settling()
end

return fenced(function()
    local session, epoch, verdict = load_session(next_text()), next_text(), next_text()
    if session.owner ~= me or session.epoch ~= epoch then
        return { 1 }
    end
    if verdict == 'session_expired' and not may_expire(session) then
        return { 0 }
    end
    allow_when_full()
    must_be_remembered()
    if verdict == 'session_lost' then
        lose_session(session)
    else
        end_session(session, verdict)
    end
    place_unplaced(16)
    return { 1 }
end)
