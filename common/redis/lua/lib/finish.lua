-- A step of turn.lua. Forgets jobs whose results Kafka has confirmed, which lets their partitions' commits move on.

local function note_room(window, bytes)
    local key = partition_key(window)
    call('HINCRBY', key, 'bytes', 0 - bytes)
    local waiter, wake_at = unpack(call('HMGET', key, 'waiter', 'wake_at'))
    if waiter and call('ZCARD', open_key(window)) <= tonumber(wake_at) then
        call('HDEL', key, 'waiter', 'wake_at')
        wake(waiter, window:match('^[^+]*'))
    end
end

local function finish()
    local numbers, keys, freed = {}, {}, {}
    for _ = 1, next_number() do
        local number = next_text()
        local key = job_key(number)
        local holder, window, size = unpack(call('HMGET', key, 'holder', 'partition', 'size'))
        if holder == me then
            numbers[#numbers + 1], keys[#keys + 1] = number, key
            if window and call('ZREM', open_key(window), number) == 1 then
                freed[window] = (freed[window] or 0) + size
            end
        end
    end
    if #numbers > 0 then
        call('DEL', unpack(keys))
        call('SREM', held_key(me), unpack(numbers))
    end
    for window, bytes in pairs(freed) do
        note_room(window, bytes)
    end
    return {}
end
