-- An admitted job is a hash, named by its number in the order of admission. It is in exactly one place: one
-- queue, which `queue` names, or the hands of one member, which `holder` names. A queue is a sorted set by
-- that number, so a job that is put back keeps its turn.

local answers_key = prefix .. 'answers' -- the jobs whose results a dispatcher is to publish
local deadlines_key = prefix .. 'deadlines'

-- Stateless jobs with the same lane and needs are a class, with a queue of its own. There can be as many
-- classes as jobs, so nothing walks them all: a claim starts at the oldest, and the sweep checks a few in turn.
local checks_key = prefix .. 'checks' -- 'LANE:NEEDS' -> when the sweep next looks at it
local served_key = prefix .. 'served' -- 'LANE:NEEDS' -> when a worker last had its needs

local JOB_FIELDS = {
    'lane', 'needs', 'session', 'if_absent', 'manner', 'urgent', 'scope', 'deadline', 'max_attempts', 'admitted_at',
    'queue', 'holder', 'attempt', 'epoch', 'opens', 'cancelled', 'verdict', 'recorded',
}

local function job_key(number)
    return prefix .. 'job:' .. number
end

local function next_job_number()
    return string.format('%d', call('HINCRBY', meta_key, 'number', 1))
end

-- Both take the name of a partition, or of the window beside its own (see intake.lua).
local function partition_key(window)
    return prefix .. 'partition:' .. window
end

local function open_key(window)
    return prefix .. 'open:' .. window
end

local function beside_of(partition)
    return partition .. '+'
end

local function inbox_key(worker, lane)
    return prefix .. 'inbox:' .. worker .. ':' .. lane
end

local function ready_key(lane, needs)
    return prefix .. 'ready:' .. lane .. ':' .. needs
end

-- Needs -> no more than the number of the class's oldest job. It leaves out those that no worker can serve.
local function classes_key(lane)
    return prefix .. 'classes:' .. lane
end

local function load_job(number)
    local job = load_hash(job_key(number), JOB_FIELDS)
    job.number, job.key = number, job_key(number)
    return job
end

local function is_settled(job)
    return job.recorded or job.verdict or not job.lane
end

local function set_field(job, name, value)
    if value then
        call('HSET', job.key, name, value)
    elseif job[name] then
        call('HDEL', job.key, name)
    end
    job[name] = value
end

local function take_out(job)
    if job.queue then
        call('ZREM', job.queue, job.number)
    elseif job.holder then
        call('SREM', held_key(job.holder), job.number)
    end
end

local function move_to_queue(job, queue)
    take_out(job)
    set_field(job, 'holder', false)
    set_field(job, 'queue', queue)
    call('ZADD', queue, job.number, job.number)
end

local function move_to_me(job)
    take_out(job)
    set_field(job, 'queue', false)
    set_field(job, 'holder', me)
    call('SADD', held_key(me), job.number)
end

local function watch_deadline(job)
    if job.deadline then
        call('ZADD', deadlines_key, job.deadline, job.number)
    end
end

local function unwatch_deadline(job)
    if job.deadline then
        call('ZREM', deadlines_key, job.number)
    end
end

local function is_past_deadline(job)
    return job.deadline and tonumber(job.deadline) <= now()
end

-- The job will not run. With no verdict, it has an outcome already or asks about the cluster.
local function hand_to_dispatchers(job, verdict)
    if verdict then
        set_field(job, 'verdict', verdict)
    end
    unwatch_deadline(job)
    move_to_queue(job, answers_key)
    wake('dispatchers')
end

local function offer_to_workers(job)
    move_to_queue(job, ready_key(job.lane, job.needs))
    call('ZADD', classes_key(job.lane), 'LT', job.number, job.needs)
    if call('HSETNX', served_key, job.lane .. ':' .. job.needs, now()) == 1 then
        call('ZADD', checks_key, now(), job.lane .. ':' .. job.needs)
    end
end
