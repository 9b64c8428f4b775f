-- Ends an idle session that has expired, or whose sandbox has died. Returns {0} if the session must live on.

-- An admitted job will renew the session, and an outage may have kept such a job in Kafka.
local function may_expire(session)
    return not session.current and #concurrent_jobs(session) == 0 and not is_in_grace(me) and not is_recovering()
end

return fenced(function()
    local session, epoch, refusal = load_session(next_text()), next_text(), next_text()
    if session.owner ~= me or session.epoch ~= epoch then
        return { 1 }
    end
    if refusal == 'session_expired' and not may_expire(session) then
        return { 0 }
    end
    allow_when_full()
    bump_revision()
    if refusal == 'session_lost' or refusal == 'session_evicted' then
        lose_session(session, refusal)
    else
        end_session(session, refusal)
    end
    place_unplaced(16)
    return { 1 }
end)
