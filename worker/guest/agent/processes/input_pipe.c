#include "worker/guest/agent/processes/input_pipe.h"

#include "worker/guest/agent/files/path.h"
#include "worker/guest/agent/usage/gvisor.h"
#include "worker/guest/channel/messages.h"
#include "worker/guest/confine/confine.h"

#include <fcntl.h>

enum {
    LEAST_CREDIT = INPUT_WINDOW_BYTES / 4, /* so that a small input costs no frame */
};

void inlet_give_credit(struct inlet *inlet, size_t size)
{
    inlet->owed += size;
    if (inlet->owed < LEAST_CREDIT)
        return;
    const uint32_t credit = (uint32_t)TAKE_AND_LEAVE(inlet->owed, 0);
    channel_queue(inlet->channel, inlet->credit_type, inlet->stream, &credit, sizeof credit);
}

void inlet_close(struct inlet *inlet)
{
    inlet_give_credit(inlet, inlet->pending.size - inlet->written);
    buffer_release(&inlet->pending);
    inlet->written = 0;
    close_at(&inlet->fd);
}

void inlet_feed(struct inlet *inlet)
{
    size_t left = inlet->pending.size - inlet->written;
    ssize_t written = left ? write(inlet->fd, inlet->pending.data + inlet->written, left) : 0;
    if (written > 0) {
        inlet->written += (size_t)written;
        left -= (size_t)written;
        inlet_give_credit(inlet, (size_t)written);
    }
    if ((written < 0 && errno != EAGAIN) || (left == 0 && inlet->ended))
        inlet_close(inlet);
    else if (inlet->written > left)
        buffer_drop_front(&inlet->pending, TAKE_AND_LEAVE(inlet->written, 0));
    if (inlet->pending.size == 0)
        buffer_release(&inlet->pending);
}

bool inlet_receive(struct inlet *inlet, struct slice bytes)
{
    buffer_append(&inlet->pending, bytes.data, bytes.size);
    if (inlet->pending.failed)
        return false;
    if (inlet->fd < 0)
        inlet_close(inlet);
    else
        inlet_feed(inlet);
    return true;
}

void inlet_end(struct inlet *inlet)
{
    inlet->ended = true;
    inlet_feed(inlet);
}

int inlet_open_pipe(int fd, int access)
{
    const char *path = FD_PATH(fd);
    if (!gvisor_is_in_use())
        return open(path, access | O_NONBLOCK | O_CLOEXEC);
    confine_borrow_user(); /* there, the pipe is the user's alone */
    int opened = open(path, access | O_NONBLOCK | O_CLOEXEC);
    confine_return_user();
    return opened;
}

void inlet_reopen(struct inlet *inlet, int reader_fd)
{
    inlet_close(inlet);
    inlet->fd = inlet_open_pipe(reader_fd, O_WRONLY);
    inlet->ended = false;
}
