-- Keeps the takeovers that a partition has seen of each client's batch. See common/protocol/sender.h.
--
-- Records are not admitted in order, so a takeover has the offset of its first record, and voids only later ones. A
-- batch's takeovers are stored as 'EPOCH@OFFSET EPOCH@OFFSET'.

local MAX_FENCED_BATCHES = 4096 -- of one partition; the batch that was taken over longest ago is forgotten
local MAX_TAKEOVERS = 64 -- of one batch; the earliest is forgotten

local epochs_key, epoch_order_key = prefix .. 'epochs:' .. partition, prefix .. 'epoch-order:' .. partition

-- Returns the sender's batch, its epoch, and an iterator over the batch's takeovers.
local function read_sender(sender)
    local batch, epoch = sender:match('^(.*)%.(%d+)$')
    return batch, tonumber(epoch), (call('HGET', epochs_key, batch) or ''):gmatch('(%d+)@(%S+)')
end

local function note_sender(sender, offset)
    local kept, batch, epoch, takeovers = {}, read_sender(sender)
    for known_epoch, known_offset in takeovers do
        if tonumber(known_epoch) >= epoch and tonumber(known_offset) <= offset then
            return
        elseif tonumber(known_epoch) > epoch or tonumber(known_offset) < offset then
            kept[#kept + 1] = known_epoch .. '@' .. known_offset
        end
    end
    kept[#kept + 1] = string.format('%d@%d', epoch, offset)
    call('HSET', epochs_key, batch, table.concat(kept, ' ', math.max(#kept - MAX_TAKEOVERS + 1, 1)))
    call('ZADD', epoch_order_key, now(), batch)
    if call('ZCARD', epoch_order_key) > MAX_FENCED_BATCHES then
        call('HDEL', epochs_key, call('ZPOPMIN', epoch_order_key)[1])
    end
end

-- Returns the offset after which the sender's jobs are void.
local function superseded_after(sender)
    local lowest, _, epoch, takeovers = math.huge, read_sender(sender)
    for known_epoch, known_offset in takeovers do
        lowest = tonumber(known_epoch) > epoch and math.min(lowest, tonumber(known_offset)) or lowest
    end
    return lowest
end
