-- A hash for each job costs Redis several commands at every step. So the stateless jobs of a backlog are packed: they
-- share four hashes by number, and each step handles any number of them with a few commands.
--
-- A packed job only waits, runs once, has its outcome recorded, and is finished. For anything else, load_job() first
-- unpacks it into a hash of its own. Either form is in the same queues and sets.

local packed = {
    fields = prefix .. 'job:packed-fields', -- the names and values of its hash, one to a line, 'partition' first
    records = prefix .. 'job:packed-records',
    holders = prefix .. 'job:packed-holders', -- 'MEMBER PARTITION TENANT', once it is claimed
    outcomes = prefix .. 'job:packed-outcomes',
}

local function job_key(number)
    return prefix .. 'job:' .. number
end

-- Returns the fields that the job's hash would have, other than its record and its outcome. Nil if it is not packed.
local function read_packed(number)
    local lines = call('HGET', packed.fields, number)
    if lines then
        local job, holder = {}, call('HGET', packed.holders, number)
        for name, value in lines:gmatch('([^\n]+)\n([^\n]*)') do
            job[name] = value
        end
        if holder then
            job.holder, job.attempt, job.in_slot = holder:match('^%S+'), '1', '1'
            job.recorded = call('HEXISTS', packed.outcomes, number) == 1 and '1' or nil
        end
        return job
    end
end

-- Reads a job in either form, and changes nothing.
local function read_job(number, names)
    return read_packed(number) or load_hash(job_key(number), names)
end

-- Returns whether the job was packed.
local function unpack_job(number)
    local job, fields = read_packed(number), {}
    if job then
        job.record = call('HGET', packed.records, number) or ''
        job.outcome = job.recorded and call('HGET', packed.outcomes, number)
        for name, value in pairs(job) do
            append_pair(fields, name, value)
        end
        call('HSET', job_key(number), unpack(fields))
        for _, key in pairs(packed) do
            call('HDEL', key, number)
        end
    end
    return job ~= nil
end
