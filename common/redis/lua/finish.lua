-- Forgets jobs whose results Kafka has confirmed, which lets their partitions' commits move on.

local function leave_window(number, name, size)
    local partition_key, open_key = prefix .. 'partition:' .. name, prefix .. 'open:' .. name
    if call('ZREM', open_key, number) == 0 then
        return
    end
    call('HINCRBY', partition_key, 'bytes', 0 - size)
    local full = load_hash(partition_key, { 'waiter', 'wake_at' })
    if full.waiter and call('ZCARD', open_key) <= tonumber(full.wake_at) then
        call('HDEL', partition_key, 'waiter', 'wake_at')
        wake(full.waiter, name)
    end
end

return fenced(function()
    while has_more() do
        local number = next_text()
        local job = load_hash(job_key(number), { 'holder', 'partition', 'size' })
        if job.holder == me then
            call('DEL', job_key(number))
            call('SREM', held_key(me), number)
            leave_window(number, job.partition, job.size)
        end
    end
end)
