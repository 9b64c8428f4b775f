#include "worker/guest/channel/frame.h"

void frame_append(struct buffer *bytes, uint32_t type, uint32_t stream, const void *payload, size_t size)
{
    size_t at = 0;
    do {
        size_t part = size - at < FRAME_MAX_PAYLOAD ? size - at : FRAME_MAX_PAYLOAD;
        const struct frame_header header = {.size = (uint32_t)part, .type = type, .stream = stream};
        buffer_append(bytes, &header, sizeof header);
        if (part > 0)
            buffer_append(bytes, (const char *)payload + at, part);
        at += part;
    } while (at < size);
}

bool frame_unpack(const struct frame *frame, void *message, size_t size)
{
    if (frame->payload.size != size)
        return false;
    memcpy(message, frame->payload.data, size);
    return true;
}

static int wait_for_more(struct frame_reader *reader)
{
    /* An idle session holds no buffer. */
    if (reader->taken == reader->bytes.size)
        buffer_release(&reader->bytes);
    else if (reader->taken > 0)
        buffer_drop_front(&reader->bytes, reader->taken);
    reader->taken = 0;
    return 0;
}

int frame_reader_next(struct frame_reader *reader, struct frame *frame)
{
    struct frame_header header;
    size_t left = reader->bytes.size - reader->taken;
    if (reader->bytes.failed)
        return -EPROTO;
    if (left < sizeof header)
        return wait_for_more(reader);

    const char *start = reader->bytes.data + reader->taken;
    memcpy(&header, start, sizeof header);
    if (header.size > FRAME_MAX_PAYLOAD)
        return -EPROTO;
    if (left - sizeof header < header.size)
        return wait_for_more(reader);

    *frame = (struct frame){header.type, header.stream, {start + sizeof header, header.size}};
    reader->taken += sizeof header + header.size;
    return 1;
}

void frame_reader_release(struct frame_reader *reader)
{
    buffer_release(&reader->bytes);
    reader->taken = 0;
}
