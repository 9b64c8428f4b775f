/*
 * The agent is PID 1, so orphans become its children, and the last process of any tree is its child. With
 * nothing in the background, every other process is the one task's: kill(-1) ends them all at once, and the
 * task is over when the agent has no children. Otherwise trees.c tells them apart.
 */
#include "worker/agent/tasks.h"

#include "worker/agent/commands.h"
#include "worker/agent/descriptors.h"
#include "worker/agent/moment.h"
#include "worker/agent/peer.h"
#include "worker/agent/stdin_file.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

enum {
    LEADING_STRINGS = 2,      /* the folder and the code's name */
    MAX_REAPED_AT_ONCE = 256, /* so that a stream of orphans cannot keep the agent from its other work */
};

#define FOR_EACH_TASK(task, tasks)                                                                        \
    for (struct task * (task), *const *place_ = (tasks)->of_tree; place_ < (tasks)->of_tree + TREE_COUNT; \
         place_++)                                                                                        \
        if (((task) = *place_))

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

static int launch(struct tasks *tasks, struct task_order *order)
{
    if (order->start.flags & TASK_IN_BACKGROUND) {
        for (order->tree = FOREGROUND + 1; order->tree < TREE_COUNT && tasks->of_tree[order->tree];)
            order->tree++;
        if (order->tree == TREE_COUNT || !descriptors_have_room(RESERVE_AFTER_PROCESS))
            return -EAGAIN;
        if (tasks->of_tree[FOREGROUND])
            tasks->of_tree[FOREGROUND]->meter.shared = true;
    }
    if (order->start.memory_bytes != CHANNEL_NO_VALUE)
        tasks->guard.limit_bytes = order->start.memory_bytes;
    guard_rouse(&tasks->guard);
    return task_launch(tasks->channel, order, &tasks->of_tree[order->tree]);
}

static void pending_task_release(struct pending_task *pending)
{
    buffer_release(&pending->strings);
    buffer_release(&pending->code);
    *pending = (struct pending_task){0};
}

static void end_unstarted(struct tasks *tasks, struct pending_task *pending, struct task_end end)
{
    if (pending->start.flags & TASK_HAS_STDIN_FILE)
        stdin_file_remove();
    channel_queue(tasks->channel, FRAME_ENDED, pending->stream, &end, sizeof end);
    pending_task_release(pending);
}

static void check_start(struct tasks *tasks, struct pending_task *pending, int result)
{
    if (result < 0)
        end_unstarted(tasks, pending,
                      (struct task_end){.verdict = VERDICT_NOT_STARTED, .error_number = -result});
}

static bool start_task(struct tasks *tasks, struct pending_task *pending)
{
    AUTO_FREE char **list = split_strings(&pending->strings, pending->start.argument_count);
    struct task_order order = {pending->start, pending->stream, FOREGROUND, list,
                               buffer_slice(&pending->code)};
    if (list)
        check_start(tasks, pending, launch(tasks, &order));
    pending_task_release(pending);
    return list;
}

static bool take_order(struct tasks *tasks, const struct frame *frame)
{
    CLEANUP(pending_task_release)
    struct pending_task pending = {
        .stream = frame->stream,
        .strings = buffer_take(&tasks->strings),
        .code = buffer_take(&tasks->code),
        .input = {tasks->channel, FRAME_INPUT_CREDIT, frame->stream, .fd = -1},
    };
    if (!frame_unpack(frame, &pending.start, sizeof pending.start) || pending.start.kind >= TASK_KIND_COUNT ||
        pending.strings.failed || pending.code.failed)
        return false;
    if (pending.start.flags & TASK_IN_BACKGROUND)
        return !(pending.start.flags & TASK_HAS_STDIN_FILE) && start_task(tasks, &pending);
    if (tasks->of_tree[FOREGROUND] || tasks->loading.stream)
        return false;
    if (!(pending.start.flags & TASK_HAS_STDIN_FILE))
        return start_task(tasks, &pending);
    tasks->loading = TAKE_AND_LEAVE(pending, (struct pending_task){0});
    check_start(tasks, &tasks->loading, stdin_file_create());
    return true;
}

static bool load_input(struct tasks *tasks, const struct frame *frame)
{
    struct pending_task *loading = &tasks->loading;
    switch (frame->type) {
    case FRAME_INPUT:
        inlet_give_credit(&loading->input, frame->payload.size);
        check_start(tasks, loading, stdin_file_append(frame->payload));
        return true;
    case FRAME_INPUT_END:
        return start_task(tasks, loading);
    case FRAME_KILL:
        end_unstarted(tasks, loading,
                      (struct task_end){.verdict = VERDICT_KILLED, .exit_code = -1, .signal = SIGKILL});
        return true;
    default:
        return false;
    }
}

static bool try_memory(struct tasks *tasks, const struct frame *frame)
{
    int64_t bytes;
    if (!frame_unpack(frame, &bytes, sizeof bytes))
        return false;
    const int32_t failure = footprint_take(0).memory <= bytes ? 0 : EBUSY;
    channel_queue(tasks->channel, FRAME_RESIZED, STREAM_SANDBOX, &failure, sizeof failure);
    return true;
}

