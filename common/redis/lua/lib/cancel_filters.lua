-- A cancel leaves a cancel filter with each partition that has records yet to admit: a pattern, and the offset below
-- which the pattern applies. The filter is dropped once the partition has been admitted that far.
--
-- The dispatcher reads its deferred records ahead, in passes, and admits only the jobs that a filter matches. Filters
-- are numbered, and the partition's hash says which of their jobs have been handled that way:
--
--   done    the filters up to this number have had all their jobs handled
--   pass    the later filters up to this number have had those below the offset SCANNED_TO handled
--   wanted  the latest filter that asks for a read-ahead

local MAX_FILTERS, FILTER_PAGE = 16384, 512
local LATEST_FILTER, SCANNED_TO = 'latest_veto', 'swept' -- stored spellings
local FILTER_STATE = { LATEST_FILTER, 'wanted', 'done', 'pass', SCANNED_TO }

local function load_filters(name)
    local filters = load_hash(partition_key(name), FILTER_STATE)
    for _, field in ipairs(FILTER_STATE) do
        filters[field] = tonumber(filters[field]) or 0
    end
    filters.key = partition_key(name)
    filters.by_pattern = prefix .. 'vetoes:' .. name -- stored spelling
    filters.by_number = prefix .. 'veto-order:' .. name -- stored spelling
    return filters
end

local function clear_filters(filters)
    call('DEL', filters.by_pattern, filters.by_number)
    call('HDEL', filters.key, unpack(FILTER_STATE))
end

-- Returns every pattern that matches the job, as common/protocol/cancel.c does.
local function patterns_of(tag, offset)
    local tenant, batch, id = tag:match('^(%S* )(%S* )(%S* )$')
    local by_id, by_batch, by_both = tenant .. '* ' .. id, tenant .. batch .. '* ', tag
    offset = string.format('%d', offset)
    return {
        by_id .. '*', by_batch .. '*', by_both .. '*',
        by_id .. offset, by_batch .. offset, by_both .. offset, tenant .. '* * ' .. offset,
    }
end

-- Returns the filter's limit, its number, and the offset below which its jobs have been handled.
local function read_filter(filters, text)
    local limit, number, handled = text:match('^(%d+) (%d+) (%d+)$')
    limit, number, handled = tonumber(limit), tonumber(number), tonumber(handled)
    if number <= filters.done then
        handled = limit
    elseif number <= filters.pass then
        handled = math.max(handled, math.min(filters[SCANNED_TO], limit))
    end
    return limit, number, handled
end

-- Returns false if the partition has too many filters.
local function add_filter(name, pattern, limit, number, wants_read_ahead)
    local filters, handled = load_filters(name), 0
    local earlier = call('HGET', filters.by_pattern, pattern)
    if earlier then
        local earlier_limit, _, earlier_handled = read_filter(filters, earlier)
        limit, handled = math.max(limit, earlier_limit), earlier_handled
    elseif call('ZCARD', filters.by_number) >= MAX_FILTERS then
        return false
    end
    call('HSET', filters.by_pattern, pattern, string.format('%d %d %d', limit, number, handled))
    call('ZADD', filters.by_number, number, pattern)
    local wanted = (wants_read_ahead or earlier) and number or filters.wanted
    call('HSET', filters.key, LATEST_FILTER, number, 'wanted', wanted)
    return true
end

-- Returns the lowest number of a filter that matches the job, if any, and whether a read-ahead has handled the job.
local function find_filter(filters, tag, offset)
    local lowest, was_handled
    for _, text in ipairs(call('HMGET', filters.by_pattern, unpack(patterns_of(tag, offset)))) do
        if text then
            local limit, number, handled = read_filter(filters, text)
            lowest = offset < limit and math.min(lowest or number, number) or lowest
            was_handled = was_handled or offset < handled
        end
    end
    return lowest, was_handled
end

-- Later filters seldom end sooner, so it is enough to look at the oldest. Returns whether any filter is left.
local function drop_passed_filters(filters, passed)
    for pattern in first_of, filters.by_number do
        if read_filter(filters, call('HGET', filters.by_pattern, pattern)) > passed then
            return true
        end
        call('HDEL', filters.by_pattern, pattern)
        call('ZREM', filters.by_number, pattern)
    end
    clear_filters(filters)
    return false
end

local function scanned_to(filters, passed)
    return math.max(filters.pass > filters.done and filters[SCANNED_TO] or 0, passed)
end

-- Returns {latest, wanted, done, pass, where the read-ahead goes on, {{pattern, limit, number}, ...}}, with a page of
-- the filters after number `known`. Returns nil if there are none.
local function report_filters(name, passed, known)
    local filters, page = load_filters(name), {}
    if not drop_passed_filters(filters, passed) then
        return nil
    end
    for i, pattern in ipairs(call('ZRANGEBYSCORE', filters.by_number, known + 1, '+inf', 'LIMIT', 0, FILTER_PAGE)) do
        local limit, number = read_filter(filters, call('HGET', filters.by_pattern, pattern))
        page[i] = { pattern, limit, number }
    end
    return { filters[LATEST_FILTER], filters.wanted, filters.done, filters.pass, scanned_to(filters, passed), page }
end
