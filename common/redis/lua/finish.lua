-- Forgets jobs whose results Kafka has confirmed, which lets their partitions' commits move on.

local function leave_window(number, window, size)
    local key, open = partition_key(window), open_key(window)
    if call('ZREM', open, number) == 0 then
        return
    end
    call('HINCRBY', key, 'bytes', 0 - size)
    local full = load_hash(key, { 'waiter', 'wake_at' })
    if full.waiter and call('ZCARD', open) <= tonumber(full.wake_at) then
        call('HDEL', key, 'waiter', 'wake_at')
        wake(full.waiter, window:match('^[^+]*'))
    end
end

return fenced(function()
    while has_more() do
        local number = next_text()
        local job = load_hash(job_key(number), { 'holder', 'partition', 'size' })
        if job.holder == me then
            call('DEL', job_key(number))
            call('SREM', held_key(me), number)
            if job.partition then
                leave_window(number, job.partition, job.size)
            end
        end
    end
end)
