-- Drains the workers that have one id, and returns {each worker's number of sessions}. The caller is not a member, so
-- there is no fence.

local id, deadline_ms = next_text(), next_number()

local meta = load_hash(meta_key, { 'format', 'quotas' })
if meta.format and not (meta.format == FORMAT or meta.format == '1') then
    return { 'unknown_format', 0 }
end
quotas = meta.quotas or ''
allow_when_full()

local drained = {}
for _, member in ipairs(call('ZRANGE', members_key, 0, -1)) do
    local about = load_hash(member_key(member), { 'kind', 'id' })
    if about.kind == 'worker' and about.id == id then
        call('HSET', member_key(member), 'drain_until', now() + deadline_ms)
        stop_accepting(member)
        drained[#drained + 1] = call('SCARD', owned_key(member))
    end
end
return succeed(drained)
