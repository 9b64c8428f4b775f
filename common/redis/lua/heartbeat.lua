-- Renews the caller's lease, which covers all its sessions. Returns {now, whether silent members are being reclaimed},
-- and for a worker that is being drained also its deadline and its number of sessions.
-- Empty offers mean that the offers have not changed.

return fenced(function()
    local accepting, description, offered = next_flag(), next_text(), next_text()
    local known_drain, short_of_memory = next_number(), next_flag()
    allow_when_full()
    -- An order to drain outlasts a loss of data, or of the lease.
    if known_drain > 0 and not drain_until then
        drain_until = known_drain
        call('HSET', member_key(me), 'drain_until', drain_until)
    end
    note_contact()
    call('ZADD', members_key, now() + call('HGET', member_key(me), 'lease_ms'), me)
    call('HSET', member_key(me), 'description', description)

    if offered ~= '' then
        call('DEL', offers_key(me))
        for offer in offered:gmatch('%S+') do
            call('SADD', offers_key(me), offer)
        end
    end

    local has_memory_again = not short_of_memory and call('HDEL', member_key(me), 'short_of_memory') == 1
    if short_of_memory then
        call('HSET', member_key(me), 'short_of_memory', 1)
    end

    if drain_until or not accepting then
        stop_accepting(me)
    elseif call('SADD', accepting_key, me) == 1 or has_memory_again then
        place_unplaced(1000)
    end
    local reclaims = (is_in_grace(me) or is_recovering()) and 0 or 1
    return drain_until and { now(), reclaims, drain_until, call('SCARD', owned_key(me)) } or { now(), reclaims }
end)
