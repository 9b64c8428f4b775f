#include "worker/agent/task.h"

#include "worker/agent/code_file.h"
#include "worker/agent/spawn.h"
#include "worker/agent/stdin_file.h"

#include <fcntl.h>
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

static void task_free(struct task *task)
{
    if (task->code_name)
        code_file_remove(task->code_name, task->flags);
    free(task->code_name);
    if (task->flags & TASK_HAS_STDIN_FILE)
        stdin_file_remove();
    pids_release(&task->veterans);
    free(task);
}

static void connect_streams(struct task *task, const struct spawned *spawned, const struct task_start *start)
{
    bool has_control = spawned->control_fd >= 0;
    task->failure_fd = spawned->failure_fd;
    task->terminal_fd = spawned->terminal_fd;
    task->input = (struct inlet){task->channel, FRAME_INPUT_CREDIT, task->stream, .fd = spawned->input_fd};
    task->control_in =
        (struct inlet){task->channel, FRAME_CONTROL_CREDIT, task->stream,
                       .fd = has_control ? fcntl(spawned->control_fd, F_DUPFD_CLOEXEC, 0) : -1};
    task->input_reader_fd = has_control ? inlet_open_pipe(spawned->input_fd, O_RDONLY) : -1;
    if (has_control)
        inlet_close(&task->input);

    relay_start(&task->out, task->channel, task->stream, spawned->out_fd, FRAME_STDOUT, start);
    task->out.ring.fd = spawned->ring_fd;
    relay_start(&task->err, task->channel, task->stream, spawned->err_fd, FRAME_STDERR, start);
    relay_start(&task->control_out, task->channel, task->stream, spawned->control_fd, FRAME_CONTROL, start);
}

static int write_code(struct task *task, const char *name, struct slice code)
{
    if (!*name)
        return 0;
    task->code_name = strdup(name);
    return task->code_name ? code_file_write(name, code, task->flags) : -ENOMEM;
}

static int start_process(struct task *task, struct channel *channel, const struct task_order *order)
{
    const struct task_start *start = &order->start;
    task->flags = start->flags;
    int result = write_code(task, order->strings[1], order->code);
    if (result < 0)
        return result;
    task->channel = channel;
    task->stream = order->stream;
    task->tree = order->tree;
    task->metered = task->tree == FOREGROUND;
    task->state = task->metered ? TASK_RUNNING : TASK_STARTING;
    if (task->metered)
        meter_start(&task->meter, FOREGROUND,
                    (struct task_limits){start->timeout_ms, start->cpu_ms, start->memory_bytes});
    else
        task->oom_kills_at_start = counters_oom_kills();

    char **arguments = order->strings + 2;
    const struct spawn_request request = {start, task->tree, order->strings[0], arguments,
                                          arguments + start->argument_count + 1};
    struct spawned spawned;
    result = spawn(&request, &spawned);
    if (result < 0)
        return result;
    task->main_pid = spawned.pid;
    task->meter.inherited_bytes = spawned.inherited_bytes;
    task->meter.started_us += spawned.waited_us;
    tree_open(task->tree, spawned.pid);
    connect_streams(task, &spawned, start);
    return 0;
}

int task_launch(struct channel *channel, const struct task_order *order, struct task **task)
{
    struct task *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;
    int result = start_process(made, channel, order);
    if (result < 0)
        task_free(made);
    else
        *task = made;
    return result;
}

/* The pipe closes when the program runs, and before that holds why it will not. */
static void learn_of_start(struct task *task)
{
    if (task->failure_fd < 0)
        return;
    struct spawn_failure failure = {VERDICT_EXITED, 0};
    if (read(task->failure_fd, &failure, sizeof failure) == sizeof failure) {
        task->end.verdict = failure.verdict;
        task->end.error_number = failure.error_number;
    }
    close_at(&task->failure_fd);
    if (task->tree != FOREGROUND && failure.verdict == VERDICT_EXITED)
        channel_queue(task->channel, FRAME_STARTED, task->stream, &(int32_t){task->main_pid},
                      sizeof(int32_t));
    if (task->state == TASK_STARTING)
        task->state = failure.verdict == VERDICT_EXITED ? TASK_RUNNING : TASK_DYING;
}

void task_kill(struct task *task, enum task_verdict verdict)
{
    if (task->state == TASK_DYING)
        return;
    task->state = TASK_DYING;
    task->end.verdict = verdict;
    meter_stop_clock(&task->meter);
    if (trees_have_background())
        tree_kill(task->tree);
    else
        kill(-1, SIGKILL);
}

