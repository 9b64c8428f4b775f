/*
 * One task runs at a time, and the agent is PID 1. So every other process in the sandbox is the task's,
 * whatever session or group it has moved to: kill(-1) ends them all at once, orphans become the agent's
 * children, and the task is over when the agent has none.
 */
#include "worker/agent/task.h"

#include "worker/agent/code_file.h"
#include "worker/agent/spawn.h"

#include <signal.h>
#include <sys/wait.h>

enum {
    MAX_BACKLOG = 4 * FRAME_MAX_PAYLOAD, /* beyond it, a slow worker slows the task down */
    LEADING_STRINGS = 2,                 /* the folder and the code's name */
};

static void report_end(struct task *task)
{
    channel_queue(task->channel, FRAME_ENDED, task->stream, &task->end, sizeof task->end);
    if (task->code_name)
        code_file_remove(task->code_name);
    buffer_release(&task->strings);
    buffer_release(&task->code);
    buffer_release(&task->input);
    *task = (struct task){.channel = task->channel};
}

/* The leading strings, the arguments, NULL, the variables, NULL. */
static char **split_strings(const struct buffer *strings, size_t argument_count)
{
    size_t count = 0;
    for (size_t i = 0; i < strings->size; i++)
        count += strings->data[i] == '\0';
    if (argument_count == 0 || count < LEADING_STRINGS + argument_count)
        return NULL;

    char **list = calloc(count + 2, sizeof *list);
    char *next = strings->data;
    for (size_t i = 0; list && i < count; i++, next += strlen(next) + 1)
        list[i < LEADING_STRINGS + argument_count ? i : i + 1] = next;
    return list;
}

static int launch(struct task *task, const struct task_start *start, char **strings)
{
    if (*strings[1]) {
        task->code_name = strings[1];
        int written = code_file_write(task->code_name, buffer_slice(&task->code));
        if (written < 0)
            return written;
        buffer_release(&task->code);
    }

    char **arguments = strings + LEADING_STRINGS;
    const struct spawn_request request = {start->kind, strings[0], arguments,
                                          arguments + start->argument_count + 1, start->memory_bytes};
    struct spawned spawned;
    meter_start(&task->meter, start);
    int result = spawn(&request, &spawned);
    if (result < 0)
        return result;

    task->state = TASK_RUNNING;
    task->main_pid = spawned.pid;
    task->input_fd = spawned.input_fd;
    task->failure_fd = spawned.failure_fd;
    relay_start(&task->out, spawned.out_fd, FRAME_STDOUT, task->stream, start->output_bytes);
    relay_start(&task->err, spawned.err_fd, FRAME_STDERR, task->stream, start->output_bytes);
    return 0;
}

static bool start_task(struct task *task, const struct frame *frame)
{
    struct task_start start;
    if (!frame_unpack(frame, &start, sizeof start) || start.kind >= TASK_KIND_COUNT || task->strings.failed ||
        task->code.failed)
        return false;
    char **strings = split_strings(&task->strings, start.argument_count);
    if (!strings)
        return false;
    task->stream = frame->stream;
    int result = launch(task, &start, strings);
    free(strings);
    if (result < 0) {
        task->end = (struct task_end){.verdict = VERDICT_NOT_STARTED, .error_number = -result};
        report_end(task);
    }
    return true;
}

static void kill_everything(struct task *task, enum task_verdict verdict)
{
    if (task->state != TASK_RUNNING)
        return;
    task->state = TASK_DYING;
    task->end.verdict = verdict;
    meter_stop_clock(&task->meter);
    kill(-1, SIGKILL);
}

static void feed_input(struct task *task)
{
    size_t left = task->input.size - task->input_written;
    ssize_t written = left ? write(task->input_fd, task->input.data + task->input_written, left) : 0;
    bool refused = written < 0 && errno != EAGAIN;
    if (written > 0)
        task->input_written += (size_t)written;
    if (!refused && task->input_written < task->input.size)
        return;

    buffer_release(&task->input);
    task->input_written = 0;
    if (refused || task->input_ended)
        close_at(&task->input_fd);
}

static bool receive_input(struct task *task, const struct frame *frame)
{
    if (task->input_fd < 0)
        return true;
    buffer_append(&task->input, frame->payload.data, frame->payload.size);
    if (task->input.failed)
        return false;
    task->input_ended = frame->type == FRAME_INPUT_END;
    feed_input(task);
    return true;
}

bool task_receive(struct task *task, const struct frame *frame)
{
    bool idle = task->state == TASK_IDLE;
    bool ours = !idle && frame->stream == task->stream;
    switch (frame->type) {
    case FRAME_STRINGS:
    case FRAME_CODE:
        if (idle)
            buffer_append(frame->type == FRAME_CODE ? &task->code : &task->strings, frame->payload.data,
                          frame->payload.size);
        return idle;
    case FRAME_START:
        return idle && start_task(task, frame);
    case FRAME_INPUT:
    case FRAME_INPUT_END:
        return !ours || receive_input(task, frame);
    case FRAME_KILL:
        if (ours)
            kill_everything(task, VERDICT_KILLED);
        return true;
    default:
        return false;
    }
}

int task_prepare_poll(const struct task *task, struct pollfd fds[TASK_POLL_COUNT])
{
    bool running = task->state == TASK_RUNNING;
    bool reading = running && channel_backlog(task->channel) < MAX_BACKLOG;
    fds[0] = (struct pollfd){.fd = running && task->input.size ? task->input_fd : -1, .events = POLLOUT};
    fds[1] = (struct pollfd){.fd = reading ? task->out.fd : -1, .events = POLLIN};
    fds[2] = (struct pollfd){.fd = reading ? task->err.fd : -1, .events = POLLIN};
    return running ? meter_wait_ms(&task->meter) : -1;
}

void task_after_poll(struct task *task, const struct pollfd fds[TASK_POLL_COUNT])
{
    if (task->state != TASK_RUNNING)
        return;
    if (fds[0].revents)
        feed_input(task);
    if (fds[1].revents)
        relay_pump(&task->out, task->channel);
    if (fds[2].revents)
        relay_pump(&task->err, task->channel);

    enum task_verdict verdict = meter_check(&task->meter);
    if (verdict != VERDICT_EXITED)
        kill_everything(task, verdict);
}

static void finish(struct task *task)
{
    relay_finish(&task->out, task->channel);
    relay_finish(&task->err, task->channel);

    enum task_verdict late = meter_finish(&task->meter, task->end.exit_code != 0, &task->end.usage);
    if (task->end.verdict == VERDICT_EXITED)
        task->end.verdict = late;

    struct spawn_failure failure;
    if (read(task->failure_fd, &failure, sizeof failure) == sizeof failure) {
        task->end.verdict = failure.verdict;
        task->end.error_number = failure.error_number;
    }
    close_at(&task->failure_fd);
    close_at(&task->input_fd);
    report_end(task);
}

void task_reap(struct task *task)
{
    int status;
    struct rusage usage;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        /* A child can make its parent its tracer, and its stops then show up here. */
        if (WIFSTOPPED(status))
            continue;
        meter_add_reaped(&task->meter, &usage);
        if (pid == task->main_pid) {
            task->main_pid = 0;
            task->end.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
            task->end.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        }
    }
    if (task->state == TASK_IDLE || task->main_pid != 0)
        return;

    if (pid == 0) {
        kill_everything(task, VERDICT_EXITED);
        return;
    }
    if (task->state == TASK_RUNNING)
        meter_stop_clock(&task->meter);
    finish(task);
}
