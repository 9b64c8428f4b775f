#include "worker/runtime/engine/api/attach_stream.h"

#include "common/json/text.h"

#include <sys/param.h>

#define BLANK_LINE "\r\n\r\n"

enum {
    MAX_HEADER_BYTES = 16384,
};

/* Podman sets the container up during the attach, so a refusal has the reason: one line, perhaps of JSON. */
static int read_refusal(struct slice all, const char *body, struct error *error)
{
    if (!strchr(body, '\n') && !strstr(all.data, "Content-Length: 0\r\n") && all.size < MAX_HEADER_BYTES)
        return 0;
    const char *object = strchr(body, '{');
    AUTO_JSON json_t *json = object ? json_loads(object, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    const char *message = json_member_string(json, "message");
    if (message)
        return error_set(error, EIO, "%s", message);
    return error_set(error, EIO, "the engine refuses to attach: %.*s %.*s", (int)strcspn(all.data, "\r\n"),
                     all.data, (int)strcspn(body, "\r\n"), body);
}

ssize_t attach_read_head(const struct buffer *bytes, struct error *error)
{
    struct slice all = buffer_slice(bytes);
    const char *blank = strstr(all.data, BLANK_LINE);
    if (!blank)
        return all.size < MAX_HEADER_BYTES ? 0 : read_refusal(all, "", error);
    const char *status = strchrnul(all.data, ' '), *body = blank + strlen(BLANK_LINE);
    if (strncmp(status, " 101", 4) != 0 && strncmp(status, " 200", 4) != 0)
        return read_refusal(all, body, error);
    return body - all.data;
}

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
        bytes = slice_skip(bytes, taken);
    }
}
