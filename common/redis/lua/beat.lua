-- Renews the caller's lease, and with it those of all its sessions.

return fenced(function()
    local accepting, description = next_flag(), next_text()
    allow_when_full()
    note_contact()
    call('ZADD', members_key, now() + call('HGET', member_key(me), 'lease_ms'), me)
    call('HSET', member_key(me), 'description', description)

    if not accepting then
        call('SREM', accepting_key, me)
        call('HDEL', idle_key, me)
    elseif call('SADD', accepting_key, me) == 1 then
        place_unplaced(1000)
    end
end)
