-- Each tenant's usage and quotas. Tenants' names are percent-encoded.

local running_key = prefix .. 'running' -- tenant -> its jobs in slots
local leases_key = prefix .. 'leases' -- tenant -> its sessions
local blocked_key = prefix .. 'blocked' -- the workers that have passed over a tenant at its quota

-- `kind` is 'jobs' or 'sessions'. See common/protocol/quotas.h.
local function quota_of(kind, tenant)
    if quotas ~= '' then
        local _, at = quotas:find(' ' .. kind .. ':' .. tenant .. '=', 1, true)
        return tonumber(at and quotas:match('%d+', at) or quotas:match(' ' .. kind .. ':%*=(%d+)') or '')
    end
end

local function add_count(key, tenant, change)
    local count = call('HINCRBY', key, tenant, change)
    if count <= 0 then
        call('HDEL', key, tenant)
    end
    return count
end

local function wake_blocked()
    for _, worker in ipairs(call('SMEMBERS', blocked_key)) do
        wake(worker)
    end
    call('DEL', blocked_key)
end

-- The counts are written as the script ends, so a slot that a tenant leaves and takes again costs nothing.
local running_before, running_change = {}, {}

local function count_running(tenant, change)
    running_change[tenant] = (running_change[tenant] or 0) + change
end

local function running_of(tenant)
    running_before[tenant] = running_before[tenant] or tonumber(call('HGET', running_key, tenant)) or 0
    return running_before[tenant] + (running_change[tenant] or 0)
end

local function is_at_quota(tenant)
    local quota = quota_of('jobs', tenant)
    return quota and running_of(tenant) >= quota
end

function write_running_counts()
    for tenant, change in pairs(running_change) do
        if change ~= 0 then
            local count, quota = add_count(running_key, tenant, change), quota_of('jobs', tenant)
            if quota and count < quota and count - change >= quota then
                wake_blocked()
            end
        end
    end
end

local function may_have_another_session(tenant)
    local quota = quota_of('sessions', tenant)
    return not quota or (tonumber(call('HGET', leases_key, tenant)) or 0) < quota
end
