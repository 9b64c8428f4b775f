#include "worker/guest/agent/processes/commands.h"

#include "worker/guest/agent/processes/terminal.h"

#include <signal.h>

static bool send_signal(struct subprocess *subprocess, const struct frame *frame)
{
    struct subprocess_signal signal;
    if (!frame_unpack(frame, &signal, sizeof signal))
        return false;
    subprocess->sent_sigkill |= signal.number == SIGKILL && signal.reach != REACH_NEWCOMERS;
    if (signal.reach == REACH_MAIN)
        kill(subprocess->main_pid, signal.number);
    else if (signal.reach == REACH_TREE && signal.number == SIGKILL)
        subprocess_kill(subprocess, END_EXITED);
    else
        tree_signal(subprocess->tree, signal.number,
                    signal.reach == REACH_NEWCOMERS ? &subprocess->veterans : NULL);
    return true;
}

static bool resize_terminal(struct subprocess *subprocess, const struct frame *frame)
{
    struct window_size size;
    if (!frame_unpack(frame, &size, sizeof size))
        return false;
    terminal_resize(subprocess->terminal_fd, size);
    return true;
}

static bool add_credit(struct subprocess *subprocess, const struct frame *frame)
{
    struct output_span more;
    if (!frame_unpack(frame, &more, sizeof more))
        return false;
    (more.type == FRAME_STDOUT ? &subprocess->out : &subprocess->err)->credit += (int64_t)more.size;
    return true;
}

static bool watch(struct subprocess *subprocess, const struct frame *frame, struct guard *guard)
{
    struct subprocess_limits limits;
    if (subprocess->metered || !frame_unpack(frame, &limits, sizeof limits))
        return false;
    if (subprocess->input_reader_fd >= 0)
        inlet_reopen(&subprocess->input, subprocess->input_reader_fd);
    tree_list(subprocess->tree, &subprocess->veterans);
    guard->limit_bytes = limits.memory_bytes;
    meter_start(&subprocess->meter, subprocess->tree, limits);
    subprocess->metered = true;
    return true;
}

static void drop_unread_input(struct subprocess *subprocess)
{
    inlet_close(&subprocess->input);
    char unread[FRAME_MAX_PAYLOAD];
    for (int i = 0; i < LARGEST_PIPE_BYTES / FRAME_MAX_PAYLOAD; i++)
        if (read(subprocess->input_reader_fd, unread, sizeof unread) <= 0)
            break;
}

static bool unwatch(struct subprocess *subprocess)
{
    if (!subprocess->metered)
        return false;
    struct subprocess_end stretch = {0};
    meter_stop_clock(&subprocess->meter);
    if (meter_finish(&subprocess->meter, &stretch) == END_MEMORY) {
        subprocess_kill(subprocess, END_MEMORY);
        return true;
    }
    subprocess->metered = false;
    if (subprocess->input_reader_fd >= 0)
        drop_unread_input(subprocess);
    relay_drain(&subprocess->out);
    relay_drain(&subprocess->err);
    channel_queue(subprocess->channel, FRAME_MEASURED, subprocess->stream, &stretch.usage,
                  sizeof stretch.usage);
    return true;
}

bool command_obey(struct subprocess *subprocess, const struct frame *frame, struct guard *guard)
{
    if (!subprocess || subprocess->state == SUBPROCESS_DYING)
        return frame->type < FRAME_READY;
    switch (frame->type) {
    case FRAME_INPUT:
        return inlet_receive(&subprocess->input, frame->payload);
    case FRAME_INPUT_END:
        inlet_end(&subprocess->input);
        return true;
    case FRAME_CONTROL:
        return inlet_receive(&subprocess->control_in, frame->payload);
    case FRAME_KILL:
        subprocess_kill(subprocess, END_KILLED);
        return true;
    case FRAME_SIGNAL:
        return send_signal(subprocess, frame);
    case FRAME_WINDOW:
        return resize_terminal(subprocess, frame);
    case FRAME_OUTPUT_CREDIT:
        return add_credit(subprocess, frame);
    case FRAME_WATCH:
        return watch(subprocess, frame, guard);
    case FRAME_UNWATCH:
        return unwatch(subprocess);
    default:
        return false;
    }
}
