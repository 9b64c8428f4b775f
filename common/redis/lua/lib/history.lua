-- The cluster's last quarter of an hour, for people to look at. Nothing else depends on it.

local STEP_MS, STEPS, FAILURES_KEPT = 5000, 180, 50

local history_key = prefix .. 'history' -- a step's JSON -> its number since 1970
local failures_key = prefix .. 'failures' -- a failure's JSON -> its serial number

local function current_step()
    return math.floor(now() / STEP_MS)
end

local function amend_current_step(amend)
    local step = current_step()
    local stored = call('ZRANGEBYSCORE', history_key, step, step)[1]
    local counts = stored and cjson.decode(stored) or { step = step }
    amend(counts)
    if stored then
        call('ZREM', history_key, stored)
    else
        call('ZREMRANGEBYSCORE', history_key, '-inf', step - STEPS - 1)
        call('ZREMRANGEBYSCORE', history_key, step, '+inf') -- the clock was put back
    end
    call('ZADD', history_key, step, cjson.encode(counts))
end

local function add_failure(failure)
    failure.serial = (tonumber(call('ZRANGE', failures_key, -1, -1, 'WITHSCORES')[2]) or 0) + 1
    failure.at_ms = now()
    call('ZADD', failures_key, failure.serial, cjson.encode(failure))
    call('ZREMRANGEBYSCORE', failures_key, '-inf', failure.serial - FAILURES_KEPT)
end
