#include "worker/guest/agent/processes/subprocess.h"

#include "worker/guest/agent/files/stdin_file.h"
#include "worker/guest/agent/processes/code_file.h"
#include "worker/guest/agent/processes/spawn.h"
#include "worker/guest/agent/processes/terminal.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/wait.h>

enum {
    POLL_START,
    POLL_INPUT,
    POLL_CONTROL_IN,
    POLL_STDOUT,
    POLL_STDERR,
    POLL_CONTROL_OUT,
};

static void subprocess_free(struct subprocess *subprocess)
{
    if (subprocess->code_name)
        code_file_remove(subprocess->code_name, subprocess->flags);
    free(subprocess->code_name);
    if (subprocess->flags & SUBPROCESS_HAS_STDIN_FILE)
        stdin_file_remove();
    pids_release(&subprocess->pids_before_watch);
    free(subprocess);
}

static void connect_streams(struct subprocess *subprocess, const struct spawned *spawned,
                            const struct subprocess_start *start)
{
    struct channel *channel = subprocess->channel;
    const uint32_t stream = subprocess->stream;
    const int *fds = spawned->fds, control = fds[SUBPROCESS_CONTROL_FD];
    subprocess->failure_fd = fds[FAILURE_FD];
    subprocess->terminal_fd = spawned->terminal_fd;
    subprocess->input = (struct input_pipe){channel, FRAME_INPUT_CREDIT, stream, .fd = fds[STDIN_FILENO]};
    subprocess->control_in = (struct input_pipe){channel, FRAME_CONTROL_CREDIT, stream, .fd = -1};
    subprocess->input_reader_fd = -1;
    if (control >= 0) {
        subprocess->control_in.fd = fcntl(control, F_DUPFD_CLOEXEC, 0);
        subprocess->input_reader_fd = input_pipe_open_again(fds[STDIN_FILENO], O_RDONLY);
        input_pipe_close(&subprocess->input);
    }
    output_pipe_start(&subprocess->out, channel, stream, fds[STDOUT_FILENO], FRAME_STDOUT, start);
    subprocess->out.ring.fd = spawned->ring_fd;
    output_pipe_start(&subprocess->err, channel, stream, fds[STDERR_FILENO], FRAME_STDERR, start);
    output_pipe_start(&subprocess->control_out, channel, stream, control, FRAME_CONTROL, start);
}

static int write_code(struct subprocess *subprocess, const char *name, struct slice code)
{
    if (!*name)
        return 0;
    subprocess->code_name = strdup(name);
    return subprocess->code_name ? code_file_write(name, code, subprocess->flags) : -ENOMEM;
}

static int start_process(struct subprocess *subprocess, struct channel *channel,
                         const struct subprocess_request *request)
{
    const struct subprocess_start *start = &request->start;
    subprocess->flags = start->flags;
    int result = write_code(subprocess, request->strings[1], request->code);
    if (result < 0)
        return result;
    subprocess->channel = channel;
    subprocess->stream = request->stream;
    subprocess->tree = request->tree;
    subprocess->metered = subprocess->tree == FOREGROUND;
    subprocess->state = subprocess->metered ? SUBPROCESS_RUNNING : SUBPROCESS_STARTING;
    if (subprocess->metered)
        meter_start(&subprocess->meter, FOREGROUND,
                    (struct subprocess_limits){start->timeout_ms, start->cpu_ms, start->memory_bytes});
    else
        subprocess->oom_kills_at_start = counters_oom_kills();

    char **arguments = request->strings + 2;
    const struct spawn_request child = {start, subprocess->tree, request->strings[0], arguments,
                                        arguments + start->argument_count + 1};
    struct spawned spawned;
    result = spawn(&child, &spawned);
    if (result < 0)
        return result;
    subprocess->main_pid = spawned.pid;
    subprocess->meter.inherited_bytes = spawned.inherited_bytes;
    subprocess->meter.started_us += spawned.waited_us;
    tree_open(subprocess->tree, spawned.pid);
    connect_streams(subprocess, &spawned, start);
    return 0;
}

int subprocess_launch(struct channel *channel, const struct subprocess_request *request,
                      struct subprocess **subprocess)
{
    struct subprocess *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;
    int result = start_process(made, channel, request);
    if (result < 0)
        subprocess_free(made);
    else
        *subprocess = made;
    return result;
}

