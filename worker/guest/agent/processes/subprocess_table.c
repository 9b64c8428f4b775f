/*
 * The agent is PID 1, so orphans become its children, and the last process of any tree is its child. With
 * nothing in the background, every other process is the one subprocess's: kill(-1) ends them all at once, and
 * the subprocess is over when the agent has no children. Otherwise trees.c tells them apart.
 */
#include "worker/guest/agent/processes/subprocess_table.h"

#include "common/linux/descriptor_count.h"
#include "worker/guest/agent/files/stdin_file.h"
#include "worker/guest/agent/processes/peer.h"
#include "worker/guest/agent/usage/clock.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

enum {
    LEADING_STRINGS = 2,      /* the folder and the code's name */
    MAX_REAPED_AT_ONCE = 256, /* so that a stream of orphans cannot keep the agent from its other work */
    AMPLE_LIMIT = 1024,       /* all the processes and connections that a sandbox may have take fewer */
};

#define FOR_EACH_SUBPROCESS(subprocess, table)                               \
    for (struct subprocess * (subprocess), *const *slot_ = (table)->of_tree; \
         slot_ < (table)->of_tree + TREE_COUNT; slot_++)                     \
        if (((subprocess) = *slot_))

bool descriptors_have_room(enum descriptor_reserve reserve)
{
    return descriptor_limit() >= AMPLE_LIMIT || descriptor_count_free(reserve) == reserve;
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

static int launch(struct subprocess_table *table, struct subprocess_request *request)
{
    if (request->start.flags & SUBPROCESS_IN_BACKGROUND) {
        for (request->tree = FOREGROUND + 1; request->tree < TREE_COUNT && table->of_tree[request->tree];)
            request->tree++;
        if (request->tree == TREE_COUNT || !descriptors_have_room(RESERVE_AFTER_PROCESS))
            return -EAGAIN;
        if (table->of_tree[FOREGROUND])
            table->of_tree[FOREGROUND]->meter.shared = true;
    }
    if (request->start.memory_bytes != CHANNEL_NO_VALUE)
        table->guard.limit_bytes = request->start.memory_bytes;
    memory_guard_wake(&table->guard);
    return subprocess_launch(table->channel, request, &table->of_tree[request->tree]);
}

static void pending_release(struct pending_subprocess *pending)
{
    buffer_release(&pending->strings);
    buffer_release(&pending->code);
    *pending = (struct pending_subprocess){0};
}

static void end_unstarted(struct subprocess_table *table, struct pending_subprocess *pending,
                          struct subprocess_end end)
{
    if (pending->start.flags & SUBPROCESS_HAS_STDIN_FILE)
        stdin_file_remove();
    channel_queue(table->channel, FRAME_ENDED, pending->stream, &end, sizeof end);
    pending_release(pending);
}

static void end_if_failed(struct subprocess_table *table, struct pending_subprocess *pending, int result)
{
    if (result < 0)
        end_unstarted(table, pending,
                      (struct subprocess_end){.end_reason = END_NOT_STARTED, .error_number = -result});
}

static bool start_subprocess(struct subprocess_table *table, struct pending_subprocess *pending)
{
    AUTO_FREE char **list = split_strings(&pending->strings, pending->start.argument_count);
    struct subprocess_request request = {pending->start, pending->stream, FOREGROUND, list,
                                         buffer_slice(&pending->code)};
    if (list)
        end_if_failed(table, pending, launch(table, &request));
    pending_release(pending);
    return list;
}

static bool receive_start(struct subprocess_table *table, const struct frame *frame)
{
    CLEANUP(pending_release)
    struct pending_subprocess pending = {
        .stream = frame->stream,
        .strings = buffer_take(&table->strings),
        .code = buffer_take(&table->code),
        .input = {table->channel, FRAME_INPUT_CREDIT, frame->stream, .fd = -1},
    };
    if (!frame_unpack(frame, &pending.start, sizeof pending.start) ||
        pending.start.kind >= SUBPROCESS_KIND_COUNT || pending.strings.failed || pending.code.failed)
        return false;
    if (pending.start.flags & SUBPROCESS_WANTS_REPORTS)
        usage_reporter_wake(&table->reporter);
    if (pending.start.flags & SUBPROCESS_IN_BACKGROUND)
        return !(pending.start.flags & SUBPROCESS_HAS_STDIN_FILE) && start_subprocess(table, &pending);
    if (table->of_tree[FOREGROUND] || table->loading.stream)
        return false;
    if (!(pending.start.flags & SUBPROCESS_HAS_STDIN_FILE))
        return start_subprocess(table, &pending);
    table->loading = TAKE_AND_LEAVE(pending, (struct pending_subprocess){0});
    end_if_failed(table, &table->loading, stdin_file_create());
    return true;
}

static bool load_input(struct subprocess_table *table, const struct frame *frame)
{
    struct pending_subprocess *loading = &table->loading;
    switch (frame->type) {
    case FRAME_INPUT:
        input_pipe_give_credit(&loading->input, frame->payload.size);
        end_if_failed(table, loading, stdin_file_append(frame->payload));
        return true;
    case FRAME_INPUT_END:
        return start_subprocess(table, loading);
    case FRAME_KILL:
        end_unstarted(table, loading,
                      (struct subprocess_end){.end_reason = END_KILLED, .exit_code = -1, .signal = SIGKILL});
        return true;
    default:
        return false;
    }
}

static bool try_memory(struct subprocess_table *table, const struct frame *frame)
{
    int64_t bytes;
    if (!frame_unpack(frame, &bytes, sizeof bytes))
        return false;
    const int32_t failure = usage_sample_take(0).memory <= bytes ? 0 : EBUSY;
    channel_queue(table->channel, FRAME_RESIZED, STREAM_SANDBOX, &failure, sizeof failure);
    return true;
}

static struct subprocess *find_subprocess(const struct subprocess_table *table, uint32_t stream)
{
    FOR_EACH_SUBPROCESS (subprocess, table)
        if (subprocess->stream == stream)
            return subprocess;
    return NULL;
}

bool subprocess_table_receive(struct subprocess_table *table, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_STRINGS:
    case FRAME_CODE:
        buffer_append(frame->type == FRAME_CODE ? &table->code : &table->strings, frame->payload.data,
                      frame->payload.size);
        return true;
    case FRAME_START:
        return receive_start(table, frame);
    case FRAME_TRY_MEMORY:
        return try_memory(table, frame);
    default:
        if (frame->type == FRAME_WATCH && table->reporter.is_on)
            usage_reporter_wake(&table->reporter);
        if (table->loading.stream && frame->stream == table->loading.stream)
            return load_input(table, frame);
        return subprocess_receive(find_subprocess(table, frame->stream), frame, &table->guard);
    }
}

