-- Returns the backlog and the last intervals of the history: {JSON, {interval, ...}, {failure, ...}}.

return fenced(function()
    local intervals = next_number()
    local topics, dispatchers = measure_backlog()
    local present = cjson.encode({ now_ms = now(), dispatchers = dispatchers, topics = topics })
    if intervals == 0 then
        return { present }
    end
    local history = call('ZRANGEBYSCORE', history_key, current_interval() - intervals, current_interval())
    return { present, history, call('ZRANGE', failures_key, 0, -1) }
end)
