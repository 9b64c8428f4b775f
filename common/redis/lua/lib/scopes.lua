-- A tenant's scope is bound to the first session that uses it, for as long as that session is remembered.

local MAX_SCOPES = 250000

local scopes_key = prefix .. 'scopes' -- scope -> session
local scopes_at_key = prefix .. 'scopes-at' -- scope -> when it was last used, or found to be needed

local function unbind_scope(scope)
    call('HDEL', scopes_key, scope)
    call('ZREM', scopes_at_key, scope)
end

-- Returns false if the job's scope is bound to another session.
local function bind_scope(job)
    if (call('HGET', scopes_key, job.scope) or job.session) ~= job.session then
        return false
    end
    call('HSET', scopes_key, job.scope, job.session)
    call('ZADD', scopes_at_key, now(), job.scope)
    if call('ZCARD', scopes_at_key) > MAX_SCOPES then
        unbind_scope(first_of(scopes_at_key))
    end
    return true
end