/* The failure pipe closes at the exec, or holds the reason why there was none. */
static void read_start_outcome(struct subprocess *subprocess)
{
    if (subprocess->failure_fd < 0)
        return;
    struct spawn_failure failure = {END_EXITED, 0};
    if (read(subprocess->failure_fd, &failure, sizeof failure) == sizeof failure) {
        subprocess->end.end_reason = failure.end_reason;
        subprocess->end.error_number = failure.error_number;
    }
    close_at(&subprocess->failure_fd);
    if (subprocess->tree != FOREGROUND && failure.end_reason == END_EXITED)
        channel_queue(subprocess->channel, FRAME_STARTED, subprocess->stream,
                      &(int32_t){subprocess->main_pid}, sizeof(int32_t));
    if (subprocess->state == SUBPROCESS_STARTING)
        subprocess->state = failure.end_reason == END_EXITED ? SUBPROCESS_RUNNING : SUBPROCESS_DYING;
}

void subprocess_kill(struct subprocess *subprocess, enum end_reason end_reason)
{
    if (subprocess->state == SUBPROCESS_DYING)
        return;
    subprocess->state = SUBPROCESS_DYING;
    subprocess->end.end_reason = end_reason;
    meter_stop_clock(&subprocess->meter);
    if (trees_have_background())
        tree_kill(subprocess->tree);
    else
        kill(-1, SIGKILL);
}

static struct pollfd poll_input(const struct input_pipe *input)
{
    return (struct pollfd){.fd = input->pending.size > 0 ? input->fd : -1, .events = POLLOUT};
}

static struct pollfd poll_output(const struct subprocess *subprocess, const struct output_pipe *output,
                                 int64_t *due_us)
{
    return (struct pollfd){
        .fd = subprocess->state == SUBPROCESS_RUNNING ? output_pipe_prepare_poll(output, due_us) : -1,
        .events = POLLIN};
}

void subprocess_prepare_poll(struct subprocess *subprocess, struct pollfd fds[SUBPROCESS_POLL_COUNT],
                             int64_t *due_us)
{
    fds[POLL_START] = (struct pollfd){
        .fd = subprocess->state == SUBPROCESS_STARTING ? subprocess->failure_fd : -1, .events = POLLIN};
    fds[POLL_INPUT] = poll_input(&subprocess->input);
    fds[POLL_CONTROL_IN] = poll_input(&subprocess->control_in);
    fds[POLL_STDOUT] = poll_output(subprocess, &subprocess->out, due_us);
    fds[POLL_STDERR] = poll_output(subprocess, &subprocess->err, due_us);
    fds[POLL_CONTROL_OUT] = poll_output(subprocess, &subprocess->control_out, due_us);
    subprocess->polled = fds;
    if (subprocess->metered && subprocess->state != SUBPROCESS_DYING)
        *due_us = MIN(*due_us, meter_due_us(&subprocess->meter));
}

/* A job that passes a limit is killed. In a watch, the worker decides what happens. */
static void check_limits(struct subprocess *subprocess)
{
    const uint32_t end_reason = meter_check(&subprocess->meter);
    if (end_reason == END_EXITED)
        return;
    if (subprocess->tree == FOREGROUND) {
        subprocess_kill(subprocess, end_reason);
        return;
    }
    subprocess->meter.limits.timeout_ms = subprocess->meter.limits.cpu_ms = CHANNEL_NO_VALUE;
    channel_queue(subprocess->channel, FRAME_ALARM, subprocess->stream, &end_reason, sizeof end_reason);
}

/* Output that was written before the control bytes must be sent before them. */
static void forward_control(struct subprocess *subprocess)
{
    int waiting = 0;
    ioctl(subprocess->control_out.fd, FIONREAD, &waiting);
    output_pipe_drain(&subprocess->out);
    output_pipe_drain(&subprocess->err);
    output_pipe_read(&subprocess->control_out, waiting > 0 ? (size_t)waiting : FRAME_MAX_PAYLOAD);
}

void subprocess_after_poll(struct subprocess *subprocess)
{
    const struct pollfd *fds = TAKE_PTR(subprocess->polled);
    if (!fds)
        return;
    if (fds[POLL_START].revents)
        read_start_outcome(subprocess);
    if (fds[POLL_INPUT].revents)
        input_pipe_feed(&subprocess->input);
    if (fds[POLL_CONTROL_IN].revents)
        input_pipe_feed(&subprocess->control_in);
    if (fds[POLL_STDOUT].revents)
        output_pipe_read(&subprocess->out, FRAME_MAX_PAYLOAD);
    else if (fds[POLL_STDOUT].fd >= 0)
        output_pipe_read_ring(&subprocess->out);
    if (fds[POLL_STDERR].revents)
        output_pipe_read(&subprocess->err, FRAME_MAX_PAYLOAD);
    if (fds[POLL_CONTROL_OUT].revents)
        forward_control(subprocess);
    if (subprocess->metered && subprocess->state != SUBPROCESS_DYING)
        check_limits(subprocess);
}

