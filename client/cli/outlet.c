#include "client/cli/outlet.h"

#include "common/base/base64.h"

#include <limits.h>
#include <poll.h>
#include <sys/param.h>

int outlet_take(struct outlet *outlet, const json_t *data, struct error *error)
{
    struct slice encoded = json_slice(json_member(data, "output_base64"));
    if (!encoded.data || !base64_decode(&outlet->unwritten, encoded))
        return error_set(error, EPROTO, "a read of the process was answered with no output");
    outlet->asking = false;
    outlet->offset = json_int64(json_member(data, "offset"), outlet->offset);
    outlet->ended = json_is_true(json_member(data, "eof"));
    return 0;
}

/* The descriptor is shared with other processes, so it is not made non-blocking. */
int outlet_flush(struct outlet *outlet, struct error *error)
{
    struct buffer *unwritten = &outlet->unwritten;
    while (outlet->written < unwritten->size) {
        if (poll(&(struct pollfd){.fd = outlet->fd, .events = POLLOUT}, 1, 0) <= 0)
            return 0;
        ssize_t size = write(outlet->fd, unwritten->data + outlet->written,
                             MIN(unwritten->size - outlet->written, PIPE_BUF));
        if (size < 0)
            return errno == EINTR || errno == EAGAIN
                       ? 0
                       : error_errno(error, "cannot write to %s", outlet->stream);
        outlet->written += (size_t)size;
    }
    buffer_resize(unwritten, 0);
    outlet->written = 0;
    return 0;
}
