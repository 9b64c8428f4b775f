#include "worker/runtime/engine/api/demux.h"

#include <sys/param.h>

static size_t take_header(struct demux *demux, struct slice bytes)
{
    size_t size = MIN(bytes.size, DEMUX_HEADER_SIZE - demux->header_size);
    memcpy(demux->header + demux->header_size, bytes.data, size);
    demux->header_size += size;
    if (demux->header_size == DEMUX_HEADER_SIZE) {
        demux->header_size = 0;
        for (size_t i = DEMUX_HEADER_SIZE - sizeof(uint32_t); i < DEMUX_HEADER_SIZE; i++)
            demux->left = demux->left << 8 | demux->header[i];
    }
    return size;
}

static size_t take_payload(struct demux *demux, struct slice bytes)
{
    size_t size = MIN(bytes.size, demux->left);
    demux->left -= size;
    if (demux->header[0] == STDOUT_FILENO)
        buffer_append(&demux->out, bytes.data, size);
    else
        strncat(demux->err, bytes.data, MIN(size, DEMUX_MAX_ERR - strlen(demux->err)));
    return size;
}

void demux_feed(struct demux *demux, struct slice bytes)
{
    while (bytes.size > 0) {
        size_t taken = demux->left ? take_payload(demux, bytes) : take_header(demux, bytes);
        bytes = (struct slice){bytes.data + taken, bytes.size - taken};
    }
}
