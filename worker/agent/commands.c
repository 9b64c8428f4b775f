#include "worker/agent/commands.h"

#include "worker/agent/terminal.h"

#include <signal.h>

static bool send_signal(struct task *task, const struct frame *frame)
{
    struct task_signal signal;
    if (!frame_unpack(frame, &signal, sizeof signal))
        return false;
    task->sent_sigkill |= signal.number == SIGKILL && signal.reach != REACH_NEWCOMERS;
    if (signal.reach == REACH_MAIN)
        kill(task->main_pid, signal.number);
    else if (signal.reach == REACH_TREE && signal.number == SIGKILL)
        task_kill(task, VERDICT_EXITED);
    else
        tree_signal(task->tree, signal.number, signal.reach == REACH_NEWCOMERS ? &task->veterans : NULL);
    return true;
}

static bool resize_terminal(struct task *task, const struct frame *frame)
{
    struct window_size size;
    if (!frame_unpack(frame, &size, sizeof size))
        return false;
    terminal_resize(task->terminal_fd, size);
    return true;
}

static bool add_credit(struct task *task, const struct frame *frame)
{
    struct output_span more;
    if (!frame_unpack(frame, &more, sizeof more))
        return false;
    (more.type == FRAME_STDOUT ? &task->out : &task->err)->credit += (int64_t)more.size;
    return true;
}

static bool watch(struct task *task, const struct frame *frame, struct guard *guard)
{
    struct task_limits limits;
    if (task->metered || !frame_unpack(frame, &limits, sizeof limits))
        return false;
    if (task->input_reader_fd >= 0)
        inlet_reopen(&task->input, task->input_reader_fd);
    tree_list(task->tree, &task->veterans);
    guard->limit_bytes = limits.memory_bytes;
    meter_start(&task->meter, task->tree, limits);
    task->metered = true;
    return true;
}

static void drop_unread_input(struct task *task)
{
    inlet_close(&task->input);
    char unread[FRAME_MAX_PAYLOAD];
    for (int i = 0; i < LARGEST_PIPE_BYTES / FRAME_MAX_PAYLOAD; i++)
        if (read(task->input_reader_fd, unread, sizeof unread) <= 0)
            break;
}

static bool unwatch(struct task *task)
{
    if (!task->metered)
        return false;
    struct task_end stretch = {0};
    meter_stop_clock(&task->meter);
    if (meter_finish(&task->meter, &stretch) == VERDICT_MEMORY) {
        task_kill(task, VERDICT_MEMORY);
        return true;
    }
    task->metered = false;
    if (task->input_reader_fd >= 0)
        drop_unread_input(task);
    relay_drain(&task->out);
    relay_drain(&task->err);
    channel_queue(task->channel, FRAME_MEASURED, task->stream, &stretch.usage, sizeof stretch.usage);
    return true;
}

bool command_obey(struct task *task, const struct frame *frame, struct guard *guard)
{
    if (!task || task->state == TASK_DYING)
        return frame->type < FRAME_READY;
    switch (frame->type) {
    case FRAME_INPUT:
        return inlet_receive(&task->input, frame->payload);
    case FRAME_INPUT_END:
        inlet_end(&task->input);
        return true;
    case FRAME_CONTROL:
        return inlet_receive(&task->control_in, frame->payload);
    case FRAME_KILL:
        task_kill(task, VERDICT_KILLED);
        return true;
    case FRAME_SIGNAL:
        return send_signal(task, frame);
    case FRAME_WINDOW:
        return resize_terminal(task, frame);
    case FRAME_OUTPUT_CREDIT:
        return add_credit(task, frame);
    case FRAME_WATCH:
        return watch(task, frame, guard);
    case FRAME_UNWATCH:
        return unwatch(task);
    default:
        return false;
    }
}
