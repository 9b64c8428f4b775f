#include "worker/guest/agent/processes/input_pipe.h"

#include "worker/guest/agent/files/path.h"
#include "worker/guest/agent/usage/gvisor.h"
#include "worker/guest/channel/messages.h"
#include "worker/guest/confine/confine.h"

#include <fcntl.h>

enum {
    LEAST_CREDIT = INPUT_WINDOW_BYTES / 4, /* so that a small input costs no frame */
};

void input_pipe_give_credit(struct input_pipe *input, size_t size)
{
    input->owed += size;
    if (input->owed < LEAST_CREDIT)
        return;
    const uint32_t credit = (uint32_t)TAKE_AND_LEAVE(input->owed, 0);
    channel_queue(input->channel, input->credit_type, input->stream, &credit, sizeof credit);
}

void input_pipe_close(struct input_pipe *input)
{
    input_pipe_give_credit(input, input->pending.size - input->written);
    buffer_release(&input->pending);
    input->written = 0;
    close_at(&input->fd);
}

void input_pipe_feed(struct input_pipe *input)
{
    size_t left = input->pending.size - input->written;
    ssize_t written = left ? write(input->fd, input->pending.data + input->written, left) : 0;
    if (written > 0) {
        input->written += (size_t)written;
        left -= (size_t)written;
        input_pipe_give_credit(input, (size_t)written);
    }
    if ((written < 0 && errno != EAGAIN) || (left == 0 && input->ended))
        input_pipe_close(input);
    else if (input->written > left)
        buffer_drop_front(&input->pending, TAKE_AND_LEAVE(input->written, 0));
    if (input->pending.size == 0)
        buffer_release(&input->pending);
}

bool input_pipe_receive(struct input_pipe *input, struct slice bytes)
{
    buffer_append(&input->pending, bytes.data, bytes.size);
    if (input->pending.failed)
        return false;
    if (input->fd < 0)
        input_pipe_close(input);
    else
        input_pipe_feed(input);
    return true;
}

void input_pipe_end(struct input_pipe *input)
{
    input->ended = true;
    input_pipe_feed(input);
}

int input_pipe_open_again(int fd, int access)
{
    const char *path = FD_PATH(fd);
    if (!gvisor_is_in_use())
        return open(path, access | O_NONBLOCK | O_CLOEXEC);
    confine_begin_as_user(); /* under gVisor, only the user may open the pipe */
    int opened = open(path, access | O_NONBLOCK | O_CLOEXEC);
    confine_end_as_user();
    return opened;
}

void input_pipe_reopen(struct input_pipe *input, int reader_fd)
{
    input_pipe_close(input);
    input->fd = input_pipe_open_again(reader_fd, O_WRONLY);
    input->ended = false;
}
