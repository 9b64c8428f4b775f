-- The backlog, and so many steps of the history. Answers {JSON, {step, ...}, {failure, ...}}.

return fenced(function()
    local steps = next_number()
    local topics, dispatchers = measure_backlog()
    local present = cjson.encode({ now_ms = now(), dispatchers = dispatchers, topics = topics })
    if steps == 0 then
        return { present }
    end
    local history = call('ZRANGEBYSCORE', history_key, current_step() - steps, current_step())
    return { present, history, call('ZRANGE', failures_key, 0, -1) }
end)
