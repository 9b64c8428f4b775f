-- Returns a page of one tenant's sessions: {now, {{name, description, busy}, ...}}.

return fenced(function()
    local tenant_prefix, cursor, count, room = next_text(), next_text(), next_number(), next_number()
    local page = {}
    local after, before = '(' .. tenant_prefix .. cursor, '(' .. tenant_prefix .. '\127'
    for i, name in ipairs(call('ZRANGEBYLEX', index_key, after, before, 'LIMIT', 0, count)) do
        local session = load_hash(session_key(name), { 'description', 'current' })
        page[i] = { name, session.description, session.current and 1 or 0 }
        room = room - #session.description
        if room < 0 then
            break
        end
    end
    return { now(), page }
end)
