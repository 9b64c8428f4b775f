-- Tells each partition's dispatcher which of its jobs have started or finished, so that it can count every flow's
-- waiting jobs. The partition has a list of lines such as 's 17 18', which the dispatcher's next call takes.
--
-- The dispatcher sets the field `wakes` on each job whose start or finish it wants to hear of at once.

local STARTED, FINISHED = 's ', 'f '

local function add_to_group(groups, name, item)
    local group = groups[name]
    if group then
        group[#group + 1] = item
    else
        groups[name] = { item }
    end
end

local function note_job(by_partition, partition, number, wakes)
    add_to_group(by_partition, partition, number)
    if wakes then
        wake('dispatchers', partition)
    end
end

local function report_progress(partition, kind, numbers)
    call('RPUSH', progress_key(partition), kind .. table.concat(numbers, ' '))
end
