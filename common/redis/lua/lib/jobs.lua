-- An admitted job is a hash, named by its number in the order of admission. It is in exactly one place: in the queue
-- that `queue` names, or with the member that `holder` names. A queue is a set that is sorted by number, so a job that
-- is put back keeps its place.

local dispatcher_queue_key = prefix .. 'answers' -- stored spelling; jobs whose results a dispatcher publishes
local deadlines_key = prefix .. 'deadlines'

-- A flow is the stateless jobs with the same lane, tenant and needs, and has a queue of its own. There can be as many
-- flows as jobs, so nothing walks them all: a claim starts at the oldest, and each sweep checks a few.
local checks_key = prefix .. 'checks' -- flow -> when the sweep next checks it
local served_key = prefix .. 'served' -- flow -> when a worker last offered its needs

-- Stored spellings of two fields. admission.c lists the scheduling classes.
local REFUSAL, SCHEDULING_CLASS = 'verdict', 'manner'

local JOB_FIELDS = {
    'lane', 'needs', 'session', 'if_absent', SCHEDULING_CLASS, 'urgent', 'scope', 'deadline', 'max_attempts',
    'admitted_at', 'queue', 'holder', 'attempt', 'epoch', 'opens', 'cancelled', REFUSAL, 'recorded', 'tenant',
    'in_slot', 'partition', 'wakes',
}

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

local function partition_key(partition)
    return prefix .. 'partition:' .. partition
end

local function window_key(partition)
    return prefix .. 'open:' .. partition -- stored spelling; each unfinished job -> its offset
end

local function progress_key(partition)
    return prefix .. 'progress:' .. partition -- see progress.lua
end

-- A worker queue has jobs of a worker's sessions. Each tenant has its own in the lanes that take a slot.
-- Its key has the stored spelling.
local function worker_queue_key(worker, lane, tenant)
    return prefix .. 'inbox:' .. worker .. ':' .. (lane == 'control' and lane or lane .. ':' .. tenant)
end

-- Tenant -> when it was last served, for the tenants that may have jobs in a flow, or in the given worker's own queue.
local function tenant_order_key(lane, worker)
    return prefix .. 'turns:' .. (worker and lane .. ':' .. worker or lane) -- stored spelling
end

local function flow_name(lane, tenant, needs)
    return lane .. ':' .. tenant .. ':' .. needs
end

local function ready_key(flow)
    return prefix .. 'ready:' .. flow
end

local function flow_of(name)
    local lane, tenant, needs = name:match('^(%a+):([^:]*):(.*)$')
    return { name = name, lane = lane, tenant = tenant, needs = needs, queue = ready_key(name) }
end

-- Needs -> a lower bound on the number of the flow's oldest job. Flows that no worker can serve are left out.
local function flows_key(lane, tenant)
    return prefix .. 'classes:' .. lane .. ':' .. tenant -- stored spelling
end

local function load_job(number)
    local key = job_key(number)
    local job = load_hash(key, JOB_FIELDS)
    if not job.partition and unpack_job(number) then
        job = load_hash(key, JOB_FIELDS)
    end
    job.number, job.key = number, key
    job.queue = not job.holder and job.queue -- the field is stale while the job has a holder
    return job
end

local function is_decided(job)
    return job.recorded or job[REFUSAL] or not job.lane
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

-- The further arguments are fields and values to write with the same command.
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

-- For a job that no worker will run. Without a refusal, the job has an outcome already or asks about the cluster.
local function hand_to_dispatchers(job, refusal)
    if refusal then
        set_field(job, REFUSAL, refusal)
    end
    unwatch_deadline(job)
    move_to_queue(job, dispatcher_queue_key)
    wake('dispatchers')
end

local function show_to_workers(flow, oldest)
    call('ZADD', flows_key(flow.lane, flow.tenant), 'LT', oldest, flow.needs)
    call('ZADD', tenant_order_key(flow.lane), 'NX', oldest, flow.tenant)
end

local function wake_for(tenant, needs, count)
    local quota = quota_of('jobs', tenant)
    wake_idle(needs, quota and math.min(count, quota - running_of(tenant)) or count)
end

local function note_jobs_added(flow, oldest)
    show_to_workers(flow, oldest)
    call('HSETNX', served_key, flow.name, now())
    call('ZADD', checks_key, 'LT', now(), flow.name)
end
