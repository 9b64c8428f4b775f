-- Adds a member's counts, and any number of failures, to the history.

return fenced(function()
    allow_when_full()
    local more = cjson.decode(next_text())
    update_interval(function(counts)
        for name, count in pairs(more) do
            counts[name] = (counts[name] or 0) + count
        end
    end)
    while has_more() do
        add_failure(cjson.decode(next_text()))
    end
end)
