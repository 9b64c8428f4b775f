-- Keeps what a dispatcher's partitions have left in Kafka, and puts the whole backlog in the history.

return fenced(function()
    allow_when_full()
    call('HSET', member_key(me), 'unread', next_text())
    local total = 0
    for _, topic in pairs((measure_backlog())) do
        total = total + topic.kafka + topic.redis
    end
    update_interval(function(counts)
        counts.backlog = total
    end)
end)
