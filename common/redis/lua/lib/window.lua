-- What Redis keeps of one partition: its unfinished jobs, how far it has been scanned, and the range of each flow's
-- deferred records. dispatcher/flows/flow_table.h explains these, and the partition's dispatcher decides them.
--
-- A script that uses this file has the partition's name as its first argument.

local partition = next_text()

local function ranges_key(name)
    return prefix .. 'deferred:' .. name -- flow -> 'RESUME LAST UNSURE_BELOW'
end

-- In the order of `struct partition_state`. The first is the stored spelling of `scanned`.
local STATE_FIELDS = { 'next', 'admitted_below', 'deferred', 'unsure_below', 'newest', 'first', 'first_fingerprint' }

local function save_state(values, ranges)
    local fields = {}
    for i, value in ipairs(values) do
        append_pair(fields, STATE_FIELDS[i], value)
    end
    call('HSET', partition_key(partition), unpack(fields))
    for _, range in ipairs(ranges) do
        if range.text then
            call('HSET', ranges_key(partition), range.flow, range.text)
        else
            call('HDEL', ranges_key(partition), range.flow)
        end
    end
end

local function await_jobs(offsets)
    for _, offset in ipairs(offsets) do
        local number = call('ZRANGEBYSCORE', window_key(partition), offset, offset)[1]
        if number then
            unpack_job(number)
            call('HSET', job_key(number), 'wakes', '1')
        end
    end
end

local function take_progress()
    local lines = call('LRANGE', progress_key(partition), '0', '-1')
    if #lines > 0 then
        call('DEL', progress_key(partition))
    end
    return lines
end

-- Returns {{flow, number, offset, size, has started}, ...}.
local function list_jobs()
    local jobs, entries = {}, call('ZRANGE', window_key(partition), '0', '-1', 'WITHSCORES')
    for i = 1, #entries, 2 do
        local job = read_job(entries[i], { 'flow', 'size', 'attempt' })
        jobs[#jobs + 1] = { job.flow, entries[i], tonumber(entries[i + 1]), job.size, job.attempt and 1 or 0 }
    end
    return jobs
end
