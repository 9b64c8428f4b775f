-- An admitted job is a hash, named by its number in the order of admission. It is in exactly one place: one
-- queue, which `queue` names, or the hands of one member, which `holder` names. A queue is a sorted set by
-- that number, so a job that is put back keeps its turn.

local answers_key = prefix .. 'answers' -- the jobs whose results a dispatcher is to publish
local deadlines_key = prefix .. 'deadlines'

-- Stateless jobs with the same lane, tenant and needs are a class, with a queue of its own. There can be as many
-- classes as jobs, so nothing walks them all: a claim starts at the oldest, and the sweep checks a few in turn.
local checks_key = prefix .. 'checks' -- class -> when the sweep next looks at it
local served_key = prefix .. 'served' -- class -> when a worker last had its needs

local JOB_FIELDS = {
    'lane', 'needs', 'session', 'if_absent', 'manner', 'urgent', 'scope', 'deadline', 'max_attempts', 'admitted_at',
    'queue', 'holder', 'attempt', 'epoch', 'opens', 'cancelled', 'verdict', 'recorded', 'tenant', 'in_slot',
}

local function job_key(number)
    return prefix .. 'job:' .. number
end

local last_number, spare_numbers = 0, 0

local function reserve_numbers(count)
    last_number, spare_numbers = call('HINCRBY', meta_key, 'number', count) - count, count
end

local function next_job_number()
    if spare_numbers == 0 then
        reserve_numbers(1)
    end
    last_number, spare_numbers = last_number + 1, spare_numbers - 1
    return string.format('%d', last_number)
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

-- The jobs of a worker's sessions. Those that take a slot are kept by tenant.
local function inbox_key(worker, lane, tenant)
    return prefix .. 'inbox:' .. worker .. ':' .. (lane == 'control' and lane or lane .. ':' .. tenant)
end

-- Tenant -> its last turn, for those that may have stateless jobs waiting, or jobs in that worker's inbox.
local function turns_key(lane, worker)
    return prefix .. 'turns:' .. (worker and lane .. ':' .. worker or lane)
end

local function class_name(lane, tenant, needs)
    return lane .. ':' .. tenant .. ':' .. needs
end

local function ready_key(class)
    return prefix .. 'ready:' .. class
end

local function class_of(name)
    local lane, tenant, needs = name:match('^(%a+):([^:]*):(.*)$')
    return { name = name, lane = lane, tenant = tenant, needs = needs, queue = ready_key(name) }
end

-- Needs -> no more than the number of the class's oldest job. It leaves out those that no worker can serve.
local function classes_key(lane, tenant)
    return prefix .. 'classes:' .. lane .. ':' .. tenant
end

local function load_job(number)
    local key = job_key(number)
    local job = load_hash(key, JOB_FIELDS)
    job.number, job.key = number, key
    job.queue = not job.holder and job.queue -- a holder leaves that field as it was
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
        if job.in_slot and not job.recorded then
            count_running(job.tenant, -1)
        end
        set_field(job, 'in_slot', false)
    end
end

local function move_to_queue(job, queue)
    take_out(job)
    set_field(job, 'holder', false)
    set_field(job, 'queue', queue)
    call('ZADD', queue, job.number, job.number)
end

-- Also writes the fields that follow.
local function move_to_me(job, ...)
    take_out(job)
    job.queue, job.holder = false, me
    call('HSET', job.key, 'holder', me, ...)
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

local function show_to_workers(class, oldest)
    call('ZADD', classes_key(class.lane, class.tenant), 'LT', oldest, class.needs)
    call('ZADD', turns_key(class.lane), 'NX', oldest, class.tenant)
end

local function wake_for(tenant, needs, count)
    local quota = quota_of('jobs', tenant)
    wake_idle(needs, quota and math.min(count, quota - running_of(tenant)) or count)
end

-- Jobs have joined the class's queue.
local function offer_to_workers(class, oldest)
    show_to_workers(class, oldest)
    if call('HSETNX', served_key, class.name, now()) == 1 then
        call('ZADD', checks_key, now(), class.name)
    end
end
