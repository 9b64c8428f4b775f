-- Returns when the job's Kafka record was produced, or else when the job was admitted. stored.c has the layout.
local function produced_at(number)
    local job = read_job(number, { 'record', 'admitted_at' })
    local record = job.record or call('HGET', packed.records, number) or ''
    local position = record ~= '' and select(2, struct.unpack('<I4c0I4c0', record, 2))
    local timestamp = position and tonumber(position:match('%S+$')) or 0
    local admitted_at = tonumber(job.admitted_at) or now()
    return timestamp > 0 and math.min(timestamp, admitted_at) or admitted_at
end
