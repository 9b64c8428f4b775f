-- Keeps the highest epoch that a partition has seen of each client's batch. See common/protocol/sender.h.

local MAX_FENCED_BATCHES = 4096 -- of one partition; the batch that was taken over longest ago is forgotten

local epochs_key, epoch_order_key = prefix .. 'epochs:' .. partition, prefix .. 'epoch-order:' .. partition
local known_epochs = {}

local function raise_epoch(batch, epoch)
    known_epochs[batch] = epoch
    call('HSET', epochs_key, batch, epoch)
    call('ZADD', epoch_order_key, now(), batch)
    if call('ZCARD', epoch_order_key) > MAX_FENCED_BATCHES then
        call('HDEL', epochs_key, call('ZPOPMIN', epoch_order_key)[1])
    end
end

-- Notes the epoch of the job's sender, and returns whether a later sender has taken over its batch.
local function is_superseded(job)
    if not job.sender then
        return false
    end
    local batch, epoch = job.sender:match('^(.*)%.(%d+)$')
    epoch = tonumber(epoch)
    known_epochs[batch] = known_epochs[batch] or tonumber(call('HGET', epochs_key, batch)) or 0
    if epoch > known_epochs[batch] then
        raise_epoch(batch, epoch)
    end
    return epoch < known_epochs[batch]
end
