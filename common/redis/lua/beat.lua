-- Renews the caller's lease, and with it those of all its sessions. Answers {now}.

-- A session whose first job has not started is better off elsewhere.
local function hand_over_unstarted()
    for _, name in ipairs(call('SMEMBERS', owned_key(me))) do
        local session = load_session(name)
        if not session.live then
            end_session(session)
        end
    end
end

return fenced(function()
    local accepting, description, offered = next_flag(), next_text(), next_text()
    allow_when_full()
    note_contact()
    call('ZADD', members_key, now() + call('HGET', member_key(me), 'lease_ms'), me)
    call('HSET', member_key(me), 'description', description)

    if call('HGET', member_key(me), 'offers') ~= offered then
        call('HSET', member_key(me), 'offers', offered)
        call('DEL', offers_key(me))
        for offer in offered:gmatch('%S+') do
            call('SADD', offers_key(me), offer)
        end
    end

    if not accepting then
        call('HDEL', idle_key, me)
        if call('SREM', accepting_key, me) == 1 then
            hand_over_unstarted()
        end
    elseif call('SADD', accepting_key, me) == 1 then
        place_unplaced(1000)
    end
    return { now() }
end)
