-- Returns the living workers: {{description, jobs in slots, sessions, deadline of draining or 0}, ...}.

local function count_in_slots(worker)
    local count = 0
    for _, number in ipairs(call('SMEMBERS', held_key(worker))) do
        local job = read_job(number, { 'lane', 'recorded' })
        if job.lane ~= 'control' and not job.recorded then
            count = count + 1
        end
    end
    return count
end

return fenced(function()
    local workers = {}
    for _, member in ipairs(call('ZRANGEBYSCORE', members_key, now(), '+inf')) do
        local about = load_hash(member_key(member), { 'kind', 'description', 'drain_until' })
        if about.kind == 'worker' and about.description then
            workers[#workers + 1] = {
                about.description, count_in_slots(member), call('SCARD', owned_key(member)), about.drain_until or 0,
            }
        end
    end
    return workers
end)
