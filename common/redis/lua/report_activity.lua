-- Adds a member's counts to the history, and then any number of failures.

return fenced(function()
    allow_when_full()
    local more = cjson.decode(next_text())
    amend_current_step(function(counts)
        for name, count in pairs(more) do
            counts[name] = (counts[name] or 0) + count
        end
    end)
    while has_more() do
        add_failure(cjson.decode(next_text()))
    end
end)