static struct task *find_task(const struct tasks *tasks, uint32_t stream)
{
    FOR_EACH_TASK (task, tasks)
        if (task->stream == stream)
            return task;
    return NULL;
}

bool tasks_receive(struct tasks *tasks, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_STRINGS:
    case FRAME_CODE:
        buffer_append(frame->type == FRAME_CODE ? &tasks->code : &tasks->strings, frame->payload.data,
                      frame->payload.size);
        return true;
    case FRAME_START:
        return take_order(tasks, frame);
    case FRAME_TRY_MEMORY:
        return try_memory(tasks, frame);
    default:
        if (tasks->loading.stream && frame->stream == tasks->loading.stream)
            return load_input(tasks, frame);
        return command_obey(find_task(tasks, frame->stream), frame, &tasks->guard);
    }
}

/* A job that has the sandbox to itself is held to the limit by its meter. */
static bool needs_guard(const struct tasks *tasks)
{
    return trees_have_background() ||
           (tasks->of_tree[FOREGROUND] && tasks->of_tree[FOREGROUND]->meter.shared);
}

/* What a kill frees does not show until it is over. */
static bool awaits_a_kill(const struct tasks *tasks)
{
    FOR_EACH_TASK (task, tasks)
        if (task->state == TASK_DYING)
            return true;
    return false;
}

size_t tasks_prepare_poll(struct tasks *tasks, struct pollfd fds[TASKS_POLL_COUNT], int *wait_ms)
{
    int64_t due_us = needs_guard(tasks) && !awaits_a_kill(tasks) ? tasks->guard.due_us : NEVER;
    size_t count = 0;
    FOR_EACH_TASK (task, tasks) {
        task_prepare_poll(task, fds + count, &due_us);
        count += TASK_POLL_COUNT;
    }
    *wait_ms = moment_wait_ms(due_us);
    return count;
}

static struct task *find_metered(const struct tasks *tasks)
{
    FOR_EACH_TASK (task, tasks)
        if (task->metered)
            return task;
    return NULL;
}

/* The job or the cell that is running, if the growth is its own. Otherwise the largest of the others. */
static struct task *choose_victim(const struct tasks *tasks)
{
    struct task *metered = find_metered(tasks), *largest = NULL;
    if (metered && meter_is_to_blame(&metered->meter, tasks->guard.last.memory))
        return metered;
    int64_t memory[TREE_COUNT];
    census_memory(memory);
    FOR_EACH_TASK (task, tasks)
        if (task != metered && (!largest || memory[task->tree] > memory[largest->tree]))
            largest = task;
    return largest ? largest : metered;
}

void tasks_after_poll(struct tasks *tasks, bool stirred)
{
    FOR_EACH_TASK (task, tasks)
        task_after_poll(task);
    if (!needs_guard(tasks) || awaits_a_kill(tasks))
        return;
    if (stirred)
        guard_rouse(&tasks->guard);
    if (guard_check(&tasks->guard, find_metered(tasks) != NULL))
        task_kill(choose_victim(tasks), VERDICT_MEMORY);
}

/* Its pid, 0 if none has ended, or -1 if there are no children. */
static pid_t reap_one(struct tasks *tasks)
{
    /* Its tree can be told only while it is there. */
    siginfo_t next = {.si_pid = -1};
    if (trees_have_background() && waitid(P_ALL, 0, &next, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return -1;
    if (next.si_pid == 0)
        return 0;
    struct task *task = tasks->of_tree[tree_of(next.si_pid)];

    int status;
    struct rusage usage;
    pid_t pid = wait4(next.si_pid, &status, WNOHANG | __WALL, &usage);
    /* A child can make its parent its tracer, and its stops then show up here. */
    if (pid > 0 && task && !WIFSTOPPED(status))
        task_add_reaped(task, pid, status, &usage);
    return pid;
}

static bool is_over(struct task *task, bool has_children)
{
    if (!task->main_ended)
        return false;
    bool has_processes = has_children && (!trees_have_background() || tree_kill(task->tree));
    if (has_processes)
        task_kill(task, VERDICT_EXITED);
    return !has_processes;
}

bool tasks_reap(struct tasks *tasks)
{
    pid_t pid;
    for (int count = 0; (pid = reap_one(tasks)) > 0 && count < MAX_REAPED_AT_ONCE;)
        count++;
    FOR_EACH_TASK (task, tasks)
        if (is_over(task, pid >= 0))
            task_finish(TAKE_PTR(tasks->of_tree[task->tree]));
    return pid <= 0;
}

uint32_t tasks_owner_of_connection(const struct tasks *tasks, int fd)
{
    const struct task *task = tasks->of_tree[FOREGROUND];
    if (!task || !(task->flags & TASK_OWNS_TUNNELS))
        return 0;
    return !task->meter.shared || peer_is_in_tree(fd, FOREGROUND) ? task->stream : 0;
}