void subprocess_add_reaped(struct subprocess *subprocess, pid_t pid, int status, const struct rusage *usage)
{
    meter_add_reaped(&subprocess->meter, usage);
    if (pid != subprocess->main_pid || subprocess->main_ended)
        return;
    subprocess->main_ended = true;
    subprocess->end.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    subprocess->end.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    meter_stop_clock(&subprocess->meter);
}

static enum end_reason late_end_reason(struct subprocess *subprocess)
{
    if (subprocess->metered)
        return meter_finish(&subprocess->meter, &subprocess->end);
    bool was_oom_killed = !subprocess->sent_sigkill && meter_suspects_oom_killer(&subprocess->end) &&
                          counters_oom_kills() > subprocess->oom_kills_at_start;
    return was_oom_killed ? END_MEMORY : END_EXITED;
}

void subprocess_finish(struct subprocess *subprocess)
{
    enum end_reason late = late_end_reason(subprocess);
    read_start_outcome(subprocess);
    if (subprocess->end.end_reason == END_EXITED && !subprocess->end.error_number)
        subprocess->end.end_reason = late;

    output_pipe_finish(&subprocess->out);
    output_pipe_finish(&subprocess->err);
    output_pipe_finish(&subprocess->control_out);
    input_pipe_close(&subprocess->input);
    input_pipe_close(&subprocess->control_in);
    close_at(&subprocess->input_reader_fd);
    close_at(&subprocess->terminal_fd);
    channel_queue(subprocess->channel, FRAME_ENDED, subprocess->stream, &subprocess->end,
                  sizeof subprocess->end);
    tree_close(subprocess->tree);
    subprocess_free(subprocess);
}

static bool send_signal(struct subprocess *subprocess, const struct frame *frame)
{
    struct subprocess_signal signal;
    if (!frame_unpack(frame, &signal, sizeof signal))
        return false;
    subprocess->sent_sigkill |= signal.number == SIGKILL && signal.reach != REACH_SINCE_WATCH;
    if (signal.reach == REACH_MAIN)
        kill(subprocess->main_pid, signal.number);
    else if (signal.reach == REACH_TREE && signal.number == SIGKILL)
        subprocess_kill(subprocess, END_EXITED);
    else
        tree_signal(subprocess->tree, signal.number,
                    signal.reach == REACH_SINCE_WATCH ? &subprocess->pids_before_watch : NULL);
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

static bool watch(struct subprocess *subprocess, const struct frame *frame, struct memory_guard *guard)
{
    struct subprocess_limits limits;
    if (subprocess->metered || !frame_unpack(frame, &limits, sizeof limits))
        return false;
    if (subprocess->input_reader_fd >= 0)
        input_pipe_reopen(&subprocess->input, subprocess->input_reader_fd);
    tree_list(subprocess->tree, &subprocess->pids_before_watch);
    guard->limit_bytes = limits.memory_bytes;
    meter_start(&subprocess->meter, subprocess->tree, limits);
    subprocess->metered = true;
    return true;
}

static void drop_unread_input(struct subprocess *subprocess)
{
    input_pipe_close(&subprocess->input);
    char unread[FRAME_MAX_PAYLOAD];
    for (int i = 0; i < LARGEST_PIPE_BYTES / FRAME_MAX_PAYLOAD; i++)
        if (read(subprocess->input_reader_fd, unread, sizeof unread) <= 0)
            break;
}

static bool unwatch(struct subprocess *subprocess)
{
    if (!subprocess->metered)
        return false;
    struct subprocess_end measured = {0};
    meter_stop_clock(&subprocess->meter);
    if (meter_finish(&subprocess->meter, &measured) == END_MEMORY) {
        subprocess_kill(subprocess, END_MEMORY);
        return true;
    }
    subprocess->metered = false;
    if (subprocess->input_reader_fd >= 0)
        drop_unread_input(subprocess);
    output_pipe_drain(&subprocess->out);
    output_pipe_drain(&subprocess->err);
    channel_queue(subprocess->channel, FRAME_MEASURED, subprocess->stream, &measured.usage,
                  sizeof measured.usage);
    return true;
}

bool subprocess_receive(struct subprocess *subprocess, const struct frame *frame, struct memory_guard *guard)
{
    if (!subprocess || subprocess->state == SUBPROCESS_DYING)
        return frame->type < FRAME_READY;
    switch (frame->type) {
    case FRAME_INPUT:
        return input_pipe_receive(&subprocess->input, frame->payload);
    case FRAME_INPUT_END:
        input_pipe_end(&subprocess->input);
        return true;
    case FRAME_CONTROL:
        return input_pipe_receive(&subprocess->control_in, frame->payload);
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