/* A job that has the sandbox to itself is held to the limit by its meter. */
static bool needs_guard(const struct subprocess_table *table)
{
    return trees_have_background() ||
           (table->of_tree[FOREGROUND] && table->of_tree[FOREGROUND]->meter.shared);
}

/* The memory that a kill frees does not show until every process has gone. */
static bool awaits_a_kill(const struct subprocess_table *table)
{
    FOR_EACH_SUBPROCESS (subprocess, table)
        if (subprocess->state == SUBPROCESS_DYING)
            return true;
    return false;
}

size_t subprocess_table_prepare_poll(struct subprocess_table *table,
                                     struct pollfd fds[SUBPROCESS_TABLE_POLL_COUNT], int *wait_ms)
{
    int64_t due_us = needs_guard(table) && !awaits_a_kill(table) ? table->guard.due_us : NEVER;
    due_us = MIN(due_us, usage_reporter_due_us(&table->reporter));
    size_t count = 0;
    FOR_EACH_SUBPROCESS (subprocess, table) {
        subprocess_prepare_poll(subprocess, fds + count, &due_us);
        count += SUBPROCESS_POLL_COUNT;
    }
    *wait_ms = clock_poll_ms(due_us);
    return count;
}

static struct subprocess *find_metered(const struct subprocess_table *table)
{
    FOR_EACH_SUBPROCESS (subprocess, table)
        if (subprocess->metered)
            return subprocess;
    return NULL;
}

/* Picks the running job or cell if it caused the growth, and otherwise the largest other subprocess. */
static struct subprocess *choose_victim(const struct subprocess_table *table)
{
    struct subprocess *metered = find_metered(table), *largest = NULL;
    if (metered && meter_is_to_blame(&metered->meter, table->guard.last.memory))
        return metered;
    int64_t memory[TREE_COUNT];
    proc_usage_memory(memory);
    FOR_EACH_SUBPROCESS (subprocess, table)
        if (subprocess != metered && (!largest || memory[subprocess->tree] > memory[largest->tree]))
            largest = subprocess;
    return largest ? largest : metered;
}

void subprocess_table_after_poll(struct subprocess_table *table, bool had_events)
{
    FOR_EACH_SUBPROCESS (subprocess, table)
        subprocess_after_poll(subprocess);
    usage_reporter_check(&table->reporter, table->channel,
                         table->of_tree[FOREGROUND] || trees_have_background() || table->loading.stream);
    if (!needs_guard(table) || awaits_a_kill(table))
        return;
    if (had_events)
        memory_guard_wake(&table->guard);
    if (memory_guard_check(&table->guard, find_metered(table) != NULL))
        subprocess_kill(choose_victim(table), END_MEMORY);
}

/* Returns the child's pid, 0 if none has ended, or -1 if there are no children. */
static pid_t reap_one(struct subprocess_table *table)
{
    /* A child's tree can be looked up only before it is reaped. */
    siginfo_t next = {.si_pid = -1};
    if (trees_have_background() && waitid(P_ALL, 0, &next, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return -1;
    if (next.si_pid == 0)
        return 0;
    struct subprocess *subprocess = table->of_tree[tree_of(next.si_pid)];

    int status;
    struct rusage usage;
    pid_t pid = wait4(next.si_pid, &status, WNOHANG | __WALL, &usage);
    /* A child can make its parent its tracer, and its stops then show up here. */
    if (pid > 0 && subprocess && !WIFSTOPPED(status))
        subprocess_add_reaped(subprocess, pid, status, &usage);
    return pid;
}

static bool is_over(struct subprocess *subprocess, bool has_children)
{
    if (!subprocess->main_ended)
        return false;
    bool has_processes = has_children && (!trees_have_background() || tree_kill(subprocess->tree));
    if (has_processes)
        subprocess_kill(subprocess, END_EXITED);
    return !has_processes;
}

bool subprocess_table_reap(struct subprocess_table *table)
{
    pid_t pid;
    for (int count = 0; (pid = reap_one(table)) > 0 && count < MAX_REAPED_AT_ONCE;)
        count++;
    FOR_EACH_SUBPROCESS (subprocess, table)
        if (is_over(subprocess, pid >= 0))
            subprocess_finish(TAKE_PTR(table->of_tree[subprocess->tree]));
    return pid <= 0;
}

uint32_t subprocess_table_find_owner(const struct subprocess_table *table, int fd)
{
    const struct subprocess *subprocess = table->of_tree[FOREGROUND];
    if (!subprocess || !(subprocess->flags & SUBPROCESS_OWNS_TUNNELS))
        return 0;
    return !subprocess->meter.shared || peer_is_in_tree(fd, FOREGROUND) ? subprocess->stream : 0;
}
