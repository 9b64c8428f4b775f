-- A veto is what a cancel leaves with a partition that has unread records: a pattern, and the offset below which
-- it holds. It goes when the partition has been admitted that far.
--
-- Behind a full window, the dispatcher scouts: it reads ahead, and admits vetoed jobs alone. Vetoes are numbered,
-- so three figures say which records have had their answer that way: all those of the vetoes up to `done`, and,
-- for the later ones up to `pass`, those below the offset `swept`.

local MAX_VETOES, VETO_PAGE = 16384, 512
local VETO_STATE = { 'latest_veto', 'wanted', 'done', 'pass', 'swept' }

local function load_vetoes(name)
    local vetoes = load_hash(partition_key(name), VETO_STATE)
    for _, field in ipairs(VETO_STATE) do
        vetoes[field] = tonumber(vetoes[field]) or 0
    end
    vetoes.key = partition_key(name)
    vetoes.by_pattern, vetoes.by_number = prefix .. 'vetoes:' .. name, prefix .. 'veto-order:' .. name
    return vetoes
end

local function clear_vetoes(vetoes)
    call('DEL', vetoes.by_pattern, vetoes.by_number)
    call('HDEL', vetoes.key, unpack(VETO_STATE))
end

-- As in common/protocol/cancel.c.
local function patterns_of(tag, offset)
    local tenant, batch, id = tag:match('^(%S* )(%S* )(%S* )$')
    local by_id, by_batch, by_both = tenant .. '* ' .. id, tenant .. batch .. '* ', tag
    offset = string.format('%d', offset)
    return {
        by_id .. '*', by_batch .. '*', by_both .. '*',
        by_id .. offset, by_batch .. offset, by_both .. offset, tenant .. '* * ' .. offset,
    }
end

-- Gives the offset below which the veto holds, its number, and the offset below which its jobs were answered.
local function read_veto(vetoes, text)
    local limit, number, answered = text:match('^(%d+) (%d+) (%d+)$')
    limit, number, answered = tonumber(limit), tonumber(number), tonumber(answered)
    if number <= vetoes.done then
        answered = limit
    elseif number <= vetoes.pass then
        answered = math.max(answered, math.min(vetoes.swept, limit))
    end
    return limit, number, answered
end

-- Returns false if the partition has too many.
local function add_veto(name, pattern, limit, number, wants_scout)
    local vetoes, answered = load_vetoes(name), 0
    local earlier = call('HGET', vetoes.by_pattern, pattern)
    if earlier then
        local earlier_limit, _, earlier_answered = read_veto(vetoes, earlier)
        limit, answered = math.max(limit, earlier_limit), earlier_answered
    elseif call('ZCARD', vetoes.by_number) >= MAX_VETOES then
        return false
    end
    call('HSET', vetoes.by_pattern, pattern, string.format('%d %d %d', limit, number, answered))
    call('ZADD', vetoes.by_number, number, pattern)
    call('HSET', vetoes.key, 'latest_veto', number, 'wanted', (wants_scout or earlier) and number or vetoes.wanted)
    return true
end

-- Gives the lowest number of the vetoes that hold for the job, if any, and whether it has had its answer.
local function find_veto(vetoes, job)
    local lowest, was_answered
    for _, text in ipairs(job.tag and call('HMGET', vetoes.by_pattern, unpack(patterns_of(job.tag, job.offset))) or {}) do
        if text then
            local limit, number, answered = read_veto(vetoes, text)
            lowest = job.offset < limit and math.min(lowest or number, number) or lowest
            was_answered = was_answered or job.offset < answered
        end
    end
    return lowest, was_answered
end

-- Later vetoes seldom end sooner, so it is enough to look at the oldest. Returns whether any is left.
local function drop_passed_vetoes(vetoes, passed)
    for pattern in first_of, vetoes.by_number do
        if read_veto(vetoes, call('HGET', vetoes.by_pattern, pattern)) > passed then
            return true
        end
        call('HDEL', vetoes.by_pattern, pattern)
        call('ZREM', vetoes.by_number, pattern)
    end
    clear_vetoes(vetoes)
    return false
end

local function scouted_to(vetoes, passed)
    return math.max(vetoes.pass > vetoes.done and vetoes.swept or 0, passed)
end

-- {latest, wanted, done, pass, where scouting goes on, {{pattern, limit, number} of some after `known`}}, or nil.
local function report_vetoes(name, passed, known)
    local vetoes, news = load_vetoes(name), {}
    if not drop_passed_vetoes(vetoes, passed) then
        return nil
    end
    for i, pattern in ipairs(call('ZRANGEBYSCORE', vetoes.by_number, known + 1, '+inf', 'LIMIT', 0, VETO_PAGE)) do
        local limit, number = read_veto(vetoes, call('HGET', vetoes.by_pattern, pattern))
        news[i] = { pattern, limit, number }
    end
    return { vetoes.latest_veto, vetoes.wanted, vetoes.done, vetoes.pass, scouted_to(vetoes, passed), news }
end
