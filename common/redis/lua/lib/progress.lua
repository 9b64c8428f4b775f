-- Tells each partition's dispatcher which of its jobs have started or finished, so that it can count every flow's
-- waiting jobs. The partition has a list of lines such as 's 17 18', which the dispatcher's next call takes.
--
-- The dispatcher sets the field `wakes` on a job if it wants to hear at once when that job stops waiting.

local STARTED, FINISHED = 's ', 'f '

local function add_to_group(groups, name, item)
    local group = groups[name]
    if group then
        group[#group + 1] = item
    else
        groups[name] = { item }
    end
end

local function wake_if_awaited(partition, wakes)
    if wakes then
        wake('dispatchers', partition)
    end
end

local function report_progress(partition, kind, numbers)
    call('RPUSH', progress_key(partition), kind .. table.concat(numbers, ' '))
end