static struct pollfd wait_to_feed(const struct inlet *inlet)
{
    return (struct pollfd){.fd = inlet->pending.size > 0 ? inlet->fd : -1, .events = POLLOUT};
}

static struct pollfd wait_to_relay(const struct task *task, const struct relay *relay, int64_t *due_us)
{
    return (struct pollfd){.fd = task->state == TASK_RUNNING ? relay_prepare_poll(relay, due_us) : -1,
                           .events = POLLIN};
}

void task_prepare_poll(struct task *task, struct pollfd fds[TASK_POLL_COUNT], int64_t *due_us)
{
    fds[POLL_START] =
        (struct pollfd){.fd = task->state == TASK_STARTING ? task->failure_fd : -1, .events = POLLIN};
    fds[POLL_INPUT] = wait_to_feed(&task->input);
    fds[POLL_CONTROL_IN] = wait_to_feed(&task->control_in);
    fds[POLL_STDOUT] = wait_to_relay(task, &task->out, due_us);
    fds[POLL_STDERR] = wait_to_relay(task, &task->err, due_us);
    fds[POLL_CONTROL_OUT] = wait_to_relay(task, &task->control_out, due_us);
    task->polled = fds;
    if (task->metered && task->state != TASK_DYING)
        *due_us = MIN(*due_us, meter_due_us(&task->meter));
}

/* A job is killed for a limit. What to do about a watch's is for the worker to say. */
static void check_limits(struct task *task)
{
    const uint32_t verdict = meter_check(&task->meter);
    if (verdict == VERDICT_EXITED)
        return;
    if (task->tree == FOREGROUND) {
        task_kill(task, verdict);
        return;
    }
    task->meter.limits.timeout_ms = task->meter.limits.cpu_ms = CHANNEL_NO_VALUE;
    channel_queue(task->channel, FRAME_ALARM, task->stream, &verdict, sizeof verdict);
}

/* Output that was written before these bytes must be sent before them, however late it came. */
static void relay_control(struct task *task)
{
    int waiting = 0;
    ioctl(task->control_out.fd, FIONREAD, &waiting);
    relay_drain(&task->out);
    relay_drain(&task->err);
    relay_pump(&task->control_out, waiting > 0 ? (size_t)waiting : FRAME_MAX_PAYLOAD);
}

void task_after_poll(struct task *task)
{
    const struct pollfd *fds = TAKE_PTR(task->polled);
    if (!fds)
        return;
    if (fds[POLL_START].revents)
        learn_of_start(task);
    if (fds[POLL_INPUT].revents)
        inlet_feed(&task->input);
    if (fds[POLL_CONTROL_IN].revents)
        inlet_feed(&task->control_in);
    if (fds[POLL_STDOUT].revents)
        relay_pump(&task->out, FRAME_MAX_PAYLOAD);
    else if (fds[POLL_STDOUT].fd >= 0)
        relay_pump_ring(&task->out);
    if (fds[POLL_STDERR].revents)
        relay_pump(&task->err, FRAME_MAX_PAYLOAD);
    if (fds[POLL_CONTROL_OUT].revents)
        relay_control(task);
    if (task->metered && task->state != TASK_DYING)
        check_limits(task);
}

void task_add_reaped(struct task *task, pid_t pid, int status, const struct rusage *usage)
{
    meter_add_reaped(&task->meter, usage);
    if (pid != task->main_pid || task->main_ended)
        return;
    task->main_ended = true;
    task->end.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    task->end.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    meter_stop_clock(&task->meter);
}

static enum task_verdict late_verdict(struct task *task)
{
    if (task->metered)
        return meter_finish(&task->meter, &task->end);
    bool starved = !task->sent_sigkill && meter_suspects_oom_killer(&task->end) &&
                   counters_oom_kills() > task->oom_kills_at_start;
    return starved ? VERDICT_MEMORY : VERDICT_EXITED;
}

void task_finish(struct task *task)
{
    enum task_verdict late = late_verdict(task);
    learn_of_start(task);
    if (task->end.verdict == VERDICT_EXITED && !task->end.error_number)
        task->end.verdict = late;

    relay_finish(&task->out);
    relay_finish(&task->err);
    relay_finish(&task->control_out);
    inlet_close(&task->input);
    inlet_close(&task->control_in);
    close_at(&task->input_reader_fd);
    close_at(&task->terminal_fd);
    channel_queue(task->channel, FRAME_ENDED, task->stream, &task->end, sizeof task->end);
    tree_close(task->tree);
    task_free(task);
}
