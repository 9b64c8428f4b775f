#include "worker/sandbox/input.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "worker/guest/channel/messages.h"

#include <fcntl.h>
#include <sys/param.h>

struct input_sender input_of(struct channel *channel, uint32_t type, uint32_t stream)
{
    return (struct input_sender){.channel = channel, .type = type, .stream = stream};
}

void input_release(struct input_sender *input)
{
    buffer_release(&input->queue);
    input->sent = 0;
    input->closing = false;
    if (TAKE_AND_LEAVE(input->has_file, false))
        close_at(&input->file.fd);
}

size_t input_queued(const struct input_sender *input)
{
    return input->queue.size - input->sent;
}

static size_t room(const struct input_sender *input)
{
    return input->is_paused ? 0 : INPUT_WINDOW_BYTES - input->in_flight;
}

/* Returns how much there was room for. */
static size_t send_some(struct input_sender *input, const char *data, size_t size)
{
    size = MIN(size, room(input));
    if (size > 0)
        channel_queue(input->channel, input->type, input->stream, data, size);
    input->in_flight += size;
    return size;
}

static void send_from_queue(struct input_sender *input)
{
    input->sent += send_some(input, buffer_slice(&input->queue).data + input->sent, input_queued(input));
    if (input->sent > input_queued(input))
        buffer_drop_front(&input->queue, TAKE_AND_LEAVE(input->sent, 0));
    if (input->queue.size == 0)
        buffer_release(&input->queue);
}

static void fail_input(struct input_sender *input, const char *reason)
{
    log_warning("cannot read a task's input: %s", reason);
    input_release(input);
    channel_queue(input->channel, FRAME_KILL, input->stream, NULL, 0);
}

static void send_from_file(struct input_sender *input)
{
    while (input->has_file && input->file_sent < input->file.size && room(input) > 0) {
        char bytes[FRAME_MAX_PAYLOAD];
        size_t wanted = MIN(MIN(sizeof bytes, room(input)), input->file.size - input->file_sent);
        ssize_t got = pread(input->file.fd, bytes, wanted, (off_t)input->file_sent);
        if (got <= 0)
            fail_input(input, got < 0 ? strerror(errno) : "the file is shorter than it was");
        else
            input->file_sent += send_some(input, bytes, (size_t)got);
    }
    if (input->has_file && input->file_sent == input->file.size) {
        close_at(&input->file.fd);
        input->has_file = false;
    }
}

static void advance(struct input_sender *input)
{
    send_from_queue(input);
    send_from_file(input);
    if (input_queued(input) == 0 && !input->has_file && TAKE_AND_LEAVE(input->closing, false))
        channel_queue(input->channel, FRAME_INPUT_END, input->stream, NULL, 0);
}

/* While anything is queued there is no room, so these bytes cannot overtake it. */
void input_add(struct input_sender *input, struct slice bytes)
{
    size_t sent = send_some(input, bytes.data, bytes.size);
    if (sent < bytes.size)
        buffer_append(&input->queue, bytes.data + sent, bytes.size - sent);
    alloc_require(!input->queue.failed);
}

void input_add_file(struct input_sender *input, const struct input_file *file)
{
    input->file = (struct input_file){fcntl(file->fd, F_DUPFD_CLOEXEC, 0), file->size};
    input->file_sent = 0;
    input->has_file = true;
}

void input_close(struct input_sender *input)
{
    input->closing = true;
    advance(input);
}

void input_resume(struct input_sender *input)
{
    input->is_paused = false;
    advance(input);
}

bool input_take_credit(struct input_sender *input, const struct frame *frame)
{
    uint32_t credit;
    if (!frame_unpack(frame, &credit, sizeof credit) || credit == 0 || credit > input->in_flight)
        return false;
    input->in_flight -= credit;
    advance(input);
    return true;
}
