-- The cluster's last quarter of an hour, for monitoring. Nothing else depends on it.

local INTERVAL_MS, INTERVALS, FAILURES_KEPT = 5000, 180, 50

local history_key = prefix .. 'history' -- an interval's JSON -> its number since 1970, stored as `step`
local failures_key = prefix .. 'failures' -- a failure's JSON -> its serial number

local function current_interval()
    return math.floor(now() / INTERVAL_MS)
end

local function update_interval(update)
    local step = current_interval()
    local stored = call('ZRANGEBYSCORE', history_key, step, step)[1]
    local counts = stored and cjson.decode(stored) or { step = step }
    update(counts)
    if stored then
        call('ZREM', history_key, stored)
    else
        call('ZREMRANGEBYSCORE', history_key, '-inf', step - INTERVALS - 1)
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
